//! Keeps the set of groups, and each group, up to date without being asked.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all};
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout};

use super::fetch::{Landed, in_order};
use super::registry::MAX_GROUPS;
use super::slot::Slot;
use super::{GroupView, NodeGroups, refusal};
use crate::cloud::{CloudError, Kind};
use crate::error::Error;
use crate::flow::budget::Priority;
use crate::flow::cache::{Freshness, LoadError, Observed, Provenance, STALE_FALLBACK_TIMEOUT, Source};
use crate::flow::fair_queue::Lane;

const CONCURRENT_BATCHES: usize = 4;
/// How often the loops that wait for something to fall due look.
pub const TICK: Duration = Duration::from_millis(500);
/// How long a refresh that was asked for waits for the instance type and the reason of failed launches.
const DETAILS_TIMEOUT: Duration = Duration::from_secs(2);

impl NodeGroups {
    /// Reads every group again. Fails if discovery does, or if no group that exists can be read.
    pub async fn refresh_all(self: &Arc<Self>) -> Result<(), Error> {
        Ok(self.refresh(Freshness::NO_CACHE, Priority::Read(Lane::SHARED)).await?)
    }

    pub async fn refresh_group(self: &Arc<Self>, id: &str, priority: Priority) -> Result<GroupView, Error> {
        let slot = self.find(id, Freshness::NO_CACHE, priority).await?;
        let read = self.bring_up_to_date(&slot, Freshness::NO_CACHE, priority).await;
        read.map_err(|error| refusal::unread(&slot.id, error))?;
        self.add_details(&slot, priority).await;
        Ok(self.view(&slot, &slot.state.lock(), true))
    }

    pub(super) async fn add_details(self: &Arc<Self>, slot: &Arc<Slot>, priority: Priority) {
        let group = slot.state.lock().known.as_ref().map(|known| known.group.clone());
        if let Some(group) = group {
            let choice = group.first_choice();
            let instance_type = self.launch_details(&choice, Freshness::ANY, priority);
            let details = async { tokio::join!(instance_type, self.explain_launches(slot, priority)) };
            let _ = timeout(DETAILS_TIMEOUT, details).await;
        }
        self.save_changed().await;
    }

    pub(super) async fn keep_refreshing(self: Arc<Self>) {
        // The first round shares its calls with the readers that arrive at the start.
        let mut freshness = Freshness::ANY;
        loop {
            // Jittered, so that gateways that started together do not keep calling together.
            let next = self.shared.clock.sleep(self.settings.refresh.mul_f64(1.0 - fastrand::f64() / 10.0));
            let started = Instant::now();
            // Each failure is on its group, or in the cloud's health.
            let _ = self.refresh(freshness, Priority::Background).await;
            freshness = Freshness::ANY.at_most(Some(self.settings.refresh / 10));
            next.await;
            // A round that overran is followed by a rest, not by the next at once.
            if started.elapsed() > self.settings.refresh {
                self.shared.clock.sleep(self.settings.refresh / 2).await;
            }
        }
    }

    /// Reads a written group again once the cloud shows the write, and drops the slots of retired groups.
    pub(super) async fn keep_up(self: Arc<Self>) {
        loop {
            let next = self.shared.clock.sleep(TICK);
            let (now, mut due) = (self.shared.clock.now(), Vec::new());
            for slot in self.registry.all() {
                if self.require_member(&slot).is_err() {
                    self.drop_retired(&slot).await;
                } else if slot.state.lock().read_again_at.take_if(|at| *at < now).is_some() {
                    due.push(slot);
                }
            }
            self.load_all(&due, Freshness::NO_CACHE, Priority::Background).await;
            next.await;
        }
    }

    async fn refresh(self: &Arc<Self>, freshness: Freshness, priority: Priority) -> Result<(), CloudError> {
        let started_at = self.shared.clock.now();
        let started = self.shared.clock.instant();
        let discovered = match self.settings.discover_tags.is_empty() {
            true => Ok(()),
            false => self.discover(freshness, priority).await.map(drop),
        };
        let (read, due): (Vec<_>, Vec<_>) =
            self.registry.members().into_iter().partition(|slot| slot.state.lock().last_asked() > Some(started));
        let results = self.load_all(&due, freshness, priority).await;
        self.save_with_read_times(started_at).await;
        let any_read = results.iter().any(Result::is_ok) || read.iter().any(|slot| slot.state.lock().failure.is_none());
        let failure = results.into_iter().filter_map(Result::err).find(|error| error.kind != Kind::NotFound);
        discovered.and(failure.filter(|_| !any_read).map_or(Ok(()), Err))
    }

    /// A few batches at a time, so that the work slows down with the budget and never piles up in it.
    async fn load_all(
        self: &Arc<Self>,
        slots: &[Arc<Slot>],
        freshness: Freshness,
        priority: Priority,
    ) -> Vec<Result<Source, CloudError>> {
        let batches: Vec<Vec<_>> = slots.chunks(self.provider.batch_sizes().groups).map(<[_]>::to_vec).collect();
        let load = |batch: Vec<Arc<Slot>>| {
            let start = || batch.iter().map(|slot| self.load(slot, freshness, priority)).collect::<Vec<_>>();
            join_all(self.fetcher.together(priority, start))
        };
        stream::iter(batches).map(load).buffer_unordered(CONCURRENT_BATCHES).concat().await
    }

    /// Brings the set of groups up to date. None where nothing is discovered.
    pub(super) async fn discovered(
        self: &Arc<Self>,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Option<Provenance>, CloudError> {
        if self.settings.discover_tags.is_empty() {
            return Ok(None);
        }
        let (clock, lifetime) = (&self.shared.clock, self.lifetime());
        let last = |source| Some(Provenance { source, age: clock.since(self.discovery.lock().at?), lifetime });
        let is_valid = {
            let discovery = self.discovery.lock();
            discovery.at > discovery.invalidated
        };
        if let Some(hit) = last(Source::Hit).filter(|it| is_valid && it.age < lifetime && freshness.accepts(it.age)) {
            return Ok(Some(hit));
        }
        // Groups that were restored carry their own age. An empty set is never served stale.
        let stale = || {
            let restored = self.discovery.lock().restored && freshness.max_age.is_none();
            let restored = restored.then_some(Provenance { source: Source::Stale, age: Duration::ZERO, lifetime });
            let usable = |it: &Provenance| freshness.allow_stale && freshness.accepts(it.age);
            last(Source::Stale).or(restored).filter(usable).filter(|_| !self.registry.members().is_empty())
        };
        let patience = Instant::now() + STALE_FALLBACK_TIMEOUT;
        match self.loaded_or_stale(self.discover(freshness, priority), patience, stale).await? {
            Either::Left(source) => last(source).map(Some).ok_or_else(CloudError::no_answer),
            Either::Right(stale) => Ok(Some(stale)),
        }
    }

    async fn discover(self: &Arc<Self>, freshness: Freshness, priority: Priority) -> Result<Source, CloudError> {
        let this = self.clone();
        let load =
            move |at| async move { this.list_tagged(at, priority).await.map(|()| Observed { value: Landed, at }) };
        self.fetcher.loads.get(&None, freshness, load).await.map(|served| served.provenance.source)
    }

    /// Only a listing that was read to its end adds or drops a group.
    async fn list_tagged(&self, at: Instant, priority: Priority) -> Result<(), CloudError> {
        let found = self.provider.discover(&self.settings.discover_tags, priority.into()).await?;
        if found.len() > MAX_GROUPS {
            let message = format!("more than {MAX_GROUPS} groups match `discover_tags`; narrow them");
            return Err(CloudError::new(Kind::Rejected, message));
        }
        let mut discovery = self.discovery.lock();
        if discovery.at > Some(at) {
            return Ok(());
        }
        let is_discovered = |slot: &Arc<Slot>| slot.state.lock().membership.discovered;
        let ids: HashSet<&str> = found.iter().map(|found| found.id.as_str()).collect();
        for slot in self.registry.members().iter().filter(|slot| is_discovered(slot) && !ids.contains(&*slot.id)) {
            self.change_membership(&slot.id, |membership| membership.discovered = false);
        }
        for found in found {
            let slot = self.registry.member(&found.id).filter(is_discovered);
            let slot = slot.unwrap_or_else(|| self.change_membership(&found.id, |it| it.discovered = true));
            if let Some(group) = found.group {
                let _ = self.land(&slot, group.map(in_order), at);
            }
        }
        discovery.at = Some(at);
        Ok(())
    }
}
