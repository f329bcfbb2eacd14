//! Gathers every mechanism's counters, for the dashboard, the metrics and the stats alike.
//!
//! A [`Report`] holds only what lies in its reader's scope, and making one calls no cloud.

mod cloud;
mod health;
mod history;
mod holdings;
mod requests;
mod totals;
mod window;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

pub use self::cloud::{CloudState, CloudStatus};
pub use self::health::{Health, Severity};
pub use self::history::Span;
use self::history::{History, SAMPLE_EVERY, Sample};
pub use self::holdings::{Holdings, Kept, is_off_target};
use self::requests::Meters;
pub use self::requests::Requests;
use self::totals::Load;
pub use self::totals::Totals;
pub use self::window::{CACHE_RESULTS, Window, bound_of, mean};
use crate::auth::{Auth, Caller};
use crate::service::Fleet;
use crate::tasks::Restarted;

/// Health speaks of the present, whatever span is being looked at.
const RECENT: Duration = Duration::from_secs(30);

pub struct Status {
    fleet: Arc<Fleet>,
    auth: Arc<Auth>,
    meters: Meters,
    history: Mutex<History>,
}

pub struct Report {
    pub uptime: Duration,
    pub health: Health,
    /// All clouds together.
    pub window: Window,
    pub clouds: Vec<CloudStatus>,
    /// The busiest first.
    pub clients: Vec<ClientLoad>,
    pub restarted: Vec<Restarted>,
    /// Requests that name no cloud, since the start. Only for readers who see every cloud.
    pub unaddressed: Option<Unaddressed>,
}

pub struct Unaddressed {
    pub by_region: Requests,
    pub other: Requests,
}

/// What one client asked of the clouds in the reader's scope.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ClientStats)]
pub struct ClientLoad {
    #[schema(example = "autoscaler")]
    pub name: String,
    pub requests: u64,
    /// Instance ids that missed the cache and went into batches, whose calls all clients share.
    pub batched_ids: u64,
    /// Cloud calls made for this client's reads alone, such as the pages of a listing.
    pub own_calls: u64,
    /// Requests refused for being past its `rate`. Null if it can reach clouds that the reader cannot.
    #[schema(required)]
    pub rate_limited: Option<u64>,
}

impl Status {
    pub fn start(fleet: &Arc<Fleet>, auth: &Arc<Auth>) -> Arc<Self> {
        let origin = Sample { at: fleet.shared.clock.instant(), readings: Vec::new(), rate_limited: Vec::new() };
        let history = Mutex::new(History::new(origin));
        let status = Arc::new(Self { fleet: fleet.clone(), auth: auth.clone(), meters: Meters::new(fleet), history });
        let sampler = status.clone();
        fleet.shared.tasks.supervise("history", move || sampler.clone().keep_history());
        status
    }

    /// Called for every request, so it must be cheap.
    pub fn record_request(&self, path: &str, status: u16, took: Duration) {
        self.meters.record(path, status, took);
    }

    /// Counts cover `span`, or the time since the start.
    pub fn report(&self, reader: &Caller, span: Option<Span>) -> Report {
        let now = Arc::new(self.sample());
        let (origin, samples, recent) = {
            let history = self.history.lock();
            let samples = span.map(|span| history.last(span.length(), now.clone()));
            (history.origin.clone(), samples, history.last(RECENT, now.clone()))
        };
        let uptime = now.at - origin.at;
        let samples: Arc<[_]> = samples.unwrap_or_else(|| vec![origin, now]).into();
        let recent: Arc<[_]> = recent.into();

        let visible = || self.fleet.clouds.values().enumerate().filter(|(_, cloud)| reader.may_see(cloud.name()));
        let clouds: Vec<_> = visible()
            .map(|(index, cloud)| {
                let [window, recent] =
                    [&samples, &recent].map(|samples| Window { samples: samples.clone(), readings: vec![index] });
                let (clients, recent_clients) = (self.clients(&window, reader), self.clients(&recent, reader));
                CloudStatus::new(&self.fleet, cloud, (window, clients), (recent, recent_clients))
            })
            .collect();
        let by_region = reader.sees_every_cloud().then_some(self.fleet.clouds.len());
        let window = Window { samples, readings: visible().map(|(index, _)| index).chain(by_region).collect() };

        let mut restarted = self.fleet.shared.tasks.restarted();
        restarted.retain(|dead| dead.task.split_once('/').is_none_or(|(cloud, _)| reader.may_see(cloud)));
        let unaddressed = reader
            .sees_every_cloud()
            .then(|| Unaddressed { by_region: self.meters.by_region.read(), other: self.meters.other.read() });
        let orphans = if reader.sees_every_cloud() { &self.fleet.orphans[..] } else { &[] };
        let health = Health::of(&clouds, &restarted, orphans);
        let clients = self.clients(&window, reader);
        Report { uptime, health, window, clouds, clients, restarted, unaddressed }
    }

    /// Leaves out the clients that can reach none of the window's clouds.
    fn clients(&self, window: &Window, reader: &Caller) -> Vec<ClientLoad> {
        let names = || window.readings.iter().filter_map(|index| self.meters.clouds.get(*index));
        let callers = self.auth.callers().enumerate();
        let mut clients: Vec<_> = callers
            .filter(|(_, caller)| names().any(|(cloud, _)| caller.may_see(cloud)))
            .map(|(index, caller)| {
                let rise = |part: fn(&Load) -> u64| window.rise(|reading| reading.clients.get(index).map_or(0, part));
                ClientLoad {
                    name: caller.name.clone(),
                    requests: rise(|load| load.requests),
                    batched_ids: rise(|load| load.batched_ids),
                    own_calls: rise(|load| load.own_calls),
                    rate_limited: reader.covers(caller).then(|| window.rate_limited(index)),
                }
            })
            .collect();
        clients.sort_by_key(|client| Reverse(client.requests + client.rate_limited.unwrap_or(0)));
        clients
    }

    fn sample(&self) -> Sample {
        let clouds = self.fleet.clouds.values().zip(&self.meters.clouds);
        let readings = clouds.map(|(cloud, (_, meter))| Totals::of(cloud, meter, &self.auth));
        Sample {
            readings: readings.chain([Totals::of_requests(&self.meters.by_region)]).collect(),
            rate_limited: self.auth.callers().map(|caller| caller.rate_limited.get()).collect(),
            at: self.fleet.shared.clock.instant(),
        }
    }

    async fn keep_history(self: Arc<Self>) {
        let mut last = self.history.lock().origin.at;
        loop {
            self.fleet.shared.clock.sleep_until(last + SAMPLE_EVERY).await;
            let sample = self.sample();
            last = sample.at;
            self.history.lock().push(sample);
        }
    }
}
