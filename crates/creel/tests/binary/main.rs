//! The real binary, through its command line, its ports and real Hadoop programs.
#![cfg(test)]

mod administration;
mod commands;
mod containers;
mod descriptors;
mod hadoop;
mod jobs;
mod manager;
mod queue_edits;
mod queues;
mod site;
