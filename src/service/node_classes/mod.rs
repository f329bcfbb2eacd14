//! Node classes of one cloud.

use std::sync::Arc;

use super::Shared;
use super::images::Images;
use super::reservations::Reservations;
use crate::cloud::Connection;

pub struct NodeClasses;

impl NodeClasses {
    pub async fn start(
        _: &Shared,
        _: &Connection,
        _: &Arc<Images>,
        _: &Arc<Reservations>,
    ) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self))
    }

    pub fn reconcile_all_soon(&self) {}
}
