//! What only the active gateway runs: its clouds, and all else that is loaded from the database.
//!
//! A gateway on SQLite is on duty from its start. A replica is for each of its terms.

use std::collections::BTreeMap;

use anyhow::Context;
use tokio::sync::Mutex;

use crate::api::AppState;
use crate::config::{AutoscalerSettings, CloudSettings, Environment};
use crate::service::CloudPlan;

pub struct Duty {
    state: AppState,
    environment: Environment,
    /// Its lock keeps starts, stops and reloads apart.
    current: Mutex<Current>,
}

/// As the latest reload has them.
pub struct Wanted {
    pub clouds: BTreeMap<String, CloudSettings>,
    pub autoscalers: Vec<AutoscalerSettings>,
}

struct Current {
    wanted: Wanted,
    is_on: bool,
}

impl Duty {
    pub fn new(state: AppState, environment: Environment, wanted: Wanted) -> Self {
        Self { state, environment, current: Current { wanted, is_on: false }.into() }
    }

    /// Finds what would keep it from starting, and changes nothing.
    pub async fn check(&self) -> anyhow::Result<()> {
        self.plan(&self.current.lock().await.wanted).await.map(drop)
    }

    /// After an error, some clouds may be running.
    pub async fn start(&self) -> anyhow::Result<()> {
        let mut current = self.current.lock().await;
        self.state.fleet.freezes.load().await?;
        self.state.auth.load_sessions().await.context("cannot read the sessions")?;
        // Those whose token was revoked meanwhile have ended.
        self.state.auth.sessions.save().await;
        let plan = self.plan(&current.wanted).await?;
        current.is_on = true;
        self.run(plan, &current.wanted).await
    }

    /// Returns when every write has ended.
    pub async fn stop(&self) {
        let mut current = self.current.lock().await;
        current.is_on = false;
        tokio::join!(self.state.fleet.clouds.stop_all(), self.state.auth.sessions.unload());
        self.state.status.follow_clouds();
    }

    /// `plan` must be of the clouds in `wanted`.
    pub async fn reload(&self, plan: CloudPlan, wanted: Wanted) -> anyhow::Result<()> {
        let mut current = self.current.lock().await;
        current.wanted = wanted;
        if current.is_on { self.run(plan, &current.wanted).await } else { Ok(()) }
    }

    async fn plan(&self, wanted: &Wanted) -> anyhow::Result<CloudPlan> {
        let clouds = &self.state.fleet.clouds;
        let plan = clouds.plan(&wanted.clouds, &self.environment).await?;
        self.state.status.settings.lock().orphans = clouds.compare_with_database(&plan, &wanted.clouds).await?;
        Ok(plan)
    }

    async fn run(&self, plan: CloudPlan, wanted: &Wanted) -> anyhow::Result<()> {
        let applied = self.state.fleet.clouds.apply(plan, &wanted.autoscalers).await;
        self.state.status.follow_clouds();
        applied
    }
}
