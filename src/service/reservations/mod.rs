//! Capacity reservations of one cloud: counts that follow launches without asking EC2, and claims
//! that never oversell.

mod events;
mod ledger;
mod sync;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::TimeDelta;
use futures::future::try_join_all;
use parking_lot::Mutex;

pub use self::ledger::Recorded;
use self::ledger::{Ledger, Write};
pub use self::sync::FailedRead;
use self::sync::QueryResult;
use super::Shared;
use crate::clock::Clock;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::capacity::CapacityClient;
use crate::cloud::{CloudError, Connection};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, CacheStats, Freshness, Policy, Provenance, Served};
use crate::model::operation::IdempotencyKey;
use crate::model::reservation::{
    Availability, Claim, ClaimId, LedgerError, Request, ReservationId, ReservationQuery, ReservationSelector,
};

const TTL: Duration = Duration::from_secs(60);
/// How old a count may be while EC2 is down.
const MAX_STALE_AGE: Duration = Duration::from_secs(24 * 3600);
/// In ids, over all cached queries.
const CACHE_CAPACITY: u64 = 500_000;
const MAX_IDS: usize = 100;
/// With more unseen ids than this, one listing is cheaper than a call for each.
const MAX_SINGLE_SYNCS: usize = 2;
const DEFAULT_CLAIM_SECONDS: u32 = 120;
const MAX_CLAIM_SECONDS: u32 = 3600;

pub struct Reservations {
    clock: Clock,
    refresh: Duration,
    client: CapacityClient,
    cache: Arc<Cache<ReservationQuery, QueryResult, CloudError>>,
    ledger: Ledger,
    failed_read: Mutex<Option<FailedRead>>,
}

impl Reservations {
    pub async fn start(shared: &Shared, connection: &Connection, sdk: &Sdk) -> anyhow::Result<Arc<Self>> {
        let settings = &connection.settings;
        let unreadable = "the reservation ledger cannot be read";
        let policy = Policy {
            ttl: TTL,
            absent_ttl: settings.cache.not_found_ttl,
            stale_if_error: MAX_STALE_AGE - TTL,
            timeout: settings.timeout,
            capacity: CACHE_CAPACITY,
        };
        let this = Arc::new(Self {
            clock: shared.clock.clone(),
            refresh: settings.refresh,
            client: CapacityClient::new(connection, sdk),
            cache: Cache::new("reservations", policy, shared.clock.clone()),
            ledger: Ledger::open(shared, &settings.name, settings.lag_window).await.context(unreadable)?,
            failed_read: Mutex::default(),
        });
        let listings = shared.store.reservation_listings(&settings.name).await.context(unreadable)?;
        let due = this.restore(listings);
        let syncing = this.clone();
        shared.tasks.supervise(format!("{}/reservations", settings.name), move || syncing.clone().keep_synced(due));
        Ok(this)
    }

    /// Every reservation in the ledger, by id, however old. Never calls the cloud.
    pub fn known(&self) -> Vec<Availability> {
        self.ledger.read().availabilities(self.clock.now()).collect()
    }

    /// As [`Self::known`], each with the claims that make up its `claimed`, oldest first.
    pub fn known_with_claims(&self) -> Vec<(Availability, Vec<Claim>)> {
        let ledger = self.ledger.read();
        let now = self.clock.now();
        let with_claims = |availability: Availability| {
            let claims = oldest_first(ledger.open_claims(&availability.reservation.id, now));
            (availability, claims)
        };
        ledger.availabilities(now).map(with_claims).collect()
    }

    /// Set while the latest call to EC2 has failed, when the ledger may lack reservations that exist.
    pub fn failed_read(&self) -> Option<FailedRead> {
        self.failed_read.lock().clone()
    }

    /// Whether the stored count of one of `ids` could not be read, and no sync has replaced it yet.
    pub fn awaits_sync(&self, ids: &[ReservationId]) -> bool {
        let ledger = self.ledger.read();
        ids.iter().any(|id| ledger.awaits_sync(id))
    }

    /// Those of `ids` that the ledger has and that are active. Never calls the cloud.
    pub fn active<'a>(&self, ids: impl IntoIterator<Item = &'a ReservationId>) -> Vec<Availability> {
        let mut found = self.availabilities(ids);
        found.retain(|one| one.active);
        found
    }

    /// The claims that still hold a slot, oldest first. Never calls the cloud.
    pub fn claims(&self, id: &ReservationId) -> Vec<Claim> {
        oldest_first(self.ledger.read().open_claims(id, self.clock.now()))
    }

    pub async fn get(self: &Arc<Self>, id: &ReservationId, reader: Reader) -> Result<Served<Availability>, Error> {
        let Served { value, provenance } = self.find(&ReservationQuery::Id(id.clone()), reader).await?;
        let found = self.availabilities(value.ids()).pop();
        let value = found.ok_or_else(|| LedgerError::UnknownReservation(id.clone()))?;
        Ok(Served { value, provenance })
    }

    /// In any state, by id.
    pub async fn list(self: &Arc<Self>, reader: Reader) -> Result<Served<Vec<Availability>>, Error> {
        let served = self.find(&ReservationQuery::All, reader).await?;
        Ok(served.map(|found| self.availabilities(found.ids())))
    }

    /// The active reservations that any term selects, by id. If one query fails, the search does.
    pub async fn search(
        self: &Arc<Self>,
        selector: &ReservationSelector,
        reader: Reader,
    ) -> Result<Served<Vec<Availability>>, Error> {
        let parts = try_join_all(selector.queries().map(|query| self.find(query, reader))).await?;
        let provenance = parts.iter().map(|part| part.provenance).reduce(Provenance::and);
        let provenance = provenance.ok_or_else(|| Error::internal("a selector has no query"))?;
        let ids: BTreeSet<_> = parts.iter().flat_map(|part| part.value.ids()).collect();
        Ok(Served { value: self.active(ids), provenance })
    }

    /// Holds slots, judged on a count as fresh as a read would get.
    pub async fn claim(
        self: &Arc<Self>,
        id: ReservationId,
        wanted: ClaimRequest<'_>,
        key: Option<IdempotencyKey>,
        reader: Reader,
    ) -> Result<Recorded, Error> {
        let ClaimRequest { client, count, ttl_seconds } = wanted;
        let ttl_seconds = ttl_seconds.unwrap_or(DEFAULT_CLAIM_SECONDS);
        if count == 0 {
            return Err(Error::invalid("`count` must be at least 1"));
        }
        if !(1..=MAX_CLAIM_SECONDS).contains(&ttl_seconds) {
            return Err(Error::invalid(format!("`ttl_seconds` must be from 1 to {MAX_CLAIM_SECONDS}")));
        }
        self.get(&id, reader).await?;
        let claim = ClaimId::new(self.clock.now(), fastrand::u64(..));
        let request = Request::Claim { id: claim, count, ttl: TimeDelta::seconds(ttl_seconds.into()) };
        self.ledger.write(Write { client: client.to_owned(), ids: vec![id], request, key }).await
    }

    /// Records the same thing for each of `ids`, or for none. Calls the cloud only for ids without
    /// a usable count.
    pub async fn record(
        self: &Arc<Self>,
        client: &str,
        ids: BTreeSet<ReservationId>,
        request: Request,
        key: Option<IdempotencyKey>,
        priority: Priority,
    ) -> Result<Recorded, Error> {
        if ids.len() > MAX_IDS {
            return Err(Error::new(Code::TooLarge, format!("`ids` may hold {MAX_IDS} ids; split the request")));
        }
        let reader = Reader { freshness: Freshness::ANY, priority };
        if ids.iter().filter(|id| self.lacks_count(id)).count() > MAX_SINGLE_SYNCS {
            self.find(&ReservationQuery::All, reader).await?;
        }
        for id in &ids {
            if self.lacks_count(id) {
                self.get(id, reader).await?;
            }
        }
        self.ledger.write(Write { client: client.to_owned(), ids: ids.into_iter().collect(), request, key }).await
    }

    /// Returns how many entries it dropped. It never drops anything from the ledger.
    pub fn invalidate(&self, id: Option<&str>) -> Result<usize, Error> {
        let Some(id) = id else { return Ok(self.cache.invalidate_all()) };
        let id = ReservationId::parse(id).map_err(Error::invalid)?;
        let lists_it = self.cache.entries().filter(|(_, entry)| entry.value.ids().contains(&id));
        let queries: Vec<_> = lists_it.map(|(query, _)| query).collect();
        Ok(queries.iter().chain([&ReservationQuery::Id(id)]).map(|query| self.cache.invalidate(query)).sum())
    }

    /// Syncs every reservation in the ledger now, and makes searches ask again.
    pub async fn refresh(self: &Arc<Self>) -> Result<(), Error> {
        let began = self.clock.moment();
        self.sync_all(Freshness::NO_CACHE).await?;
        let queries: Vec<_> = self.cache.entries().map(|(query, _)| query).collect();
        for query in &queries {
            self.cache.evict_older(query, began);
        }
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        vec![self.cache.stats()]
    }

    fn availabilities<'a>(&self, ids: impl IntoIterator<Item = &'a ReservationId>) -> Vec<Availability> {
        let ledger = self.ledger.read();
        let now = self.clock.now();
        ids.into_iter().filter_map(|id| ledger.availability(id, now)).collect()
    }

    fn lacks_count(&self, id: &ReservationId) -> bool {
        let known = self.ledger.read().availability(id, self.clock.now());
        known.is_none_or(|known| self.age_of(known.synced_at) >= MAX_STALE_AGE)
    }
}

fn oldest_first<'a>(claims: impl Iterator<Item = &'a Claim>) -> Vec<Claim> {
    let mut claims: Vec<_> = claims.cloned().collect();
    claims.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
    claims
}

pub struct ClaimRequest<'a> {
    pub client: &'a str,
    pub count: u32,
    pub ttl_seconds: Option<u32>,
}
