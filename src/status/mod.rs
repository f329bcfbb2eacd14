//! Gathers every mechanism's counters, for the dashboard, the metrics and the stats alike.
//!
//! A [`Report`] holds only what lies in its reader's scope, and making one calls no cloud.

mod autoscalers;
mod clients;
mod cloud;
mod health;
mod history;
mod requests;
mod summary;
mod totals;
mod window;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use self::autoscalers::{AutoscalerStatus, Autoscalers, GroupState, GroupStatus};
use self::clients::Activity;
pub use self::clients::ClientLoad;
pub use self::cloud::{CloudState, CloudStatus};
pub use self::health::{Health, Severity};
pub use self::history::Period;
use self::history::{History, SAMPLE_INTERVAL, Sample, Samples};
use self::requests::Meters;
pub use self::requests::Requests;
pub use self::summary::{CloudSummary, Dataset, is_off_target};
pub use self::totals::Totals;
pub use self::window::{CACHE_RESULTS, Window, mean, quantile_bound};
use crate::auth::{Auth, Caller};
use crate::service::Fleet;
use crate::tasks::Restarted;

/// Health is judged over this long, whichever period the reader asks for.
const RECENT: Duration = Duration::from_secs(30);

pub struct Status {
    pub autoscalers: Arc<Autoscalers>,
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
    /// Up to a few seconds old.
    pub autoscalers: Vec<AutoscalerStatus>,
    pub restarted: Vec<Restarted>,
    /// Requests that name no cloud, since the start. Only for readers who see every cloud.
    pub unaddressed: Option<Unaddressed>,
}

pub struct Unaddressed {
    pub by_region: Requests,
    pub other: Requests,
}

impl Status {
    pub fn start(fleet: &Arc<Fleet>, auth: &Arc<Auth>) -> Arc<Self> {
        let origin = Sample { at: fleet.shared.clock.moment(), totals: Vec::new(), rate_limited: Vec::new() };
        let history = Mutex::new(History::new(origin));
        let status = Arc::new(Self {
            autoscalers: Autoscalers::start(fleet),
            fleet: fleet.clone(),
            auth: auth.clone(),
            meters: Meters::new(fleet),
            history,
        });
        let sampler = status.clone();
        fleet.shared.tasks.supervise("history", move || sampler.clone().keep_history());
        status
    }

    /// Called for every request, so it must be cheap.
    pub fn record_request(&self, path: &str, status: u16, took: Duration) {
        self.meters.meter_of(path).record(status, took);
    }

    /// For a door whose paths name no cloud.
    pub fn record_cloud_request(&self, cloud: &str, status: u16, took: Duration) {
        self.meters.meter_of_cloud(cloud).record(status, took);
    }

    /// Counts cover `period`, or the time since the start.
    pub fn report(&self, reader: &Caller, period: Option<Period>) -> Report {
        let now = Arc::new(self.sample());
        let (origin, samples, recent) = {
            let history = self.history.lock();
            let samples = period.map(|period| history.last(period.length(), now.clone()));
            (history.origin.clone(), samples, history.last(RECENT, now.clone()))
        };
        let uptime = now.at - origin.at;
        let samples: Samples = samples.unwrap_or_else(|| vec![origin, now]).into();
        let recent: Samples = recent.into();

        let clouds = self.visible_clouds(reader, &samples, &recent);
        let Activity { window, clients } = self.activity(reader, &samples, |cloud| reader.may_see(cloud));
        let window = window.with_requests_by_region(reader.sees_every_cloud());

        // A task of one cloud is named `cloud/task`.
        let mut restarted = self.fleet.shared.tasks.restarted();
        restarted.retain(|dead| dead.task.split_once('/').is_none_or(|(cloud, _)| reader.may_see(cloud)));
        let mut unaddressed = None;
        let mut orphans: &[String] = &[];
        if reader.sees_every_cloud() {
            unaddressed =
                Some(Unaddressed { by_region: self.meters.by_region.read(), other: self.meters.other.read() });
            orphans = &self.fleet.orphans;
        }
        let autoscalers = self.autoscalers.recent(reader);
        let health = Health::of(&clouds, &autoscalers, &restarted, orphans);
        Report { uptime, health, window, clouds, clients, autoscalers, restarted, unaddressed }
    }

    fn visible_clouds(&self, reader: &Caller, samples: &Samples, recent: &Samples) -> Vec<CloudStatus> {
        let visible = self.fleet.clouds.values().filter(|cloud| reader.may_see(cloud.name()));
        let status = visible.map(|cloud| {
            let activity = |samples| self.activity(reader, samples, |name| name == cloud.name());
            CloudStatus::new(&self.fleet, cloud, reader, activity(samples), activity(recent))
        });
        status.collect()
    }

    fn activity(&self, reader: &Caller, samples: &Samples, includes_cloud: impl Fn(&str) -> bool) -> Activity {
        let clouds = self.fleet.clouds.keys().map(String::as_str).enumerate();
        let (indexes, names): (Vec<_>, Vec<_>) = clouds.filter(|(_, name)| includes_cloud(name)).unzip();
        let window = Window::new(samples.clone(), indexes);
        let clients = clients::busiest(&self.auth, &names, &window, reader);
        Activity { window, clients }
    }

    fn sample(&self) -> Sample {
        let clouds = self.fleet.clouds.values().zip(&self.meters.clouds);
        let totals = clouds.map(|(cloud, (_, meter))| Totals::of(cloud, meter, &self.auth));
        Sample {
            totals: totals.chain([Totals::of_requests(&self.meters.by_region)]).collect(),
            rate_limited: self.auth.callers().map(|caller| caller.rate_limited.get()).collect(),
            at: self.fleet.shared.clock.moment(),
        }
    }

    async fn keep_history(self: Arc<Self>) {
        let mut last = self.history.lock().origin.at;
        loop {
            self.fleet.shared.clock.sleep_until(last + SAMPLE_INTERVAL).await;
            let sample = self.sample();
            last = sample.at;
            self.history.lock().push(sample);
        }
    }
}
