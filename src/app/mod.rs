//! Puts a gateway together, and takes it apart without losing a write.

mod doors;
mod duty;
mod reload;
mod replica;
mod running;
mod stamps;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::reload::Reloader;
use self::replica::Replica;
use self::running::{Listening, Running};
use crate::api::AppState;
use crate::clock::Clock;
use crate::config::{Environment, Settings, Source};
use crate::server::Workers;
use crate::service::Shared;

/// At shutdown, for requests and then for writes to finish. Both fit in Kubernetes' default of 30 seconds.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// After a handover, for the requests that waited for the next active replica, and for links to close.
const HELD_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// A running gateway.
pub struct Gateway {
    address: SocketAddr,
    state: AppState,
    connections: TaskTracker,
    listening: DropGuard,
    running: Arc<tokio::sync::Mutex<Running>>,
    reloader: Option<Arc<Reloader>>,
    replica: Option<Arc<Replica>>,
    _workers: Arc<Workers>,
}

impl Gateway {
    /// Its settings never change. The error names the cause and the fix.
    pub async fn start(settings: Settings, environment: Environment, clock: Clock) -> anyhow::Result<Self> {
        let stop = CancellationToken::new();
        let connections = TaskTracker::new();
        let workers = Arc::new(Workers::start()?);
        let listening = stop.clone().drop_guard();
        let shared = Listening { stop, connections: connections.clone(), workers: workers.clone() };
        let running = Box::pin(Running::start(settings, environment, clock, shared)).await?;
        Ok(Self {
            address: running.address,
            state: running.state.clone(),
            replica: running.replica.clone(),
            connections,
            listening,
            running: Arc::new(running.into()),
            reloader: None,
            _workers: workers,
        })
    }

    /// It follows `source`, and the files that the settings name, as they change.
    pub async fn start_from(source: Source, environment: Environment, clock: Clock) -> anyhow::Result<Self> {
        let (settings, stamps) = reload::read(&source, &environment, |_| Ok(()));
        let gateway = Self::start(settings?, environment.clone(), clock).await?;
        let reloader = Reloader::start(source, environment, stamps, &gateway.running, &gateway.state);
        Ok(Self { reloader: Some(reloader), ..gateway })
    }

    /// Begins to read the settings again. That runs to its end whether or not it is awaited.
    pub fn reload(&self) -> Option<JoinHandle<()>> {
        self.reloader.as_ref().map(|reloader| reloader.begin(false))
    }

    /// The base URL, without a trailing slash.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.state.tls { "https" } else { "http" }, self.address)
    }

    /// Where the autoscaler with this name calls.
    pub async fn autoscaler_address(&self, name: &str) -> Option<SocketAddr> {
        self.running.lock().await.ports.address_of(name)
    }

    /// How many reads are waiting for a change.
    pub fn waiting_reads(&self) -> usize {
        self.state.waiters.count()
    }

    pub async fn shutdown(self) {
        self.state.waiters.dismiss();
        drop(self.listening);
        self.connections.close();
        let mut deadline = Instant::now() + REQUEST_TIMEOUT;
        if let Some(replica) = &self.replica {
            replica.hand_over().await;
            deadline = deadline.max(Instant::now() + HELD_REQUEST_TIMEOUT);
        }
        let close_port = OptionFuture::from(self.replica.as_ref().map(|replica| replica.close_port(deadline)));
        let _ = tokio::join!(timeout_at(deadline, self.connections.wait()), close_port);

        let shared = &self.state.fleet.shared;
        finish_writes(shared).await;
        if let Some(replica) = &self.replica {
            replica.leave_roster().await;
        }
        shared.store.close().await;
    }
}

async fn finish_writes(shared: &Shared) {
    if !shared.tasks.shutdown(WRITE_TIMEOUT).await {
        tracing::warn!("some writes were still running; they are recorded, and the next start settles them");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::{GroupSpec, Provider, Sim, SimOptions};

    fn settings(sim: &Sim, folder: &tempfile::TempDir, lines: &str) -> Settings {
        let top = format!("listen = '127.0.0.1:0'\ndatabase = {:?}", folder.path().join("test.db"));
        let cloud = format!("[clouds.aws]\nprovider = 'aws'\nregion = 'us-east-1'\nendpoint = '{}'", sim.endpoint());
        Settings::parse(&format!("{top}\n{cloud}\n{lines}"), "test").unwrap()
    }

    fn keys() -> Environment {
        Environment::isolated([("AWS_ACCESS_KEY_ID", "fake"), ("AWS_SECRET_ACCESS_KEY", "fake")])
    }

    #[tokio::test]
    async fn nothing_of_a_cloud_is_left_after_it_has_been_replaced() {
        let sim = Sim::start(SimOptions::default()).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let clock = Clock::default();
        let queue = sim.sqs().create("events");
        let group = sim.groups().create(Provider::Aws, GroupSpec::sized(1));
        let everything = format!(
            "inventory = '1h'\nproxy = {{}}\nevents_queue = '{queue}'\nnode_groups = [{{ id = '{group}' }}]\n\
             [autoscalers.blue]\ncloud = 'aws'\nlisten = '127.0.0.1:0'"
        );
        let gateway = Gateway::start(settings(&sim, &folder, &everything), keys(), clock.clone()).await.unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        for path in ["instances".to_owned(), "reservations".to_owned(), format!("node-groups/{group}/template")] {
            let reply = client.get(format!("{}/v1/clouds/aws/{path}", gateway.url())).send().await.unwrap();
            assert_eq!(reply.status(), 200);
        }
        // Every part that can call the cloud holds its settings.
        let old = Arc::downgrade(&gateway.state.fleet.clouds.all()["aws"].connection.settings);

        let restart = gateway.running.lock().await.apply(settings(&sim, &folder, "")).await;
        assert_eq!(restart.unwrap().await, Ok(()));
        let freed = async {
            while old.strong_count() > 0 {
                clock.advance(Duration::from_secs(1));
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        assert!(tokio::time::timeout(Duration::from_secs(60), freed).await.is_ok(), "{} are left", old.strong_count());
    }

    #[tokio::test]
    async fn a_background_task_that_died_shows_in_health_for_five_minutes() {
        let sim = Sim::start(SimOptions::default()).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let clock = Clock::default();
        let gateway = Gateway::start(settings(&sim, &folder, ""), keys(), clock.clone()).await.unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let health = async || {
            let reply = client.get(format!("{}/healthz", gateway.url())).send().await.unwrap();
            reply.json::<serde_json::Value>().await.unwrap()["status"].clone()
        };
        assert_eq!(health().await, "ok");

        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let has_died = Arc::new(std::sync::atomic::AtomicBool::new(false));
        gateway.state.fleet.shared.tasks.supervise("fragile", move || {
            let started = started.clone();
            let is_restart = has_died.swap(true, std::sync::atomic::Ordering::SeqCst);
            async move {
                assert!(is_restart, "a bug");
                started.send(()).unwrap();
                std::future::pending().await
            }
        });
        starts.recv().await.unwrap();
        assert_eq!(health().await, "degraded");
        clock.advance(Duration::from_secs(300));
        assert_eq!(health().await, "ok");
    }
}
