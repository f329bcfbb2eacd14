//! The front doors, and what they share. No door imports another.
//!
//! A door turns one protocol into calls of the services, and their errors into that protocol's.

pub mod autoscaler;
pub mod dashboard;
pub mod ec2;
pub mod metrics;
pub mod rest;

mod access;
mod body;
pub mod cache_headers;
mod change_cursor;
pub mod current_request;
mod cursors;
mod http_status;
mod problem;
mod query;
mod search;
mod snapshot;
mod state;
mod streaming;
mod time;
pub mod wait;

pub use self::problem::Problem;
pub use self::state::{App, AppState};

/// An extension of a response whose request's path does not name its cloud.
#[derive(Clone)]
pub struct ServedCloud(pub String);
