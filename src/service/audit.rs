//! Reads the audit trail, and adds the changes that are made in memory alone.
//!
//! A change that is stored is recorded in its own transaction instead.

use std::time::Duration;

use super::Shared;
use crate::error::Error;
use crate::model::audit::{AuditCursor, AuditFilter, AuditPage, StateChange};
use crate::model::operation::Visibility;

const MAX_PAGE: usize = 1000;
const SAVE_WAIT: Duration = Duration::from_secs(1);

pub async fn list(
    shared: &Shared,
    client: &str,
    visibility: &Visibility,
    filter: &AuditFilter,
    cursor: AuditCursor,
    limit: usize,
) -> Result<AuditPage, Error> {
    let page = shared.store.audit_page(visibility, filter, cursor, limit.min(MAX_PAGE) as u32);
    Ok(shared.listings.run(client, page).await?)
}

/// The change has been made. It must work while the database is down, so this waits briefly and cannot fail.
pub async fn record(shared: &Shared, change: StateChange) {
    let store = shared.store.clone();
    let saving = shared.tasks.spawn(async move {
        if let Err(error) = store.save_state_change(&change).await {
            let StateChange { client, cloud, summary, .. } = change;
            tracing::warn!(client, cloud, ?summary, error = ?error.to_string(), "a change is missing from the audit trail");
        }
    });
    let _ = tokio::time::timeout(SAVE_WAIT, saving).await;
}
