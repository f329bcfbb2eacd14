//! The background loop that reads every instance into the inventory.

use std::sync::Arc;
use std::time::Duration;

use super::by_id::ById;
use super::changes::RecentChanges;
use super::crawl::Crawl;
use super::inventory::InventoryCache;
use super::source::InstanceSource;
use crate::clock::Clock;
use crate::cloud::{CloudError, Kind, run_blocking};
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::model::instance::{FilterSet, Inventory, Listing};

/// An early crawl begins no sooner than this after the last one began.
const MIN_CRAWL_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Crawler {
    pub source: Arc<InstanceSource>,
    pub inventory: Arc<InventoryCache>,
    pub by_id: Arc<ById>,
    pub changes: Arc<RecentChanges>,
    pub clock: Clock,
}

impl Crawler {
    /// A crawl that outlasts the interval delays the next one rather than overlapping it.
    ///
    /// Without a crawl every distinct filter costs calls, so one that failed or was invalidated is
    /// replaced early.
    pub async fn run(self, interval: Duration) {
        let mut retry_pause = MIN_CRAWL_PAUSE;
        loop {
            let began = self.clock.moment();
            let mut pause = interval;
            match self.inventory.refresh(self.clone().crawl()).await {
                Ok(()) => retry_pause = MIN_CRAWL_PAUSE,
                Err(error) => {
                    tracing::warn!(error = ?error.to_string(), "the inventory could not be read");
                    if error.is_transient() || error.kind == Kind::Timeout {
                        pause = retry_pause.min(interval);
                        retry_pause = pause * 2;
                    }
                }
            }
            let due_early = async {
                tokio::select! {
                    () = self.inventory.invalidated() => {}
                    () = self.changes.until_listings_are_outdated(began) => {}
                }
                self.clock.sleep_until(began + MIN_CRAWL_PAUSE).await;
            };
            tokio::select! {
                () = self.clock.sleep_until(began + pause) => {}
                () = due_early => {}
            }
        }
    }

    async fn crawl(self) -> Result<Observed<Arc<Crawl>>, CloudError> {
        let everything = FilterSet::default().including_managed(true);
        let read = self.source.read(&[], &everything, Priority::Background.into(), None).await?;
        let Observed { value: instances, at } = read;
        run_blocking(move || {
            let inventory = Inventory::new(Listing::new(instances));
            if let Some(earlier) = self.inventory.latest() {
                earlier.value.inventory().all.supersede_unless(|id| inventory.get(id).is_some());
            }
            self.by_id.apply_crawl(&inventory, at);
            Observed { value: Arc::new(Crawl::new(inventory, at)), at }
        })
        .await
    }
}
