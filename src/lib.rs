//! A caching gateway between cluster tooling and cloud compute APIs.

pub mod clock;
pub mod sim;
