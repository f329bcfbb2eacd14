//! Reads for callers: from the slot while it is fresh, else from the cloud, else from the slot again, marked stale.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all, ready};
use tokio::time::{Instant, timeout_at};

use super::slot::{Slot, State};
use super::{GroupView, NodeGroups, refusal};
use crate::cloud::{CloudError, Kind};
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{CacheCounters, Freshness, LoadError, Provenance, STALE_FALLBACK_TIMEOUT, Served, Source};
use crate::model::node_group::Node;

/// The greatest age at which a group stands in for a failed read.
const STALE_LIMIT: Duration = Duration::from_secs(24 * 3600);
/// How often listings ask again for a group that fails while others do not.
const BAD_GROUP_RETRY: Duration = Duration::from_secs(5);

pub type Surveyed = Vec<(Arc<Slot>, Result<Provenance, CloudError>)>;

impl NodeGroups {
    pub async fn group(
        self: &Arc<Self>,
        id: &str,
        Reader { freshness, priority }: Reader,
    ) -> Result<Served<GroupView>, Error> {
        self.serve(id, freshness, priority, &self.group_reads, |slot, state| self.view(slot, state, true)).await
    }

    pub async fn nodes(
        self: &Arc<Self>,
        id: &str,
        Reader { freshness, priority }: Reader,
    ) -> Result<Served<Vec<Node>>, Error> {
        let known = self.serve(id, freshness, priority, &self.group_reads, |_, state| state.known.clone()).await?;
        Ok(known.map(|known| known.map(|known| known.census.nodes(&known.group)).unwrap_or_default()))
    }

    /// The same answer as [`Self::group`], counted apart because autoscalers ask for it most.
    pub async fn target_size(
        self: &Arc<Self>,
        id: &str,
        Reader { freshness, priority }: Reader,
    ) -> Result<Served<GroupView>, Error> {
        self.serve(id, freshness, priority, &self.size_reads, |slot, state| self.view(slot, state, true)).await
    }

    /// A group that cannot be read is listed with its error. The listing fails only if none can be.
    pub async fn list(
        self: &Arc<Self>,
        Reader { freshness, priority }: Reader,
    ) -> Result<Served<Vec<GroupView>>, Error> {
        let served = self.survey(freshness, priority).await.and_then(|(discovery, groups)| {
            let read = groups.iter().filter_map(|(_, result)| result.as_ref().ok().copied()).reduce(Provenance::and);
            let mut failures = groups.iter().filter_map(|(_, result)| result.as_ref().err());
            if let Some(failure) = failures.find(|error| read.is_none() && error.kind != Kind::NotFound) {
                return Err(failure.clone());
            }
            let provenance = read.into_iter().chain(discovery).fold(self.nothing_read(), Provenance::and);
            let view = |(slot, result): &(Arc<Slot>, Result<Provenance, CloudError>)| {
                let view = self.view(slot, &slot.state.lock(), result.is_ok());
                let error = result.as_ref().err().map(|error| (&refusal::unread(&slot.id, error.clone())).into());
                GroupView { error: error.or(view.error), ..view }
            };
            Ok(Served { value: groups.iter().map(view).collect(), provenance })
        });
        self.group_reads.record(served.as_ref().map_or(Source::Miss, |served| served.provenance.source));
        Ok(served?)
    }

    pub(super) async fn serve<T>(
        self: &Arc<Self>,
        id: &str,
        freshness: Freshness,
        priority: Priority,
        counters: &CacheCounters,
        show: impl FnOnce(&Slot, &State) -> T,
    ) -> Result<Served<T>, Error> {
        let slot = self.find(id, freshness, priority).await?;
        let result = self.bring_up_to_date(&slot, freshness, priority).await;
        counters.record(result.as_ref().map_or(Source::Miss, |provenance| provenance.source));
        let provenance = result.map_err(|error| refusal::unread(&slot.id, error))?;
        let state = slot.state.lock();
        // It may have been unregistered, or found deleted, since the read landed.
        state.known.as_ref().ok_or_else(|| refusal::unregistered(&slot.id))?;
        Ok(Served { value: show(&slot, &state), provenance })
    }

    /// Says that a group is not registered only on the word of a discovery that is fresh.
    pub(super) async fn find(
        self: &Arc<Self>,
        id: &str,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Arc<Slot>, Error> {
        let id = self.group_id(id)?;
        if let Some(slot) = self.registry.member(id) {
            return Ok(slot);
        }
        self.discovered(Freshness { allow_stale: false, ..freshness }, priority).await?;
        self.registry.member(id).ok_or_else(|| refusal::unregistered(id))
    }

    /// Brings the set of groups, and then each group, up to date.
    pub(super) async fn survey(
        self: &Arc<Self>,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<(Option<Provenance>, Surveyed), CloudError> {
        let (arrived, patience) = (self.shared.clock.instant(), Instant::now() + STALE_FALLBACK_TIMEOUT);
        let discovery = self.discovered(freshness, priority).await?;
        let slots = self.registry.members();
        let any_fresh = slots.iter().any(|slot| self.fresh(&slot.state.lock(), freshness).is_some());
        let answer = |slot: &Arc<Slot>| {
            let state = slot.state.lock();
            // Discovery may have brought the group with it.
            if let Some(read) = self.provenance(&state, Source::Miss).filter(|_| is_read_since(&state, arrived)) {
                return Either::Left(ready(Ok(read)));
            }
            let failure = state.failure.clone().filter(|_| any_fresh && self.fresh(&state, freshness).is_none());
            let Some(failure) = failure.filter(|failure| freshness.accepts(self.shared.clock.since(failure.at))) else {
                drop(state);
                return Either::Right(self.answer(slot, freshness, priority, patience));
            };
            // Known to be bad, so the others do not wait for it.
            let (stale, is_loading) = (self.stale(&state, freshness), state.awaited_since.is_some());
            drop(state);
            if !is_loading && self.shared.clock.since(failure.at) >= BAD_GROUP_RETRY {
                drop(self.load(slot, freshness, priority));
            }
            Either::Left(ready(stale.ok_or(failure.value)))
        };
        let answers = self.fetcher.together(priority, || slots.iter().map(answer).collect::<Vec<_>>());
        Ok((discovery, slots.iter().cloned().zip(join_all(answers).await).collect()))
    }

    pub(super) fn bring_up_to_date(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        freshness: Freshness,
        priority: Priority,
    ) -> impl Future<Output = Result<Provenance, CloudError>> + Send + use<> {
        self.answer(slot, freshness, priority, Instant::now() + STALE_FALLBACK_TIMEOUT)
    }

    /// Starts the load, if one is needed, before it returns. Past `patience`, stale data will do.
    fn answer(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        freshness: Freshness,
        priority: Priority,
        patience: Instant,
    ) -> impl Future<Output = Result<Provenance, CloudError>> + Send + use<> {
        let patience = {
            let state = slot.state.lock();
            if let Some(hit) = self.fresh(&state, freshness) {
                return Either::Left(ready(Ok(hit)));
            }
            state.awaited_since.map_or(patience, |since| patience.min(since + STALE_FALLBACK_TIMEOUT))
        };
        let (this, slot, loading) = (self.clone(), slot.clone(), self.load(slot, freshness, priority));
        Either::Right(async move {
            let stale = || {
                let state = slot.state.lock();
                this.fresh(&state, freshness).or_else(|| this.stale(&state, freshness))
            };
            match this.loaded_or_stale(loading, patience, stale).await? {
                Either::Left(source) => this.provenance(&slot.state.lock(), source).ok_or_else(refusal::absent),
                Either::Right(stale) => Ok(stale),
            }
        })
    }

    /// Waits for a load, but no longer than `patience` if there is something stale to answer with.
    pub(super) async fn loaded_or_stale<T>(
        &self,
        loading: impl Future<Output = Result<T, CloudError>>,
        patience: Instant,
        stale: impl Fn() -> Option<Provenance>,
    ) -> Result<Either<T, Provenance>, CloudError> {
        let (mut loading, deadline) = (std::pin::pin!(loading), Instant::now() + self.settings.timeout);
        let result = match timeout_at(patience.min(deadline), &mut loading).await {
            Ok(result) => result,
            Err(_) => match stale() {
                Some(stale) => return Ok(Either::Right(stale)),
                None => timeout_at(deadline, loading).await.unwrap_or_else(|_| Err(CloudError::no_answer())),
            },
        };
        result
            .map(Either::Left)
            .or_else(|error| stale().filter(|_| error.allows_stale()).map(Either::Right).ok_or(error))
    }

    /// Twice the refresh interval, so that readers always hit while refreshes succeed.
    pub(super) fn lifetime(&self) -> Duration {
        self.settings.refresh * 2
    }

    /// Of an answer that no read of the cloud went into.
    pub(super) fn nothing_read(&self) -> Provenance {
        Provenance { source: Source::Hit, age: Duration::ZERO, lifetime: self.lifetime() }
    }

    fn provenance(&self, state: &State, source: Source) -> Option<Provenance> {
        let age = self.shared.clock.since(state.known.as_ref()?.read.at);
        Some(Provenance { source, age, lifetime: self.lifetime() })
    }

    fn fresh(&self, state: &State, freshness: Freshness) -> Option<Provenance> {
        let is_valid = state.invalidated.is_none_or(|invalidated| is_read_since(state, invalidated));
        self.provenance(state, Source::Hit).filter(|it| is_valid && it.age < it.lifetime && freshness.accepts(it.age))
    }

    fn stale(&self, state: &State, freshness: Freshness) -> Option<Provenance> {
        let usable = |it: &Provenance| freshness.allow_stale && it.age < STALE_LIMIT && freshness.accepts(it.age);
        self.provenance(state, Source::Stale).filter(usable)
    }
}

fn is_read_since(state: &State, since: Instant) -> bool {
    state.known.as_ref().is_some_and(|known| known.read.at > since)
}
