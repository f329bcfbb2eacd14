//! Every service of every configured cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::author::{Author, is_in_scope};
use super::freezes::{FreezeRequest, Freezes};
use super::node_groups::autoscaler::Autoscaler;
use super::operations::Operations;
use super::{Cloud, Shared, stored_clouds};
use crate::cloud::Connection;
use crate::config::{AutoscalerSettings, CloudSettings, Environment};
use crate::error::{Code, Error, Remedy};
use crate::model::operation::Freeze;
use crate::text::quoted;

pub struct Fleet {
    pub shared: Shared,
    pub operations: Arc<Operations>,
    pub freezes: Arc<Freezes>,
    pub clouds: BTreeMap<String, Arc<Cloud>>,
    pub autoscalers: BTreeMap<String, Arc<Autoscaler>>,
    /// Names that are not in the settings, under which the database held irreplaceable state at the start.
    pub orphans: Vec<String>,
}

impl Fleet {
    /// Loads what is stored and starts the background work. Waits for no cloud.
    pub async fn start(
        shared: Shared,
        settings: impl Iterator<Item = CloudSettings>,
        autoscalers: impl Iterator<Item = AutoscalerSettings>,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let mut connections = Vec::new();
        for settings in settings.map(Arc::new) {
            let connection = Connection::open(settings.clone(), environment.clone(), shared.clock.clone()).await;
            connections.push(connection.with_context(|| format!("cloud `{}`", settings.name))?);
        }
        let orphans = stored_clouds::match_with_settings(&shared, &connections).await?;
        let freezes = Freezes::load(&shared).await?;
        let operations = Operations::start(&shared);
        let mut clouds = BTreeMap::new();
        for connection in connections {
            let name = connection.settings.name.clone();
            let cloud = Cloud::start(&shared, &operations, &freezes, connection).await;
            clouds.insert(name.clone(), Arc::new(cloud.with_context(|| format!("cloud `{name}`"))?));
        }
        let serve = |settings: AutoscalerSettings| {
            let cloud: &Arc<Cloud> = clouds.get(&settings.cloud).context("an autoscaler names no configured cloud")?;
            Ok((settings.name.clone(), cloud.node_groups.serve_autoscaler(settings)))
        };
        let autoscalers = autoscalers.map(serve).collect::<anyhow::Result<_>>()?;
        Ok(Self { shared, operations, freezes, clouds, autoscalers, orphans })
    }

    pub async fn freeze(
        &self,
        author: Author,
        cloud: Option<&str>,
        node_group: Option<&str>,
        reason: &str,
    ) -> Result<Freeze, Error> {
        let scope = author.scope.clone();
        let request = FreezeRequest { cloud, node_group, reason };
        self.freezes.add(author, request, |freeze| self.check_target(freeze, scope.as_deref())).await
    }

    /// A mistyped name would make a freeze that stops nothing, and nobody would notice until it mattered.
    fn check_target(&self, freeze: &Freeze, scope: Option<&[String]>) -> Result<(), Error> {
        let mut clouds: Vec<_> = self.clouds.iter().filter(|(name, _)| is_in_scope(Some(name), scope)).collect();
        if let Some(named) = &freeze.cloud {
            clouds.retain(|(name, _)| *name == named);
            if clouds.is_empty() {
                let detail = format!("there is no cloud {}", quoted(named));
                return Err(Error::new(Code::UnknownCloud, detail).with_remedy(Remedy::ListClouds));
            }
        }
        if let Some(group) = &freeze.node_group
            && !clouds.iter().any(|(_, cloud)| cloud.node_groups.may_have(group))
        {
            let detail = format!("there is no node group {} to freeze; check its id", quoted(group));
            return Err(Error::new(Code::NotFound, detail));
        }
        Ok(())
    }
}
