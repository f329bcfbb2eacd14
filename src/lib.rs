//! A caching gateway between cluster tooling and cloud compute APIs.
//!
//! This crate is a program. Its interface is its command line, its settings and its HTTP routes.

mod api;
mod app;
mod auth;
mod cli;
mod clock;
mod cloud;
mod config;
mod demo;
mod error;
mod fingerprint;
mod flow;
mod meter;
mod model;
mod request_calls;
mod request_span;
mod server;
mod service;
mod status;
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
    pub use crate::config::{Environment, Settings, Source};
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};

    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
