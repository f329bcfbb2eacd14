//! Gathers every mechanism's counters, for the dashboard, the metrics and the stats alike.
//!
//! A [`Report`] holds only what lies in its reader's scope, and making one calls no cloud.

mod autoscalers;
mod by_lane;
pub mod callers_text;
mod clients;
mod cloud;
mod health;
mod history;
mod notable_requests;
mod queries;
mod replicas;
mod requests;
mod settings;
mod summary;
mod totals;
mod window;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use self::autoscalers::{AutoscalerStatus, Autoscalers, GroupState, GroupStatus};
use self::clients::Activity;
pub use self::clients::ClientLoad;
pub use self::cloud::{CloudState, CloudStatus};
pub use self::health::{Health, Severity};
pub use self::history::Period;
use self::history::{History, SAMPLE_INTERVAL, Sample, Samples};
use self::notable_requests::NotableRequests;
pub use self::notable_requests::{MAX_REQUESTS_PER_PAGE, NotableRequest, RequestFilter, RequestOutcome, SLOW};
use self::queries::Queries;
pub use self::queries::{Answered, Asked, InstanceRead, QueryFilter, QueryOrder, QueryStats, SEPARATOR};
pub use self::replicas::Replicas;
pub use self::requests::Requests;
use self::requests::{MeterId, MeteredCloud, Meters};
pub use self::settings::{Certificate, Refusal, RefusalReason, SettingsStatus};
pub use self::summary::{CloudSummary, Dataset, is_off_target};
pub use self::totals::Totals;
pub use self::window::{CACHE_RESULTS, Window, mean, quantile_bound};
use crate::auth::{Auth, Caller};
use crate::flow::fair_queue::Lane;
use crate::service::{Cloud, Fleet};
use crate::tasks::Restarted;

/// Health is judged over this long, whichever period the reader asks for.
const RECENT: Duration = Duration::from_secs(30);

pub struct Status {
    pub autoscalers: Arc<Autoscalers>,
    /// Kept by whoever loads the settings.
    pub settings: Mutex<SettingsStatus>,
    /// Kept by the election, on PostgreSQL.
    pub replicas: Mutex<Option<Replicas>>,
    pub notable_requests: NotableRequests,
    queries: Queries,
    fleet: Arc<Fleet>,
    auth: Arc<Auth>,
    meters: ArcSwap<Meters>,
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
    /// Up to a few seconds old.
    pub autoscalers: Vec<AutoscalerStatus>,
    pub restarted: Vec<Restarted>,
    /// Requests that name no cloud, since the start. Only for readers who see every cloud.
    pub unaddressed: Option<Unaddressed>,
    /// Only for readers who see every cloud.
    pub settings: Option<SettingsStatus>,
    /// Likewise, and only on PostgreSQL.
    pub replicas: Option<Replicas>,
}

pub struct Unaddressed {
    pub by_region: Requests,
    pub other: Requests,
}

impl Status {
    pub fn start(fleet: &Arc<Fleet>, auth: &Arc<Auth>) -> Arc<Self> {
        let history = Mutex::new(History::new(Sample::empty(fleet.shared.clock.moment())));
        let status = Arc::new(Self {
            autoscalers: Autoscalers::start(fleet),
            notable_requests: NotableRequests::default(),
            queries: Queries::default(),
            fleet: fleet.clone(),
            auth: auth.clone(),
            settings: Mutex::default(),
            replicas: Mutex::default(),
            meters: ArcSwap::default(),
            history,
        });
        status.follow_clouds();
        let sampler = status.clone();
        fleet.shared.tasks.supervise("history", move || sampler.clone().keep_history());
        status
    }

    /// Call it after clouds have been started or stopped. One that was restarted counts from zero again.
    pub fn follow_clouds(&self) {
        let callers = self.auth.callers();
        let reset = |cloud: &Cloud| callers.iter().for_each(|caller| caller.reset_requests_to(cloud.name()));
        let meters = self.meters.load().following(self.fleet.clouds.all().values(), reset);
        self.meters.store(Arc::new(meters));
    }

    /// Called for every request, so it must be cheap. `took` is absent for a read that asked to wait.
    pub fn record_request(&self, path: &str, status: u16, took: Option<Duration>) {
        self.meters.load().meter_of(path).record(status, took);
    }

    /// For a door whose paths name no cloud.
    pub fn record_cloud_request(&self, cloud: &str, status: u16, took: Option<Duration>) {
        self.meters.load().meter_of_cloud(cloud).record(status, took);
    }

    /// Call it in the request's own task.
    pub fn record_query(&self, client: Lane, asked: Asked, answered: &Answered) {
        self.queries.record(&self.auth, client, asked, answered);
    }

    /// The running cloud that a path names or implies.
    pub fn cloud_in(&self, path: &str) -> Option<String> {
        self.meters.load().cloud_in(path).map(|metered| metered.cloud.name().to_owned())
    }

    /// Counts cover `period`, or the time since the start.
    pub fn queries(&self, reader: &Caller, filter: &QueryFilter, period: Option<Period>) -> Vec<QueryStats> {
        let now = Arc::new(Sample::empty(self.fleet.shared.clock.moment()));
        let start = {
            let history = self.history.lock();
            period.map_or_else(|| history.origin.clone(), |period| history.last(period.length(), now).swap_remove(0))
        };
        self.queries.report(&self.fleet, &self.auth.callers(), reader, filter, (start.at, &start.queries))
    }

    /// Counts cover `period`, or the time since the start.
    pub fn report(&self, reader: &Caller, period: Option<Period>) -> Report {
        let meters = self.meters.load_full();
        let now = Arc::new(self.sample(&meters));
        let (origin, samples, recent) = {
            let history = self.history.lock();
            let samples = period.map(|period| history.last(period.length(), now.clone()));
            (history.origin.clone(), samples, history.last(RECENT, now.clone()))
        };
        let uptime = now.at - origin.at;
        let samples: Samples = samples.unwrap_or_else(|| vec![origin, now]).into();
        let recent: Samples = recent.into();

        let visible = meters.clouds.iter().map(Arc::as_ref).filter(|it| reader.may_see(it.cloud.name()));
        let visible: Vec<_> = visible.collect();
        let status_of = |metered: &&MeteredCloud| {
            let activity = self.activity(reader, &samples, &[metered]);
            let recent = Window::new(recent.clone(), vec![metered.id]);
            CloudStatus::new(&self.fleet, &self.auth, &metered.cloud, reader, activity, recent)
        };
        let clouds: Vec<_> = visible.iter().map(status_of).collect();
        let Activity { window, clients } = self.activity(reader, &samples, &visible);
        let window = window.with_requests_by_region(reader.sees_every_cloud());

        // A task of one cloud is named `cloud/task`.
        let mut restarted = self.fleet.shared.tasks.restarted();
        restarted.retain(|dead| dead.task.split_once('/').is_none_or(|(cloud, _)| reader.may_see(cloud)));
        let unaddressed = || Unaddressed { by_region: meters.by_region.read(), other: meters.other.read() };
        let unaddressed = reader.sees_every_cloud().then(unaddressed);
        let settings = self.settings.lock().seen_by(reader);
        let autoscalers = self.autoscalers.recent(reader);
        let replicas = self.replicas.lock().clone().filter(|_| reader.sees_every_cloud());
        let now = self.fleet.shared.clock.now();
        let health = Health::of(&clouds, &autoscalers, &restarted, settings.as_ref(), replicas.as_ref(), now);
        Report { uptime, health, window, clouds, clients, autoscalers, restarted, unaddressed, settings, replicas }
    }

    fn activity(&self, reader: &Caller, samples: &Samples, clouds: &[&MeteredCloud]) -> Activity {
        let (ids, names): (Vec<_>, Vec<_>) = clouds.iter().map(|metered| (metered.id, metered.cloud.name())).unzip();
        let window = Window::new(samples.clone(), ids);
        let clients = clients::busiest(&self.auth, &names, &window, reader);
        Activity { window, clients }
    }

    fn sample(&self, meters: &Meters) -> Sample {
        let callers = self.auth.callers();
        let totals = meters.clouds.iter().map(|it| (it.id, Totals::of(&it.cloud, &it.meter, &callers)));
        Sample {
            totals: totals.chain([(MeterId::BY_REGION, Totals::of_requests(&meters.by_region))]).collect(),
            rate_limited: callers.by_lane(|caller| caller.rate_limited.get()),
            ..Sample::empty(self.fleet.shared.clock.moment())
        }
    }

    async fn keep_history(self: Arc<Self>) {
        let mut last = self.history.lock().origin.at;
        loop {
            self.fleet.shared.clock.sleep_until(last + SAMPLE_INTERVAL).await;
            let sample = Sample { queries: self.queries.counts(), ..self.sample(&self.meters.load()) };
            last = sample.at;
            self.history.lock().push(sample);
        }
    }
}
