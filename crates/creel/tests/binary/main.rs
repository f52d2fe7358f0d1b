//! The real binary, through its command line, its ports and real Hadoop programs.
#![cfg(test)]

mod administration;
mod commands;
mod containers;
mod descriptors;
mod hadoop;
mod http;
mod jobs;
mod manager;
mod methods;
mod monitoring;
mod preemption;
mod queue_edits;
mod queues;
mod site;
