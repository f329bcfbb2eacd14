//! Reads the reservations again after an event.

use std::sync::Arc;

use super::Reservations;
use crate::flow::Reader;
use crate::flow::cache::Freshness;
use crate::model::reservation::{Reservation, ReservationId, ReservationQuery};

/// The active reservations without their counts, which is all that a search depends on.
#[derive(PartialEq, Eq)]
pub struct Selectable(Vec<Reservation>);

impl Reservations {
    /// Whether this reservation is held, or could enter a listing that is.
    pub fn may_answer_with(&self, id: &ReservationId) -> bool {
        let could_list_it = |query: ReservationQuery| !matches!(query, ReservationQuery::Id(other) if other != *id);
        !self.availabilities([id]).is_empty() || self.cache.entries().map(|(query, _)| query).any(could_list_it)
    }

    /// Syncs them all. Searches ask again only if `last` shows that more than counts has changed,
    /// and the result says whether it has. A failure changes nothing.
    pub async fn read_again(self: &Arc<Self>, last: &mut Option<Selectable>) -> bool {
        let began = self.clock.moment();
        let synced = if self.known().is_empty() {
            self.find(&ReservationQuery::All, Reader::background(Freshness::NO_CACHE)).await.map(drop)
        } else {
            self.sync_all(Freshness::NO_CACHE).await
        };
        let selectable = Some(self.selectable());
        if synced.is_err() || selectable == *last {
            return false;
        }
        *last = selectable;
        let queries = self.cache.entries().map(|(query, _)| query);
        let searches: Vec<_> = queries.filter(|query| matches!(query, ReservationQuery::Matching { .. })).collect();
        for query in &searches {
            self.cache.evict_older(query, began);
        }
        true
    }

    fn selectable(&self) -> Selectable {
        let active = self.known().into_iter().filter(|known| known.active);
        let without_counts = |known: &Reservation| Reservation { total: 0, cloud_available: 0, ..known.clone() };
        Selectable(active.map(|known| without_counts(&known.reservation)).collect())
    }
}
