//! The state of a cloud's inventory as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use crate::service::instances::InventoryStatus;

/// The inventory as it is now, whatever the window.
#[derive(Serialize, ToSchema)]
pub struct InventoryStats {
    /// In the last crawl. Null before the first.
    #[schema(required)]
    instances: Option<usize>,
    /// Whether the stored inventory is still being read after a start.
    loading: bool,
    /// Whether the database has all that the settings keep of the last crawl.
    saved: bool,
    /// Why the latest write of instances or their history failed. It is tried again.
    #[schema(required)]
    save_error: Option<String>,
    /// Null between crawls.
    #[schema(required)]
    crawl: Option<CrawlStats>,
}

/// How far the running crawl has come.
#[derive(Serialize, ToSchema)]
struct CrawlStats {
    seconds: f64,
    pages: usize,
    instances: usize,
    /// Why the next page has failed so far. It is asked for again.
    #[schema(required)]
    error: Option<String>,
}

impl From<InventoryStatus> for InventoryStats {
    fn from(status: InventoryStatus) -> Self {
        Self {
            instances: status.instances,
            loading: status.is_loading,
            saved: status.is_saved,
            save_error: status.save_error,
            crawl: status.crawl.map(|(progress, running_for)| CrawlStats {
                seconds: running_for.as_secs_f64(),
                pages: progress.pages,
                instances: progress.instances,
                error: progress.error.map(|error| error.to_string()),
            }),
        }
    }
}
