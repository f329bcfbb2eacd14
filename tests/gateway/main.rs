//! The gateway's promises, checked over HTTP against the simulated clouds.

mod audit;
mod commands;
mod conditional_writes;
mod conventions;
mod dashboard;
mod demo;
mod ec2_query;
mod events;
mod harness;
mod images;
mod instances;
mod listener;
mod node_groups;
mod operation_filters;
mod providers;
mod proxy;
mod reload;
mod replicas;
mod reservations;
mod search;
mod suggestions;
mod traffic;
mod waiting;
