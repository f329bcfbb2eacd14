//! The background loop that reads every instance into the inventory. It begins with the stored one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;

use super::by_id::ById;
use super::changes::RecentChanges;
use super::crawl::Crawl;
use super::crawl_pages::{self, may_pass};
use super::inventory::InventoryCache;
use super::recorder::{self, Crawled, ReadSpan, Recorder};
use super::source::InstanceSource;
use crate::clock::Moment;
use crate::cloud::{CloudError, run_blocking};
use crate::config::CloudSettings;
use crate::flow::cache::Observed;
use crate::model::instance::{Inventory, Listing};
use crate::service::Shared;
use crate::store::InventoryHeader;

/// An early crawl begins no sooner than this after the last one began.
const MIN_CRAWL_PAUSE: Duration = Duration::from_secs(30);

pub struct Crawler {
    pub shared: Shared,
    pub settings: Arc<CloudSettings>,
    pub source: Arc<InstanceSource>,
    pub inventory: Arc<InventoryCache>,
    pub by_id: Arc<ById>,
    pub changes: Arc<RecentChanges>,
    pub recorder: Arc<Recorder>,
    /// Taken when it is loaded.
    pub stored: Mutex<Option<InventoryHeader>>,
}

impl Crawler {
    /// A crawl that outlasts the interval delays the next one rather than overlapping it.
    ///
    /// Without a crawl every distinct filter costs calls, so one that failed or was invalidated is
    /// replaced early.
    pub async fn run(self: Arc<Self>, interval: Duration) {
        let clock = &self.shared.clock;
        if let Some(began) = self.restore().await.filter(|began| clock.since(*began) < interval) {
            self.inventory.admit_readers();
            self.until_due(began, interval).await;
        }
        let mut retry_pause = MIN_CRAWL_PAUSE;
        loop {
            let began = clock.moment();
            let mut pause = interval;
            match self.inventory.refresh(self.clone().crawl()).await {
                Ok(()) => retry_pause = MIN_CRAWL_PAUSE,
                Err(error) => {
                    tracing::warn!(error = ?error.to_string(), "the inventory could not be read");
                    if may_pass(&error) {
                        pause = retry_pause.min(interval);
                        retry_pause = pause * 2;
                    }
                }
            }
            self.until_due(began, pause).await;
        }
    }

    async fn until_due(&self, began: Moment, pause: Duration) {
        let clock = &self.shared.clock;
        let due_early = async {
            tokio::select! {
                () = self.inventory.invalidated() => {}
                () = self.changes.until_listings_are_outdated(began) => {}
            }
            clock.sleep_until(began + MIN_CRAWL_PAUSE).await;
        };
        tokio::select! {
            () = clock.sleep_until(began + pause) => {}
            () = due_early => {}
        }
    }

    async fn crawl(self: Arc<Self>) -> Result<Observed<Arc<Crawl>>, CloudError> {
        let Observed { value: instances, at } = crawl_pages::read_all(&self.source, &self.inventory.progress).await?;
        let read = ReadSpan { began: at, ended: self.shared.clock.moment() };
        run_blocking(move || {
            let inventory = self.index(Listing::new(instances));
            self.by_id.apply_crawl(&inventory, at);
            self.inventory.inbox.add_crawl(Crawled { inventory: inventory.clone(), read });
            Observed { value: Crawl::new(inventory, at).into(), at }
        })
        .await
    }

    /// Returns when the stored crawl began, if it can be served. Either way, the next crawl is compared with it.
    async fn restore(self: &Arc<Self>) -> Option<Moment> {
        let header = self.stored.lock().take()?;
        let (cloud, clock) = (&self.settings.name, &self.shared.clock);
        let now = clock.moment();
        let load = async {
            let began = clock.moment_of(header.crawled_at).context("it is from the future; check the clock")?;
            anyhow::Ok((began, recorder::load(&self.shared.store, &self.settings, self.source.records()).await?))
        };
        let warn = |cause: &anyhow::Error| {
            tracing::warn!(cloud, cause = ?format!("{cause:#}"), "the stored inventory cannot be used, and a crawl will replace it");
        };
        let (began, instances) = load.await.inspect_err(warn).ok()?;
        // It may be another account's.
        self.source.upstream().gate.is_open().await.then_some(())?;
        tracing::info!(cloud, instances = instances.len(), crawled_at = %header.crawled_at, "loaded the stored inventory");

        let read = ReadSpan { began, ended: now };
        let servable = header.outdated.map(|_| began);
        if servable.is_none() {
            self.changes.outdate_stored(now);
        }
        let this = self.clone();
        let install = move || {
            let inventory = this.index(Listing::grouped(instances));
            if let Some(at) = servable {
                this.inventory.offer(Observed { value: Crawl::new(inventory.clone(), at).into(), at });
            }
            this.recorder.resume(Crawled { inventory, read });
        };
        run_blocking(install).await.ok().and(servable)
    }

    fn index(&self, listing: Arc<Listing>) -> Arc<Inventory> {
        let latest = self.inventory.latest();
        let inventory = Inventory::new(listing.clone(), latest.as_ref().map(|crawl| crawl.value.inventory()));
        if let Some(earlier) = self.source.records().set_crawled(listing) {
            earlier.supersede_by(&inventory.all);
        }
        inventory.into()
    }
}
