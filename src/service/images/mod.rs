//! Image resolution for one cloud.

use std::sync::Arc;

use super::{Error, Shared};
use crate::cache::CacheStats;
use crate::cloud::Connection;
use crate::cloud::aws::Sdk;

pub struct Images;

impl Images {
    pub fn start(_: &Shared, _: &Connection, _: &Sdk) -> Arc<Self> {
        Arc::new(Self)
    }

    pub fn invalidate(&self, _id: Option<&str>) -> Result<(), Error> {
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        Vec::new()
    }
}
