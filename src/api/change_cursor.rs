//! Where a page of instance changes ends. It is that change's position, so nothing is held for it.

use chrono::DateTime;

use super::cursors::not_a_cursor;
use crate::error::Error;
use crate::model::instance::change::ChangePosition;
use crate::service::history::HistoryPage;

/// `None` on the last page.
pub fn after(page: &HistoryPage) -> Option<String> {
    let last = page.changes.last().filter(|_| page.has_more)?;
    Some(format!("{}.{}.{}", last.before.timestamp_millis(), last.instance, last.cloud))
}

/// An empty one starts at the newest change.
pub fn parse(cursor: &str) -> Result<Option<ChangePosition>, Error> {
    let position = || {
        let (before, rest) = cursor.trim().split_once('.')?;
        let (instance, cloud) = rest.split_once('.')?;
        let before = DateTime::from_timestamp_millis(before.parse().ok()?)?;
        Some(ChangePosition { before, cloud: cloud.to_owned(), instance: instance.parse().ok()? })
    };
    if cursor.is_empty() { Ok(None) } else { position().map(Some).ok_or_else(not_a_cursor) }
}
