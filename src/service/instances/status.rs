//! How the inventory is doing, for the dashboard and the stats.

use std::time::Duration;

use super::Instances;
use super::crawl_pages::CrawlProgress;

#[derive(Clone, Debug)]
pub struct InventoryStatus {
    /// In the last crawl.
    pub instances: Option<usize>,
    /// Of the last crawl, even if it is too old to be served.
    pub age: Option<Duration>,
    pub is_loading: bool,
    /// The running crawl, and how long it has run.
    pub crawl: Option<(CrawlProgress, Duration)>,
    /// Whether all that the settings keep of the last crawl is in the database.
    pub is_saved: bool,
    pub save_error: Option<String>,
}

impl Instances {
    /// `None` unless the `inventory` setting asks for crawls.
    pub fn inventory_status(&self) -> Option<InventoryStatus> {
        let inventory = self.inventory.as_ref()?;
        let last_crawl = inventory.last_crawl();
        let recorded = self.recorder.last_recorded().map(|crawl| crawl.read.began);
        let progress = inventory.progress.borrow().clone();
        Some(InventoryStatus {
            instances: last_crawl.map(|(_, instances)| instances),
            age: last_crawl.map(|(began, _)| self.clock.since(began)),
            is_loading: inventory.is_loading(),
            crawl: progress.map(|progress| (progress.clone(), self.clock.since(progress.began))),
            is_saved: last_crawl.is_some_and(|(began, _)| recorded >= Some(began)),
            save_error: self.recorder.error(),
        })
    }
}
