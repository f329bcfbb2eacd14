//! The parts of a gateway that are made from its settings, at the start and again at each reload.
//!
//! A reload first reads and checks everything, and changes nothing unless all of it can be used.

mod start;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::bail;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

pub use self::start::Listening;
use super::duty::{Duty, Wanted};
use super::replica::{Replica, profile};
use crate::api::AppState;
use crate::auth::Callers;
use crate::config::{CloudSettings, Database, Environment, Provider, ReplicaSettings, Settings};
use crate::server::tls::Tls;
use crate::server::{self, AutoscalerPorts, Server, Serving, StackOptions, Workers};
use crate::service::CloudPlan;
use crate::status::{Refusal, RefusalReason};
use crate::store::StoreError;

pub struct Running {
    pub address: SocketAddr,
    pub state: AppState,
    /// Present on PostgreSQL.
    pub replica: Option<Arc<Replica>>,
    pub ports: AutoscalerPorts,
    /// Of each part of the settings in force.
    pub digests: BTreeMap<String, String>,
    environment: Environment,
    fixed: Fixed,
    /// As the settings in force have them.
    clouds: BTreeMap<String, CloudSettings>,
    duty: Arc<Duty>,
    server: Arc<Server>,
    serving: Arc<Serving>,
    workers: Arc<Workers>,
    /// Closes when the latest reload has finished with the clouds.
    clouds_applied: Option<oneshot::Receiver<()>>,
}

/// The settings that only a restart can change.
struct Fixed {
    listen: SocketAddr,
    /// Its user and password can change.
    database: Database,
    replica: ReplicaSettings,
    max_connections: u32,
    has_tls: bool,
}

impl Running {
    /// Applies all but the clouds, and returns the work of applying those. That can take long, so it
    /// needs no lock, and no later revocation waits for it.
    pub async fn apply(
        &mut self,
        mut settings: Settings,
    ) -> Result<impl Future<Output = Result<(), Refusal>> + use<>, Refusal> {
        let database = settings.find_database(&self.environment).refuse(RefusalReason::Database)?;
        let needing_restart = self.fixed.differences(&Fixed::of(&settings, database.clone()));
        // First, since the checks of the rest need the database. A token can be revoked though it fails.
        let signed_in = self.sign_in_with(database).await;
        // Who may call depends on the address that is really open.
        settings.listen = self.fixed.listen;
        let settings = Arc::new(settings);
        let now = self.state.fleet.shared.clock.now();

        let callers = self.read_callers(&settings).await?;
        let stack = self.server.stack.prepare(stack_options(&settings, &callers)).refuse(RefusalReason::File)?;
        let tls = self.read_tls(&settings).refuse(RefusalReason::Tls)?;
        let port_plan = self.ports.plan(settings.autoscalers.values(), now).refuse(RefusalReason::Autoscalers)?;
        refuse_calling_itself(&settings, &self.environment, self.address).refuse(RefusalReason::Clouds)?;
        let (cloud_plan, orphans) = self.plan_clouds(&settings).await.refuse(RefusalReason::Clouds)?;

        if let Some(replica) = &self.replica {
            replica.follow_settings(&settings, &callers);
        }
        self.digests = profile::digests(&settings, &callers);
        self.state.auth.replace(callers);
        self.server.stack.reconfigure(stack);
        self.serving.log_all_requests.store(settings.log_all_requests, Ordering::Relaxed);
        if let Some((current, new)) = self.server.tls.as_ref().zip(tls) {
            current.store(Arc::new(new));
        }
        // For its effect on the limit on open files.
        server::connection_limit(self.fixed.max_connections, port_plan.max_connections());
        let wanted = Wanted { clouds: settings.clouds.clone(), autoscalers: port_plan.bound_settings() };
        self.clouds.clone_from(&settings.clouds);
        self.ports.apply(port_plan, &self.serving, &self.workers);
        self.report(needing_restart, orphans);

        let (done, applied) = oneshot::channel();
        let earlier = self.clouds_applied.replace(applied);
        let duty = self.duty.clone();
        let auth = self.state.auth.clone();
        Ok(async move {
            let _done = done;
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let (applied, ()) = tokio::join!(duty.reload(cloud_plan, wanted), auth.sessions.save());
            applied.refuse(RefusalReason::Clouds).and(signed_in)
        })
    }

    async fn sign_in_with(&mut self, database: Database) -> Result<(), Refusal> {
        if database != self.fixed.database && database.is_same_place(&self.fixed.database) {
            self.state.fleet.shared.store.sign_in_with(&database).await.refuse(RefusalReason::Database)?;
            self.fixed.database = database;
        }
        Ok(())
    }

    /// Also returns the orphans of the database, if it can be read. A token can be revoked without it.
    async fn plan_clouds(&self, settings: &Settings) -> anyhow::Result<(CloudPlan, Option<Vec<String>>)> {
        let clouds = &self.state.fleet.clouds;
        let plan = clouds.plan(&settings.clouds, &self.environment).await?;
        match clouds.compare_with_database(&plan, &self.clouds).await {
            Err(cause) if cause.is::<StoreError>() && settings.clouds == self.clouds => Ok((plan, None)),
            compared => Ok((plan, Some(compared?))),
        }
    }

    async fn read_callers(&self, settings: &Arc<Settings>) -> Result<Callers, Refusal> {
        let current = self.state.auth.callers();
        let open_role = current.anonymous().map(|caller| caller.role);
        if settings.clients.is_empty() && open_role.is_none() {
            let cause = "they have no [clients], and so would open the gateway to everyone; that takes a restart";
            return Err(Refusal { reason: RefusalReason::OpenAccess, cause: cause.to_owned() });
        }
        let (settings, environment) = (settings.clone(), self.environment.clone());
        let clock = self.state.fleet.shared.clock.clone();
        let read = spawn_blocking(move || Callers::new(&settings, &environment, &clock, Some(&current))).await;
        let callers = read.unwrap_or_else(|panic| Err(panic.into())).refuse(RefusalReason::Clients)?;
        if let Some(everyone) = callers.anonymous().filter(|caller| Some(caller.role) > open_role) {
            let cause = format!("they would give everyone the {} role; that takes a restart", everyone.role.as_str());
            return Err(Refusal { reason: RefusalReason::OpenAccess, cause });
        }
        Ok(callers)
    }

    /// Files that only a restart will use are checked too.
    fn read_tls(&self, settings: &Settings) -> anyhow::Result<Option<Tls>> {
        let tls = settings.tls.as_ref().map(Tls::read).transpose()?;
        if let Some((new, current)) = tls.as_ref().zip(self.server.tls.as_ref()) {
            new.require_no_worse_than(&current.load(), self.state.fleet.shared.clock.now())?;
        }
        Ok(tls)
    }

    fn report(&self, needing_restart: Vec<&'static str>, orphans: Option<Vec<String>>) {
        let own = self.server.tls.as_ref().and_then(|tls| tls.load().status(self.address));
        let mut status = self.state.status.settings.lock();
        status.loaded_at = self.state.fleet.shared.clock.now();
        status.certificates = own.into_iter().chain(self.ports.certificates()).collect();
        status.needing_restart = needing_restart;
        if let Some(orphans) = orphans {
            status.orphans = orphans;
        }
    }
}

impl Fixed {
    fn of(settings: &Settings, database: Database) -> Self {
        Self {
            listen: settings.listen,
            database,
            replica: settings.replica,
            max_connections: settings.max_connections,
            has_tls: settings.tls.is_some(),
        }
    }

    fn differences(&self, other: &Self) -> Vec<&'static str> {
        let keys = [
            ("listen", self.listen != other.listen),
            ("database", !self.database.is_same_place(&other.database)),
            ("replica", self.replica != other.replica),
            ("max_connections", self.max_connections != other.max_connections),
            ("tls", self.has_tls != other.has_tls),
        ];
        keys.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }
}

pub trait Refuse<T> {
    fn refuse(self, reason: RefusalReason) -> Result<T, Refusal>;
}

impl<T> Refuse<T> for anyhow::Result<T> {
    fn refuse(self, reason: RefusalReason) -> Result<T, Refusal> {
        self.map_err(|cause| Refusal { reason, cause: format!("{cause:#}") })
    }
}

fn stack_options(settings: &Settings, callers: &Callers) -> StackOptions {
    StackOptions {
        cors_origins: settings.cors_origins.clone(),
        log_all_requests: settings.log_all_requests,
        loopback_hosts_only: callers.anonymous().is_some() && settings.listen.ip().is_loopback(),
    }
}

/// The variable that points other tools at the gateway is easily inherited by the gateway too.
fn refuse_calling_itself(settings: &Settings, environment: &Environment, address: SocketAddr) -> anyhow::Result<()> {
    const VARIABLE: &str = "AWS_ENDPOINT_URL_EC2";
    let Some(Ok(url)) = environment.get(VARIABLE).map(|url| reqwest::Url::parse(&url)) else { return Ok(()) };
    let is_own_port = url.port_or_known_default() == Some(address.port());
    let is_own_host = url.host_str().is_some_and(server::is_loopback_host);
    let uses_variable = |cloud: &CloudSettings| cloud.provider == Provider::Aws && cloud.endpoint.is_none();
    if is_own_port && is_own_host && settings.clouds.values().any(uses_variable) {
        bail!("{VARIABLE} points at this gateway, which would call itself; unset it for this process");
    }
    Ok(())
}
