//! Capacity reservations of one cloud.

use std::sync::Arc;

use super::{Error, Shared};
use crate::cache::CacheStats;
use crate::cloud::Connection;
use crate::cloud::aws::Sdk;

pub struct Reservations;

impl Reservations {
    pub async fn start(_: &Shared, _: &Connection, _: &Sdk) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self))
    }

    pub fn invalidate(&self, _id: Option<&str>) -> Result<(), Error> {
        Ok(())
    }

    pub async fn refresh(&self) -> Result<(), Error> {
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        Vec::new()
    }
}
