//! One reader's wait for a load, which moves to another load if the first fails only because its
//! starter's queue was full or its deadline passed.

use std::hash::Hash;
use std::sync::Arc;

use tokio::time::Instant;

use super::{LoadError, SingleFlight, ValueStore, Waiter};
use crate::clock::Moment;
use crate::flow::freshness::{Bound, Source};

const MAX_REJOINS: usize = 3;

/// A read that [`SingleFlight::begin`] has begun.
pub struct PendingRead<K, V, E, S, Start> {
    pub(super) flights: Arc<SingleFlight<K, V, E, S>>,
    pub(super) key: K,
    pub(super) bound: Bound,
    pub(super) from: ResultSource<V, E>,
    /// The reader's own load, until it is started.
    pub(super) load: Option<Start>,
}

/// How a read gets its result.
pub(super) enum ResultSource<V, E> {
    /// A load finished just before, and the store has its value.
    Stored(V),
    RecentFailure(E),
    Joined(Waiter<V, E>),
    Started(Waiter<V, E>),
}

impl<K, V, E, S, Start, Load> PendingRead<K, V, E, S, Start>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    E: LoadError,
    S: ValueStore<K, V>,
    Start: FnOnce(Moment) -> Load + Send + 'static,
    Load: Future<Output = Result<V, E>> + Send + 'static,
{
    /// Where the result comes from. Never [`Source::Stale`].
    pub fn source(&self) -> Source {
        match self.from {
            ResultSource::Stored(_) => Source::Hit,
            ResultSource::RecentFailure(_) | ResultSource::Joined(_) => Source::Joined,
            ResultSource::Started(_) => Source::Miss,
        }
    }

    /// Since when any reader has waited for this result, on Tokio's clock.
    pub fn requested_at(&self) -> Instant {
        match &self.from {
            ResultSource::Joined(waiter) | ResultSource::Started(waiter) => waiter.requested_at(),
            ResultSource::Stored(_) | ResultSource::RecentFailure(_) => Instant::now(),
        }
    }

    /// Waits however long the load takes, but starts or joins no other load after `rejoin_until`.
    pub async fn result(&mut self, rejoin_until: Option<Instant>) -> Result<V, E> {
        let mut rejoins = 0;
        loop {
            let error = match &self.from {
                ResultSource::Stored(value) => return Ok(value.clone()),
                ResultSource::RecentFailure(error) => return Err(error.clone()),
                ResultSource::Started(waiter) => return waiter.result().await,
                ResultSource::Joined(waiter) => match waiter.result().await {
                    Err(error) if !error.is_shared() => error,
                    result => return result,
                },
            };
            let is_late = rejoin_until.is_some_and(|until| Instant::now() >= until);
            if is_late || rejoins == MAX_REJOINS {
                return Err(error);
            }
            let Some(load) = self.load.take() else { return Err(error) };
            (self.from, self.load) = self.flights.join_or_start(&self.key, self.bound, load);
            rejoins += 1;
        }
    }
}
