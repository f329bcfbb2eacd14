//! Every service of every configured cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::operations::Operations;
use super::{Cloud, Shared, stored_clouds};
use crate::cloud::Connection;
use crate::config::{CloudSettings, Environment};

pub struct Fleet {
    pub shared: Shared,
    pub operations: Arc<Operations>,
    pub clouds: BTreeMap<String, Arc<Cloud>>,
    /// Names that are not in the settings, under which the database held irreplaceable state at the start.
    pub orphans: Vec<String>,
}

impl Fleet {
    /// Loads what is stored and starts the background work. Waits for no cloud.
    pub async fn start(
        shared: Shared,
        settings: impl Iterator<Item = CloudSettings>,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let mut connections = Vec::new();
        for settings in settings.map(Arc::new) {
            let connection = Connection::open(settings.clone(), environment.clone(), shared.clock.clone()).await;
            connections
                .push(connection.map_err(anyhow::Error::msg).with_context(|| format!("cloud `{}`", settings.name))?);
        }
        let orphans = stored_clouds::match_with_settings(&shared, &connections).await?;
        let operations = Operations::start(&shared).await?;
        let mut clouds = BTreeMap::new();
        for connection in connections {
            let name = connection.settings.name.clone();
            let cloud = Cloud::start(&shared, &operations, connection).await;
            clouds.insert(name.clone(), Arc::new(cloud.with_context(|| format!("cloud `{name}`"))?));
        }
        Ok(Self { shared, operations, clouds, orphans })
    }
}
