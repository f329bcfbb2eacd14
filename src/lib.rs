//! A caching gateway between cluster tooling and cloud compute APIs.
//!
//! This crate is a program. Its interface is its command line, its settings and its HTTP routes.

mod app;
mod auth;
mod budget;
mod cache;
mod cli;
mod clock;
mod cloud;
mod config;
mod dashboard;
mod demo;
mod fair_queue;
mod fingerprint;
mod meter;
mod model;
mod rest;
mod server;
mod service;
mod store;
mod tasks;
mod text;

#[doc(hidden)]
pub mod sim;

#[doc(hidden)]
pub use cli::main;

/// For this repository's own tests. Like everything hidden from the documentation, it may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::app::Gateway;
    pub use crate::clock::Clock;
    pub use crate::config::{Environment, Settings};
}
