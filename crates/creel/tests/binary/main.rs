//! The real binary, through its command line, its ports and real Hadoop programs.
#![cfg(test)]

mod commands;
mod containers;
mod descriptors;
mod hadoop;
mod jobs;
mod manager;
mod queues;
mod site;
