//! The real binary, through its command line, its ports and real Hadoop programs.
#![cfg(test)]

mod administration;
mod availability;
mod commands;
mod containers;
mod descriptors;
mod federated;
mod federation;
mod hadoop;
mod history;
mod http;
mod jobs;
mod logs;
mod manager;
mod methods;
mod migration;
mod monitoring;
mod pair;
mod postgres;
mod preemption;
mod publishing;
mod queue_edits;
mod queues;
mod recovery;
mod site;
mod zookeeper;
