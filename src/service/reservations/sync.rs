//! Reads from EC2. The cache holds only which reservations a query found; every count comes from the ledger, which
//! has taken in a reply before anyone is answered from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::refusal::explain;
use super::{Reservations, SERVED_FOR, TTL};
use crate::cloud::{CloudError, Kind};
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::flow::cache::{Cacheable, Freshness, Observed, Provenance, STALE_FALLBACK_TIMEOUT, Served, Source};
use crate::model::reservation::{Listed, Refusal, ReservationId, ReservationQuery, Synced, Time};

/// What a query's key weighs in the cache, counted in ids.
const KEY_WEIGHT: u64 = 20;

#[derive(Clone, Debug)]
pub enum Found {
    /// Sorted.
    Ids(Arc<[ReservationId]>),
    UnknownId,
}

impl Found {
    pub fn ids(&self) -> &[ReservationId] {
        match self {
            Self::Ids(ids) => ids,
            Self::UnknownId => &[],
        }
    }
}

impl Cacheable for Found {
    fn is_absent(&self) -> bool {
        matches!(self, Self::UnknownId)
    }

    fn weight(&self) -> u64 {
        KEY_WEIGHT + self.ids().len() as u64
    }
}

impl Reservations {
    pub(super) async fn find(
        self: &Arc<Self>,
        query: &ReservationQuery,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Found>, Error> {
        let stand_in = match query {
            ReservationQuery::Id(id) => self.prepare_lookup(id, query, freshness),
            _ => None,
        };
        let (this, loaded) = (self.clone(), query.clone());
        let load = self.cache.get(query, freshness, move |_| this.load(loaded, priority));
        let Some(stand_in) = stand_in else { return Ok(load.await?) };
        Ok(tokio::time::timeout(STALE_FALLBACK_TIMEOUT, load).await.ok().and_then(Result::ok).unwrap_or(stand_in))
    }

    /// Ends the cache entry of a sync that may have missed a launch. Without an entry the cache has nothing to serve
    /// stale, so this returns the ledger's account to stand in.
    fn prepare_lookup(
        &self,
        id: &ReservationId,
        key: &ReservationQuery,
        freshness: Freshness,
    ) -> Option<Served<Found>> {
        let now = self.clock.now();
        let standing = self.ledger.book().standing(id, now)?;
        if let Some(until) = standing.doubted_until.filter(|until| *until <= now) {
            self.cache.evict_older(key, self.instant_of(until));
        }
        let age = self.age_of(standing.synced_at);
        let stands_in = freshness.allow_stale && freshness.accepts(age) && age < SERVED_FOR;
        (stands_in && self.cache.peek(key).is_none()).then(|| Served {
            value: Found::Ids([id.clone()].into()),
            provenance: Provenance { source: Source::Stale, age, lifetime: TTL },
        })
    }

    async fn load(self: Arc<Self>, query: ReservationQuery, priority: Priority) -> Result<Observed<Found>, CloudError> {
        let listing = self.client.describe(&query, priority).await?;
        let (began, at) = listing.began;
        let found = listing.items.ok_or_else(|| not_taken_in(explain(Refusal::TooManyReservations)))?;
        // Pages can overlap.
        let found: BTreeMap<_, _> =
            found.into_iter().map(|reservation| (reservation.id.clone(), reservation)).collect();
        let ids: Arc<[ReservationId]> = found.keys().cloned().collect();
        let found = found.into_values().map(|reservation| Synced { reservation: Arc::new(reservation), at }).collect();
        self.ledger.sync(Listed { query: query.clone(), ids: ids.clone(), at }, found).await.map_err(not_taken_in)?;

        if matches!(query, ReservationQuery::Id(_)) {
            return Ok(Observed { value: if ids.is_empty() { Found::UnknownId } else { Found::Ids(ids) }, at: began });
        }
        ids.iter().for_each(|id| self.offer_id(id, began));
        for id in self.missing_from(&query, &ids) {
            self.cache.evict_older(&ReservationQuery::Id(id), began);
        }
        Ok(Observed { value: Found::Ids(ids), at: began })
    }

    /// One listing syncs every reservation. Only those that it lacks are asked for singly.
    pub(super) async fn sync_all(self: &Arc<Self>, freshness: Freshness) -> Result<(), Error> {
        if self.ledger.book().syncs().next().is_none() {
            return Ok(());
        }
        let listed = self.find(&ReservationQuery::All, freshness, Priority::Background).await?.value;
        for id in self.missing_from(&ReservationQuery::All, listed.ids()) {
            self.find(&ReservationQuery::Id(id), freshness, Priority::Background).await?;
        }
        Ok(())
    }

    pub(super) async fn keep_synced(self: Arc<Self>, mut due: Instant) {
        let freshness = Freshness { max_age: Some(self.refresh / 2), allow_stale: false };
        loop {
            self.clock.sleep_until(due).await;
            due = self.clock.instant() + self.refresh;
            // The cloud's health shows a failure, and the counts show their age.
            let _ = self.sync_all(freshness).await;
        }
    }

    /// Fills the cache from what was stored, with its true age. Returns when the first sync is due.
    pub(super) fn restore(&self, listings: Vec<Listed>) -> Instant {
        for Listed { query, ids, at } in listings {
            self.cache.offer(query, Observed { value: Found::Ids(ids), at: self.instant_of(at) });
        }
        let book = self.ledger.book();
        book.syncs().for_each(|synced| self.offer_id(&synced.reservation.id, self.instant_of(synced.at)));
        let oldest = book.syncs().map(|synced| self.instant_of(synced.at)).min();
        oldest.unwrap_or_else(|| self.clock.instant()) + self.refresh
    }

    pub(super) fn age_of(&self, time: Time) -> std::time::Duration {
        (self.clock.now() - time).to_std().unwrap_or_default()
    }

    fn instant_of(&self, time: Time) -> Instant {
        self.clock.instant() - self.age_of(time).min(SERVED_FOR)
    }

    fn offer_id(&self, id: &ReservationId, at: Instant) {
        self.cache.offer(ReservationQuery::Id(id.clone()), Observed { value: Found::Ids([id.clone()].into()), at });
    }

    fn missing_from(&self, query: &ReservationQuery, listed: &[ReservationId]) -> Vec<ReservationId> {
        let book = self.ledger.book();
        let expected = book.syncs().map(|synced| &synced.reservation).filter(|known| query.must_list(known));
        expected.map(|known| known.id.clone()).filter(|id| listed.binary_search(id).is_err()).collect()
    }
}

fn not_taken_in(error: Error) -> CloudError {
    CloudError::new(if error.code == Code::Unsupported { Kind::Unsupported } else { Kind::Overloaded }, error.detail)
}
