//! Reads from EC2. The cache holds only which reservations a query found; every count comes from
//! the ledger, which has taken in a reply before anyone is answered from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{MAX_STALE_AGE, Reservations, TTL};
use crate::clock::Moment;
use crate::cloud::{CloudError, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Cacheable, Freshness, Observed, Provenance, Served, Source, WaitLimits, or_stale};
use crate::model::reservation::{LedgerError, ReservationId, ReservationListing, ReservationQuery, Synced, Time};

/// What a query's key weighs in the cache, counted in ids.
const KEY_WEIGHT: u64 = 20;

/// Which reservations a query found.
#[derive(Clone, Debug)]
pub enum QueryResult {
    /// Sorted.
    Ids(Arc<[ReservationId]>),
    UnknownId,
}

impl QueryResult {
    pub fn ids(&self) -> &[ReservationId] {
        match self {
            Self::Ids(ids) => ids,
            Self::UnknownId => &[],
        }
    }
}

impl Cacheable for QueryResult {
    fn is_absent(&self) -> bool {
        matches!(self, Self::UnknownId)
    }

    fn weight(&self) -> u64 {
        KEY_WEIGHT + self.ids().len() as u64
    }
}

#[derive(Clone, Debug)]
pub struct FailedRead {
    pub at: Time,
    pub cause: String,
}

impl Reservations {
    pub(super) async fn find(
        self: &Arc<Self>,
        query: &ReservationQuery,
        reader: Reader,
    ) -> Result<Served<QueryResult>, Error> {
        let mut from_ledger = None;
        if let ReservationQuery::Id(id) = query {
            self.evict_unconfirmed(id, query);
            // Without an entry the cache has nothing to serve stale, but the ledger may.
            if self.cache.peek(query).is_none() {
                from_ledger = self.stale_from_ledger(id, reader.freshness);
            }
        }
        let this = self.clone();
        let wanted = query.clone();
        let read = self.cache.get(query, reader.freshness, move |_| this.load(wanted, reader.priority));
        if from_ledger.is_none() {
            return Ok(read.await?);
        }
        Ok(or_stale(read, WaitLimits::from_now(), || from_ledger.clone()).await?)
    }

    /// A sync that may have missed a claimed launch is outdated once that launch's hold has ended.
    fn evict_unconfirmed(&self, id: &ReservationId, key: &ReservationQuery) {
        let now = self.clock.now();
        let until = self.ledger.read().availability(id, now).and_then(|known| known.unconfirmed_until);
        if let Some(until) = until.filter(|until| *until <= now) {
            self.cache.evict_older(key, self.moment_of(until));
        }
    }

    fn stale_from_ledger(&self, id: &ReservationId, freshness: Freshness) -> Option<Served<QueryResult>> {
        let synced_at = self.ledger.read().availability(id, self.clock.now())?.synced_at;
        let age = self.age_of(synced_at);
        let is_usable = freshness.allow_stale && freshness.accepts(age) && age < MAX_STALE_AGE;
        is_usable.then(|| Served {
            value: QueryResult::Ids([id.clone()].into()),
            provenance: Provenance { source: Source::Stale, age, lifetime: TTL },
        })
    }

    async fn load(
        self: Arc<Self>,
        query: ReservationQuery,
        priority: Priority,
    ) -> Result<Observed<QueryResult>, CloudError> {
        let listing = self.client.describe(&query, priority).await.inspect_err(|error| self.note_failure(error))?;
        *self.failed_read.lock() = None;
        let (began, at) = listing.began;
        let found = listing.items.ok_or_else(|| ledger_failure(LedgerError::TooManyReservations.into()))?;
        // Pages can overlap.
        let found: BTreeMap<_, _> =
            found.into_iter().map(|reservation| (reservation.id.clone(), reservation)).collect();
        let ids: Arc<[ReservationId]> = found.keys().cloned().collect();
        let found = found.into_values().map(|reservation| Synced { reservation: Arc::new(reservation), at }).collect();
        let listing = ReservationListing { query: query.clone(), ids: ids.clone(), at };
        self.ledger.sync(listing, found).await.map_err(ledger_failure)?;

        if matches!(query, ReservationQuery::Id(_)) {
            let value = if ids.is_empty() { QueryResult::UnknownId } else { QueryResult::Ids(ids) };
            return Ok(Observed { value, at: began });
        }
        for id in ids.iter() {
            self.offer_id(id, began);
        }
        for id in self.missing_from(&query, &ids) {
            self.cache.evict_older(&ReservationQuery::Id(id), began);
        }
        Ok(Observed { value: QueryResult::Ids(ids), at: began })
    }

    fn note_failure(&self, error: &CloudError) {
        // These concern one query or one reader, and say nothing about other reads.
        if !matches!(error.kind, Kind::NotFound | Kind::Rejected | Kind::Timeout | Kind::Overloaded) {
            let cause = Error::from(error.clone()).detail;
            *self.failed_read.lock() = Some(FailedRead { at: self.clock.now(), cause });
        }
    }

    /// One listing syncs every reservation. Only those that it lacks are asked for singly.
    pub(super) async fn sync_all(self: &Arc<Self>, freshness: Freshness) -> Result<(), Error> {
        if self.ledger.read().syncs().next().is_none() {
            return Ok(());
        }
        let reader = Reader::background(freshness);
        let listed = self.find(&ReservationQuery::All, reader).await?.value;
        for id in self.missing_from(&ReservationQuery::All, listed.ids()) {
            self.find(&ReservationQuery::Id(id), reader).await?;
        }
        Ok(())
    }

    pub(super) async fn keep_synced(self: Arc<Self>, mut due: Moment) {
        let freshness = Freshness { max_age: Some(self.refresh / 2), allow_stale: false };
        loop {
            self.clock.sleep_until(due).await;
            due = self.clock.moment() + self.refresh;
            // The cloud's health shows a failure, and the counts show their age.
            let _ = self.sync_all(freshness).await;
        }
    }

    /// Fills the cache from what was stored, with its true age. Returns when the first sync is due.
    pub(super) fn restore(&self, listings: Vec<ReservationListing>) -> Moment {
        let ledger = self.ledger.read();
        for ReservationListing { query, ids, at } in listings {
            // The answer would silently lack a reservation whose row could not be read.
            if !ids.iter().any(|id| ledger.awaits_sync(id)) {
                self.cache.offer(query, Observed { value: QueryResult::Ids(ids), at: self.moment_of(at) });
            }
        }
        for synced in ledger.syncs() {
            self.offer_id(&synced.reservation.id, self.moment_of(synced.at));
        }
        let oldest = ledger.syncs().map(|synced| self.moment_of(synced.at)).min();
        oldest.unwrap_or_else(|| self.clock.moment()) + self.refresh
    }

    pub(super) fn age_of(&self, time: Time) -> Duration {
        (self.clock.now() - time).to_std().unwrap_or_default()
    }

    fn moment_of(&self, time: Time) -> Moment {
        self.clock.moment() - self.age_of(time).min(MAX_STALE_AGE)
    }

    fn offer_id(&self, id: &ReservationId, at: Moment) {
        let value = QueryResult::Ids([id.clone()].into());
        self.cache.offer(ReservationQuery::Id(id.clone()), Observed { value, at });
    }

    /// The known reservations that a reply to `query` should have had, and lacks.
    fn missing_from(&self, query: &ReservationQuery, listed: &[ReservationId]) -> Vec<ReservationId> {
        let ledger = self.ledger.read();
        let expected = ledger.syncs().map(|synced| &synced.reservation).filter(|known| query.must_list(known));
        expected.map(|known| known.id.clone()).filter(|id| listed.binary_search(id).is_err()).collect()
    }
}

/// A load can fail only with a cloud's error. `Overloaded` is not remembered, so the next read
/// tries again.
fn ledger_failure(error: Error) -> CloudError {
    let kind = if error.code == Code::Unsupported { Kind::Unsupported } else { Kind::Overloaded };
    CloudError::new(kind, error.detail)
}
