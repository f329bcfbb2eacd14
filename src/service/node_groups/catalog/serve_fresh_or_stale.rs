//! Decides what a reader gets: the entry while it is fresh, else the result of a load, else the
//! entry again, marked stale. The set of discovered groups is served by the same rule.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all, ready};
use tokio::time::Instant;

use super::discovery::Discovery;
use super::entry::{Entry, ReadStatus};
use super::fetch::Fetcher;
use super::registry::Registry;
use crate::clock::Moment;
use crate::cloud::CloudError;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::cache::{Freshness, LoadError, Provenance, Source, WaitLimits, or_stale};
use crate::service::node_groups::context::CloudContext;
use crate::service::node_groups::errors;

/// The greatest age at which a group stands in for a failed read.
pub const STALE_LIMIT: Duration = Duration::from_secs(24 * 3600);
/// How often listings ask again for a group that fails while others do not.
const BAD_GROUP_RETRY: Duration = Duration::from_secs(5);

pub struct Serving {
    context: Arc<CloudContext>,
    registry: Arc<Registry>,
    fetcher: Arc<Fetcher>,
    discovery: Arc<Discovery>,
}

pub struct AllGroups {
    /// Absent where nothing is discovered.
    pub discovery: Option<Provenance>,
    /// Every member, and how its read went.
    pub groups: Vec<(Arc<Entry>, Result<Provenance, CloudError>)>,
}

impl Serving {
    pub(super) fn new(
        context: &Arc<CloudContext>,
        registry: &Arc<Registry>,
        fetcher: &Arc<Fetcher>,
        discovery: &Arc<Discovery>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            registry: registry.clone(),
            fetcher: fetcher.clone(),
            discovery: discovery.clone(),
        })
    }

    /// Says that a group is not registered only after a discovery that is fresh.
    pub async fn find(&self, id: &str, reader: Reader) -> Result<Arc<Entry>, Error> {
        let id = self.context.group_id(id)?;
        if let Some(entry) = self.registry.member(id) {
            return Ok(entry);
        }
        self.require_fresh_discovery(reader).await?;
        self.registry.member(id).ok_or_else(|| errors::unregistered(id))
    }

    pub async fn require_fresh_discovery(&self, reader: Reader) -> Result<(), CloudError> {
        let freshness = Freshness { allow_stale: false, ..reader.freshness };
        self.read_discovery(Reader { freshness, ..reader }).await.map(drop)
    }

    /// Brings an entry as far up to date as `reader` needs, and says how old it then is.
    pub async fn read_group(self: &Arc<Self>, entry: &Arc<Entry>, reader: Reader) -> Result<Provenance, CloudError> {
        self.begin_read(entry, reader, Instant::now()).await
    }

    /// How old an entry is, if it may still be served. It starts no load.
    pub fn last_read(&self, entry: &Entry) -> Option<Provenance> {
        let status = entry.read_status();
        self.fresh(status, Freshness::ANY).or_else(|| self.stale(status, Freshness::ANY))
    }

    /// Brings the set of groups up to date, and then each group.
    pub async fn read_all_groups(self: &Arc<Self>, reader: Reader) -> Result<AllGroups, CloudError> {
        let arrived = self.context.clock.moment();
        let waiting_since = Instant::now();
        let discovery = self.read_discovery(reader).await?;
        let entries = self.registry.members();
        let any_fresh = entries.iter().any(|entry| self.fresh(entry.read_status(), reader.freshness).is_some());
        let begin = |entry: &Arc<Entry>| {
            let status = entry.read_status();
            // The discovery may have read the group too.
            if status.read_at > Some(arrived)
                && let Some(read) = self.provenance(status.read_at, Source::Miss)
            {
                return Either::Left(ready(Ok(read)));
            }
            if any_fresh && let Some(result) = self.skip_bad_group(entry, status, reader) {
                return Either::Left(ready(result));
            }
            Either::Right(self.begin_read(entry, reader, waiting_since))
        };
        let reads = self.fetcher.together(reader.priority, || entries.iter().map(begin).collect::<Vec<_>>());
        let groups = entries.into_iter().zip(join_all(reads).await).collect();
        Ok(AllGroups { discovery, groups })
    }

    /// Answers at once for a group that is known to fail, so that a listing does not wait for it.
    fn skip_bad_group(
        &self,
        entry: &Arc<Entry>,
        status: ReadStatus,
        reader: Reader,
    ) -> Option<Result<Provenance, CloudError>> {
        let failure = entry.failure()?;
        let failure_age = self.context.clock.since(failure.at);
        if self.fresh(status, reader.freshness).is_some() || !reader.freshness.accepts(failure_age) {
            return None;
        }
        if status.loading_since.is_none() && failure_age >= BAD_GROUP_RETRY {
            // The load goes on without a waiter, for the next listing.
            drop(self.fetcher.load(entry, reader));
        }
        Some(self.stale(status, reader.freshness).ok_or(failure.value))
    }

    /// Starts the load, if one is needed, before it returns. `waiting_since` is on Tokio's clock.
    fn begin_read(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        reader: Reader,
        waiting_since: Instant,
    ) -> impl Future<Output = Result<Provenance, CloudError>> + Send + use<> {
        let status = entry.read_status();
        if let Some(hit) = self.fresh(status, reader.freshness) {
            return Either::Left(ready(Ok(hit)));
        }
        // A load that hangs delays only its first readers.
        let waiting_since = status.loading_since.map_or(waiting_since, |since| since.min(waiting_since));
        let loading = self.fetcher.load(entry, reader);
        let this = self.clone();
        let entry = entry.clone();
        Either::Right(async move {
            let loaded = async {
                let source = loading.await?;
                this.provenance(entry.read_status().read_at, source).ok_or_else(errors::not_listed)
            };
            let fallback = || {
                // Another load may have succeeded meanwhile.
                let status = entry.read_status();
                this.fresh(status, reader.freshness).or_else(|| this.stale(status, reader.freshness))
            };
            or_stale(loaded, this.wait_limits(waiting_since), fallback).await
        })
    }

    /// Brings the set of groups up to date. `None` where nothing is discovered.
    async fn read_discovery(&self, reader: Reader) -> Result<Option<Provenance>, CloudError> {
        if !self.discovery.is_enabled() {
            return Ok(None);
        }
        let status = self.discovery.status();
        if status.listed_at > status.invalidated
            && let Some(hit) = self.within_lifetime(status.listed_at, reader.freshness)
        {
            return Ok(Some(hit));
        }
        let loaded = async {
            let source = self.discovery.load(reader).await?;
            self.provenance(self.discovery.status().listed_at, source).ok_or_else(CloudError::no_answer)
        };
        let fallback = || self.stale_discovery(reader.freshness);
        or_stale(loaded, self.wait_limits(Instant::now()), fallback).await.map(Some)
    }

    fn stale_discovery(&self, freshness: Freshness) -> Option<Provenance> {
        // An empty set would claim that there are no groups.
        if !freshness.allow_stale || self.registry.members().is_empty() {
            return None;
        }
        let status = self.discovery.status();
        if let Some(listing) = self.provenance(status.listed_at, Source::Stale) {
            return freshness.accepts(listing.age).then_some(listing);
        }
        // A restored set has no known age, so it meets no `max_age`. Its groups carry their own.
        let is_usable = status.is_restored && freshness.max_age.is_none();
        is_usable.then(|| Provenance { source: Source::Stale, ..self.context.nothing_read() })
    }

    fn fresh(&self, status: ReadStatus, freshness: Freshness) -> Option<Provenance> {
        if status.is_invalidated {
            return None;
        }
        self.within_lifetime(status.read_at, freshness)
    }

    fn stale(&self, status: ReadStatus, freshness: Freshness) -> Option<Provenance> {
        let stale = self.provenance(status.read_at, Source::Stale)?;
        let is_usable = freshness.allow_stale && stale.age < STALE_LIMIT && freshness.accepts(stale.age);
        is_usable.then_some(stale)
    }

    fn within_lifetime(&self, read_at: Option<Moment>, freshness: Freshness) -> Option<Provenance> {
        let hit = self.provenance(read_at, Source::Hit)?;
        (hit.age < hit.lifetime && freshness.accepts(hit.age)).then_some(hit)
    }

    fn provenance(&self, read_at: Option<Moment>, source: Source) -> Option<Provenance> {
        let age = self.context.clock.since(read_at?);
        Some(Provenance { source, age, lifetime: self.context.group_lifetime() })
    }

    fn wait_limits(&self, waiting_since: Instant) -> WaitLimits {
        WaitLimits::since(waiting_since).until(Instant::now() + self.context.settings.timeout)
    }
}
