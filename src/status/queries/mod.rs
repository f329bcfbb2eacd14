//! Counts each client's requests by their kind, which is called a query.

mod advice;
mod keys;
mod report;

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::fast::{FixedState, RandomState};

use self::keys::with_key;
pub use self::report::{QueryFilter, QueryOrder, QueryStats};
use super::by_lane::ByLane;
use super::callers_text::{MAX_BYTES, shown, shown_user_agent};
use crate::auth::Auth;
use crate::clock::Moment;
use crate::flow::cache::Source;
use crate::flow::fair_queue::Lane;
use crate::meter::Counter;
use crate::model::instance::FilterSet;
use crate::request_calls;

/// Of one client. Requests past it count together for each cloud, as `OTHERS`.
const MAX_QUERIES: usize = 100;
const OTHERS: &str = "(other queries)";
/// A query that has not been asked for this long gives way to a new one.
const IDLE: Duration = Duration::from_secs(300);
/// Of one query.
const MAX_FILTER_SETS: usize = 200;
/// Between the names of filters, and between the parts of a key.
pub const SEPARATOR: char = '\0';

/// What a request asked, without its ids and values.
#[derive(Clone, Copy, Default)]
pub struct Asked<'a> {
    /// `None` if it asked several.
    pub cloud: Option<&'a str>,
    /// An action of EC2, an RPC, or a method and a route.
    pub action: &'a str,
    /// Each is followed by [`SEPARATOR`].
    pub filter_names: &'a str,
    pub user_agent: &'a [u8],
    pub instances: Option<&'a InstanceRead>,
}

pub struct InstanceRead {
    pub by_id: bool,
    pub filters: FilterSet,
}

pub struct Answered {
    pub at: Moment,
    /// `None` if no cache had a part in it.
    pub source: Option<Source>,
    /// The oldest answer that its reader took.
    pub max_age: Option<Duration>,
    pub has_failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueryId(u64);

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    requests: u64,
    cache_reads: u64,
    hits: u64,
    failed: u64,
    call_millionths: u64,
}

#[derive(Default)]
pub struct Queries {
    clients: ByLane<HashMap<Box<str>, Query, RandomState>>,
    last_id: AtomicU64,
}

#[derive(Clone)]
struct Query {
    id: QueryId,
    cloud: Option<String>,
    action: String,
    filter_names: Vec<String>,
    user_agent: Option<String>,
    instances: Option<InstanceQuery>,
    /// But for the calls, which may end after their request.
    counts: Counts,
    call_millionths: Arc<Counter>,
    last_asked: Moment,
    /// That of its latest miss.
    max_age: Option<Duration>,
}

#[derive(Clone, Default)]
struct InstanceQuery {
    by_id: bool,
    /// Whether the latest miss had a filter that only EC2 can evaluate.
    has_remote_filter: bool,
    /// When each listing last missed, by the hash of its filters.
    missed: HashMap<u64, Moment, RandomState>,
    /// When one of them last missed although it had been answered before.
    missed_again: Option<Moment>,
}

impl Queries {
    /// Call it in the request's own task.
    pub fn record(&self, auth: &Auth, lane: Lane, mut asked: Asked, answered: &Answered) {
        let queries = &mut *self.clients.lock(lane);
        if let Some(query) = with_key(&asked, |key| queries.get_mut(key)) {
            return query.count(&asked, answered);
        }
        if queries.len() >= MAX_QUERIES {
            let idlest = queries.iter().min_by_key(|(_, query)| query.last_asked);
            match idlest.filter(|(_, query)| query.last_asked + IDLE <= answered.at).map(|(key, _)| key.clone()) {
                Some(idle) => drop(queries.remove(&idle)),
                None => asked = Asked { cloud: asked.cloud, action: OTHERS, ..Asked::default() },
            }
        }
        let new = || Query::new(QueryId(self.last_id.fetch_add(1, Ordering::Relaxed)), auth, &asked, answered.at);
        queries.entry(with_key(&asked, |key| key.into())).or_insert_with(new).count(&asked, answered);
    }

    pub fn counts(&self) -> HashMap<QueryId, Counts> {
        let mut counts = HashMap::new();
        for (_, client) in self.clients.iter() {
            counts.extend(client.lock().values().map(|query| (query.id, query.counts())));
        }
        counts
    }
}

impl Query {
    fn new(id: QueryId, auth: &Auth, asked: &Asked, now: Moment) -> Self {
        let callers = auth.callers();
        let filter_names = shown(&callers, asked.filter_names, MAX_BYTES);
        Self {
            id,
            cloud: asked.cloud.map(str::to_owned),
            action: shown(&callers, asked.action, MAX_BYTES),
            filter_names: filter_names.split_terminator(SEPARATOR).map(str::to_owned).collect(),
            user_agent: shown_user_agent(&callers, asked.user_agent),
            instances: asked.instances.map(|read| InstanceQuery { by_id: read.by_id, ..InstanceQuery::default() }),
            counts: Counts::default(),
            call_millionths: Arc::default(),
            last_asked: now,
            max_age: None,
        }
    }

    fn count(&mut self, asked: &Asked, answered: &Answered) {
        let is_hit = answered.source == Some(Source::Hit);
        self.counts.requests += 1;
        self.counts.cache_reads += u64::from(answered.source.is_some());
        self.counts.hits += u64::from(is_hit);
        self.counts.failed += u64::from(answered.has_failed);
        self.last_asked = answered.at;
        request_calls::count_in(&self.call_millionths);
        if answered.source.is_some() && !is_hit {
            self.max_age = answered.max_age;
            if let Some((query, read)) = self.instances.as_mut().zip(asked.instances) {
                query.note_miss(&read.filters, answered.source == Some(Source::Miss), answered.at);
            }
        }
    }

    fn counts(&self) -> Counts {
        Counts { call_millionths: self.call_millionths.get(), ..self.counts }
    }
}

impl InstanceQuery {
    fn note_miss(&mut self, filters: &FilterSet, began_load: bool, now: Moment) {
        self.has_remote_filter = !filters.split().1.is_empty();
        if self.by_id || !began_load {
            return;
        }
        if self.missed.insert(FixedState::default().hash_one(filters), now).is_some() {
            self.missed_again = Some(now);
        }
        if self.missed.len() > MAX_FILTER_SETS
            && let Some((&oldest, _)) = self.missed.iter().min_by_key(|(_, at)| **at)
        {
            self.missed.remove(&oldest);
        }
    }
}

impl Counts {
    fn since(self, earlier: Self) -> Self {
        Self {
            requests: self.requests - earlier.requests,
            cache_reads: self.cache_reads - earlier.cache_reads,
            hits: self.hits - earlier.hits,
            failed: self.failed - earlier.failed,
            call_millionths: self.call_millionths - earlier.call_millionths,
        }
    }

    fn calls(self) -> f64 {
        request_calls::calls_in(self.call_millionths)
    }

    fn hit_rate(self) -> Option<f64> {
        (self.cache_reads > 0).then(|| self.hits as f64 / self.cache_reads as f64)
    }
}
