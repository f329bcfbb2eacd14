//! The clouds that are running, and how they follow the settings.
//!
//! A cloud whose settings change is restarted: requests that use it end, new ones wait, its writes
//! end and its state is saved, and then its successor loads that state. So one name never has two
//! writers.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use futures::future::join_all;

use super::cloud::MAX_USERS;
use super::freezes::Freezes;
use super::node_groups::autoscaler::Autoscaler;
use super::operations::Operations;
use super::{Cloud, Shared, stored_clouds};
use crate::cloud::{Connection, group_provider};
use crate::config::{AutoscalerSettings, CloudSettings, Environment};
use crate::error::{Code, Error};

/// For a cloud's work to end, on top of twice its `timeout`, which bounds a write.
const STOP_MARGIN: Duration = Duration::from_secs(15);

pub struct Clouds {
    shared: Shared,
    operations: Arc<Operations>,
    freezes: Arc<Freezes>,
    running: ArcSwap<BTreeMap<String, Arc<Cloud>>>,
}

/// Keeps a cloud from being restarted. Whatever calls the cloud or changes its state needs one.
///
/// A task that holds one must never wait for another, since a restart may be queued between the two.
pub struct CloudInUse(Arc<Cloud>);

/// Clouds that have been found fit to run. Making it has changed nothing.
pub struct CloudPlan(BTreeMap<String, Planned>);

struct Planned {
    connection: Connection,
    /// Otherwise it belongs to the cloud that was running on these settings.
    is_new: bool,
}

impl Clouds {
    pub(super) fn new(shared: &Shared, operations: &Arc<Operations>, freezes: &Arc<Freezes>) -> Self {
        let running = ArcSwap::default();
        Self { shared: shared.clone(), operations: operations.clone(), freezes: freezes.clone(), running }
    }

    /// By name, for looking at what they hold.
    pub fn all(&self) -> Arc<BTreeMap<String, Arc<Cloud>>> {
        self.running.load_full()
    }

    /// Waits while the cloud is being restarted. `None` if there is no such cloud.
    pub async fn hold(&self, name: &str) -> Result<Option<CloudInUse>, Error> {
        loop {
            let Some(cloud) = self.running.load().get(name).cloned() else { return Ok(None) };
            if cloud.users.acquire().await.map(|permit| permit.forget()).is_err() {
                continue;
            }
            let cloud = CloudInUse(cloud);
            // Its background work has ended, so it could only give old answers.
            if cloud.is_down.load(Ordering::Relaxed) {
                return Err(Error::new(Code::CloudUnavailable, not_restarted(name)));
            }
            return Ok(Some(cloud));
        }
    }

    /// The error names the cause and the fix. No cloud is called.
    pub async fn plan(
        &self,
        settings: &BTreeMap<String, CloudSettings>,
        environment: &Environment,
    ) -> anyhow::Result<CloudPlan> {
        let running = self.all();
        let mut wanted = BTreeMap::new();
        for (name, settings) in settings {
            let kept = running.get(name).filter(|cloud| runs_on(cloud, settings));
            let connection = match kept {
                Some(kept) => kept.connection.clone(),
                None => self.connect(settings, environment).await.with_context(|| named(name))?,
            };
            wanted.insert(name.clone(), Planned { connection, is_new: kept.is_none() });
        }
        Ok(CloudPlan(wanted))
    }

    /// Fails if a cloud of the plan cannot be served from the database. Only one that takes the place
    /// of another is called: of one that is running, or on a standby, of one in the `earlier` settings.
    ///
    /// Returns the names that are not in the plan, under which the database holds irreplaceable state.
    pub async fn compare_with_database(
        &self,
        CloudPlan(wanted): &CloudPlan,
        earlier: &BTreeMap<String, CloudSettings>,
    ) -> anyhow::Result<Vec<String>> {
        let running = self.all();
        // Credentials of the wrong account must not take the place of those that work.
        let identify = async |Planned { connection, is_new }: &Planned| {
            let name = connection.settings.name.clone();
            let has_changed = earlier.get(&name).is_some_and(|earlier| *earlier != *connection.settings);
            let is_replaced = *is_new && (has_changed || running.contains_key(&name));
            let account = if is_replaced { stored_clouds::account_of(connection).await } else { None };
            (name, stored_clouds::identity_of(connection, account))
        };
        let identities = join_all(wanted.values().map(identify).collect::<Vec<_>>()).await;
        stored_clouds::compare(&self.shared, &identities.into_iter().collect()).await
    }

    async fn connect(&self, settings: &CloudSettings, environment: &Environment) -> anyhow::Result<Connection> {
        // Boxed, since the SDK's futures nest almost as deep as the compiler allows.
        let connection =
            Box::pin(Connection::open(settings.clone().into(), environment.clone(), self.shared.clock.clone())).await?;
        // All that could keep the cloud from starting is tried now, while its predecessor still runs.
        let provider = group_provider(&connection)?;
        for group in &settings.node_groups {
            provider.check_group_id(&group.id).map_err(Error::invalid).context("in `node_groups`")?;
        }
        Ok(connection)
    }

    /// Goes cloud by cloud. One that fails must not leave the others on their old settings, which may allow writes.
    ///
    /// Plans must be applied one after another, but need not have been made so.
    pub async fn apply(&self, plan: CloudPlan, autoscalers: &[AutoscalerSettings]) -> anyhow::Result<()> {
        let mut outcomes = Vec::new();
        for (name, cloud) in self.all().iter() {
            serve_autoscalers(cloud, autoscalers, &[]);
            if !plan.0.contains_key(name) {
                outcomes.push(self.replace(name, None, autoscalers).await.with_context(|| named(name)));
            }
        }
        for (name, planned) in plan.0 {
            outcomes.push(self.apply_to(&name, planned, autoscalers).await.with_context(|| named(&name)));
        }
        let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        Ok(())
    }

    /// Returns when their writes have ended and their state is saved. No request may be waiting for one.
    pub async fn stop_all(&self) {
        let stop = async |cloud: &Arc<Cloud>| {
            let _alone = cloud.users.acquire_many(MAX_USERS).await;
            cloud.shared.tasks.shutdown(Duration::MAX).await;
            cloud.users.close();
        };
        let stopping = self.running.swap(Arc::default());
        join_all(stopping.values().map(stop).collect::<Vec<_>>()).await;
    }

    async fn apply_to(&self, name: &str, planned: Planned, autoscalers: &[AutoscalerSettings]) -> anyhow::Result<()> {
        let Planned { mut connection, is_new } = planned;
        if self.all().get(name).is_some_and(|cloud| runs_on(cloud, &connection.settings)) {
            return Ok(());
        }
        // An earlier plan has replaced the cloud that this one meant to keep.
        if !is_new {
            connection = self.connect(&connection.settings, &connection.environment).await?;
        }
        self.replace(name, Some(connection), autoscalers).await
    }

    async fn replace(
        &self,
        name: &str,
        connection: Option<Connection>,
        autoscalers: &[AutoscalerSettings],
    ) -> anyhow::Result<()> {
        let Some(old) = self.all().get(name).cloned() else {
            return self.start(name, connection, autoscalers, &[]).await;
        };
        tracing::info!(cloud = name, "stopping a cloud whose settings have changed");
        // The semaphore is fair, so later requests wait behind this.
        let _alone = old.users.acquire_many(MAX_USERS).await?;
        let replaced = async {
            let has_stopped = old.shared.tasks.shutdown(old.settings().timeout * 2 + STOP_MARGIN).await;
            ensure!(has_stopped, "its writes have not ended yet");
            self.start(name, connection, autoscalers, &old.node_groups.autoscalers()).await
        };
        let result = replaced.await;
        match &result {
            Ok(()) => old.users.close(),
            Err(_) => {
                old.is_down.store(true, Ordering::Relaxed);
                old.connection.upstream.gate.close(not_restarted(name));
            }
        }
        result
    }

    /// Without a connection, the name is dropped.
    async fn start(
        &self,
        name: &str,
        connection: Option<Connection>,
        autoscalers: &[AutoscalerSettings],
        predecessors: &[Arc<Autoscaler>],
    ) -> anyhow::Result<()> {
        let mut running = BTreeMap::clone(&self.all());
        running.remove(name);
        if let Some(connection) = connection {
            let shared = self.shared.child();
            let started = Cloud::start(&shared, &self.operations, &self.freezes, connection).await;
            if started.is_err() {
                shared.tasks.shutdown(STOP_MARGIN).await;
            }
            let cloud = started?;
            serve_autoscalers(&cloud, autoscalers, predecessors);
            running.insert(name.to_owned(), Arc::new(cloud));
        }
        self.running.store(Arc::new(running));
        Ok(())
    }
}

fn runs_on(cloud: &Cloud, settings: &CloudSettings) -> bool {
    cloud.settings() == settings && !cloud.is_down.load(Ordering::Relaxed)
}

fn serve_autoscalers(cloud: &Cloud, all: &[AutoscalerSettings], predecessors: &[Arc<Autoscaler>]) {
    let own = all.iter().filter(|autoscaler| autoscaler.cloud == cloud.name());
    cloud.node_groups.serve_autoscalers(own, predecessors);
}

fn not_restarted(cloud: &str) -> String {
    format!("{cloud} could not be restarted; the log says why")
}

fn named(cloud: &str) -> String {
    format!("cloud `{cloud}`")
}

impl Deref for CloudInUse {
    type Target = Arc<Cloud>;

    fn deref(&self) -> &Arc<Cloud> {
        &self.0
    }
}

impl Drop for CloudInUse {
    fn drop(&mut self) {
        self.0.users.add_permits(1);
    }
}
