//! Keeps the set of groups, and each group, up to date without being asked.

use std::sync::Arc;

use tokio::time::Instant;

use super::discovery::Discovery;
use super::fetch::Fetcher;
use super::registry::Registry;
use super::save_and_restore::Saver;
use crate::cloud::{CloudError, Kind};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::Freshness;
use crate::service::node_groups::context::CloudContext;

pub struct Refresher {
    context: Arc<CloudContext>,
    registry: Arc<Registry>,
    fetcher: Arc<Fetcher>,
    discovery: Arc<Discovery>,
    saver: Arc<Saver>,
}

impl Refresher {
    pub(super) fn new(
        context: &Arc<CloudContext>,
        registry: &Arc<Registry>,
        fetcher: &Arc<Fetcher>,
        discovery: &Arc<Discovery>,
        saver: &Arc<Saver>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            registry: registry.clone(),
            fetcher: fetcher.clone(),
            discovery: discovery.clone(),
            saver: saver.clone(),
        })
    }

    pub(super) fn start(self: &Arc<Self>) {
        self.context.supervise("node group refresh", self, Self::keep_refreshing);
    }

    async fn keep_refreshing(self: Arc<Self>) {
        let clock = &self.context.clock;
        let interval = self.context.settings.refresh;
        // The first round shares its calls with the readers that arrive at the start.
        let mut freshness = Freshness::ANY;
        loop {
            // Jittered, so that gateways that started together do not keep calling together.
            let next_round = clock.sleep(interval.mul_f64(1.0 - fastrand::f64() / 10.0));
            let started = Instant::now();
            // Each failure shows on its group, or in the cloud's health.
            let _ = self.refresh_all(Reader { freshness, priority: Priority::Background }).await;
            freshness = Freshness::ANY.at_most(Some(interval / 10));
            next_round.await;
            // A round that overran is followed by a rest, not by the next at once.
            if started.elapsed() > interval {
                clock.sleep(interval / 2).await;
            }
        }
    }

    /// Reads every group. Fails if discovery does, or if no group that exists can be read.
    pub async fn refresh_all(&self, reader: Reader) -> Result<(), CloudError> {
        let started_at = self.context.clock.now();
        let started = self.context.clock.moment();
        let mut discovered = Ok(());
        if self.discovery.is_enabled() {
            discovered = self.discovery.load(reader).await.map(drop);
        }
        let members = self.registry.members().into_iter();
        let (just_asked, due): (Vec<_>, Vec<_>) = members.partition(|entry| entry.last_asked() > Some(started));
        let results = self.fetcher.load_all(&due, reader).await;
        self.saver.save_with_read_times(started_at).await;

        discovered?;
        if results.iter().any(Result::is_ok) || just_asked.iter().any(|entry| entry.failure().is_none()) {
            return Ok(());
        }
        let mut failures = results.into_iter().filter_map(Result::err);
        failures.find(|error| error.kind != Kind::NotFound).map_or(Ok(()), Err)
    }
}
