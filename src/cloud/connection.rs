//! What every client of one configured cloud is built from.

use std::sync::Arc;

use super::Upstream;
use super::aws_sdk::Sdk;
use crate::clock::Clock;
use crate::config::{CloudSettings, Environment};
use crate::flow::cache::Policy;

/// One account in one region. See `providers.rs` for how it is opened.
#[derive(Clone)]
pub struct Connection {
    pub settings: Arc<CloudSettings>,
    pub environment: Environment,
    pub clock: Clock,
    pub upstream: Arc<Upstream>,
    /// From the settings, or else from where the provider's own tools find it.
    pub region: String,
    /// Present exactly when the provider is AWS, where several services share the SDK's clients.
    pub aws: Option<Sdk>,
}

impl Connection {
    /// The lifetimes in this cloud's `cache` settings.
    pub fn cache_policy(&self, capacity: u64) -> Policy {
        let cache = &self.settings.cache;
        Policy {
            ttl: cache.ttl,
            absent_ttl: cache.not_found_ttl,
            stale_if_error: cache.stale_if_error,
            timeout: self.settings.timeout,
            capacity,
        }
    }
}
