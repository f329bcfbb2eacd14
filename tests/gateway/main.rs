//! The gateway's promises, checked over HTTP against the simulated clouds.

mod dashboard;
mod harness;
mod images;
mod node_groups;
mod providers;
mod reservations;
