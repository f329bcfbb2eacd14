//! Node groups of one cloud.

use std::sync::Arc;

use super::operations::Operations;
use super::{CacheKind, Error, Shared};
use crate::cache::CacheStats;
use crate::cloud::Connection;

pub struct NodeGroups;

impl NodeGroups {
    pub async fn start(_: &Shared, _: &Connection, _: &Arc<Operations>) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self))
    }

    pub fn invalidate(&self, _kind: Option<CacheKind>, _id: Option<&str>) -> Result<(), Error> {
        Ok(())
    }

    pub async fn refresh_all(&self) -> Result<(), Error> {
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        Vec::new()
    }
}
