//! Decides when the settings are read again, and reports how that went.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::ensure;
use parking_lot::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};

use super::running::{Refuse, Running};
use super::stamps::Stamps;
use crate::api::AppState;
use crate::clock::Moment;
use crate::config::{Environment, Settings, Source};
use crate::model::audit::{StateChange, Topic};
use crate::service::audit;
use crate::status::{Refusal, RefusalReason};

/// A change is applied once two looks in a row agree, so that a file is not read while it is being written.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A cause can pass with no change to a file, as when a port comes free.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

pub struct Reloader {
    source: Source,
    environment: Environment,
    state: AppState,
    /// Weak, so that the listeners and threads end with the gateway. Its lock keeps reloads apart.
    running: Weak<tokio::sync::Mutex<Running>>,
    last: Mutex<LastRead>,
}

#[derive(Clone)]
struct LastRead {
    /// Counts the reloads. One may end after a later one, and must not report over it.
    number: u64,
    stamps: Stamps,
    retry_at: Option<Moment>,
}

/// Blocks. The stamps are of every file that has been read, or is about to be. Each must pass `check` first.
pub fn read(
    source: &Source,
    environment: &Environment,
    check: fn(&Path) -> anyhow::Result<()>,
) -> (anyhow::Result<Settings>, Stamps) {
    let mut stamps = Stamps::default();
    let mut admit = |files: Vec<PathBuf>| {
        stamps.add(files.clone());
        files.iter().try_for_each(|file| check(file))
    };
    let settings = admit(Vec::from_iter(source.file.clone())).and_then(|()| source.load());
    let settings = settings.and_then(|settings| admit(settings.files(environment)).map(|()| settings));
    (settings, stamps)
}

/// A second read of a pipe finds it empty, or waits for ever.
fn require_rereadable(path: &Path) -> anyhow::Result<()> {
    let is_special = path.metadata().is_ok_and(|file| !file.is_file());
    ensure!(!is_special, "{} is not a regular file, so only a restart can read it again", path.display());
    Ok(())
}

impl Reloader {
    pub fn start(
        source: Source,
        environment: Environment,
        stamps: Stamps,
        running: &Arc<tokio::sync::Mutex<Running>>,
        state: &AppState,
    ) -> Arc<Self> {
        let last = Mutex::new(LastRead { number: 0, stamps, retry_at: None });
        let this = Arc::new(Self { source, environment, state: state.clone(), running: Arc::downgrade(running), last });
        let watcher = this.clone();
        state.fleet.shared.tasks.supervise("settings", move || watcher.clone().watch());
        this
    }

    /// In a task, since a cloud must not be left half restarted.
    pub fn begin(self: &Arc<Self>, is_retry: bool) -> JoinHandle<()> {
        self.state.fleet.shared.tasks.spawn(self.clone().run(is_retry))
    }

    async fn watch(self: Arc<Self>) {
        let clock = &self.state.fleet.shared.clock;
        let mut previous = Stamps::default();
        loop {
            clock.sleep(LOOK_INTERVAL).await;
            let LastRead { number, stamps, retry_at } = self.last.lock().clone();
            let known = stamps.clone();
            let Ok(current) = spawn_blocking(move || known.retaken()).await else { continue };
            let has_changed = current != stamps && current == previous;
            let is_retry = current == stamps && retry_at.is_some_and(|at| at <= clock.moment());
            let mut last = self.last.lock();
            if (has_changed || is_retry) && last.number == number {
                *last = LastRead { number, stamps: current.clone(), retry_at: None };
                self.begin(is_retry);
            }
            previous = current;
        }
    }

    async fn run(self: Arc<Self>, is_retry: bool) {
        let Some(running) = self.running.upgrade() else { return };
        let mut running = running.lock().await;
        let this = self.clone();
        let reading = spawn_blocking(move || read(&this.source, &this.environment, require_rereadable));
        let Ok((settings, stamps)) = reading.await else { return };
        let number = {
            let mut last = self.last.lock();
            *last = LastRead { number: last.number + 1, stamps, retry_at: None };
            last.number
        };
        let before = running.digests.clone();
        let applied = async { running.apply(settings.refuse(RefusalReason::File)?).await }.await;
        let changed = running.digests.iter().filter(|(part, digest)| before.get(*part) != Some(digest));
        let changed = Vec::from_iter(changed.map(|(part, _)| part.clone()));
        drop(running);
        let has_begun = applied.is_ok();
        let refusal = async { applied?.await }.await.err();
        let is_whole = refusal.is_none();
        self.report(number, refusal, is_retry);
        // A retry that gets no further than the attempt before it changes nothing.
        if is_whole || (has_begun && !(is_retry && changed.is_empty())) {
            self.record(&changed, is_whole).await;
        }
    }

    /// Only the active replica can.
    async fn record(&self, changed: &[String], is_whole: bool) {
        let shared = &self.state.fleet.shared;
        if !shared.store.is_writer() {
            return;
        }
        let extent = if is_whole { "" } else { " in part" };
        let effect = if changed.is_empty() { String::new() } else { format!(", which changes {}", changed.join(", ")) };
        let change = StateChange {
            at: shared.clock.now(),
            client: None,
            cloud: None,
            topic: Topic::Settings,
            action: "reload",
            subject: None,
            instance: None,
            summary: format!("reload the settings{extent}{effect}"),
        };
        audit::record(shared, change).await;
    }

    fn report(&self, number: u64, refusal: Option<Refusal>, is_retry: bool) {
        let mut last = self.last.lock();
        let mut status = self.state.status.settings.lock();
        match &refusal {
            None if status.needing_restart.is_empty() => tracing::info!("the settings were reloaded"),
            None => {
                let keys = status.needing_restart.join(", ");
                tracing::warn!(keys, "the settings were reloaded, but these keys need a restart");
            }
            Some(_) if is_retry && refusal == status.refusal => {}
            Some(Refusal { reason, cause }) => {
                tracing::error!(reason = <&str>::from(reason), cause = ?cause, "the new settings were refused");
            }
        }
        if last.number == number {
            last.retry_at = refusal.as_ref().map(|_| self.state.fleet.shared.clock.moment() + RETRY_INTERVAL);
            status.refusal = refusal;
        }
    }
}
