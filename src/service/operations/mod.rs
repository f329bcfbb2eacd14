//! The audit trail of writes, and the freezes that stop them.

use std::sync::Arc;

use super::Shared;

pub struct Operations;

impl Operations {
    pub async fn start(_shared: &Shared) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self))
    }
}
