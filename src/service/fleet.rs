//! Every service of every configured cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::author::Author;
use super::freezes::{FreezeRequest, Freezes};
use super::node_groups::autoscaler::Autoscaler;
use super::operations::Operations;
use super::{Cloud, Shared, stored_clouds};
use crate::cloud::Connection;
use crate::config::{AutoscalerSettings, CloudSettings, Environment};
use crate::error::{Code, Error, Remedy};
use crate::model::node_group::GroupSelector;
use crate::model::operation::{Freeze, OwnGroups, Visibility};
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
        autoscalers: Vec<AutoscalerSettings>,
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
        let autoscalers = autoscalers.into_iter().map(serve).collect::<anyhow::Result<_>>()?;
        Ok(Self { shared, operations, freezes, clouds, autoscalers, orphans })
    }

    /// For a client that is kept to `clouds` and `groups`. It goes by the groups as last seen, and asks no cloud.
    pub fn visibility(&self, client: &str, clouds: Option<Vec<String>>, groups: &GroupSelector) -> Visibility {
        let mut visibility = Visibility { clouds, groups: None };
        if groups.is_limited() {
            let visible = self.clouds.iter().filter(|(name, _)| visibility.has_cloud(name));
            let by_cloud = visible.map(|(name, cloud)| (name.clone(), cloud.node_groups.scoped(groups).ids()));
            visibility.groups = Some(OwnGroups { client: client.to_owned(), by_cloud: by_cloud.collect() });
        }
        visibility
    }

    pub async fn freeze(
        &self,
        author: Author,
        cloud: Option<&str>,
        node_group: Option<&str>,
        reason: &str,
    ) -> Result<Freeze, Error> {
        let request = FreezeRequest { cloud, node_group, reason };
        self.freezes.add(author.clone(), request, |freeze| self.check_target(freeze, &author)).await
    }

    pub async fn lift_freeze(&self, author: Author, id: &str) -> Result<(), Error> {
        let visibility = self.visibility(&author.client, author.scope.clone(), &author.groups);
        self.freezes.lift(author, visibility, id).await
    }

    /// A mistyped name would make a freeze that stops nothing, and nobody would notice until it mattered.
    fn check_target(&self, freeze: &Freeze, author: &Author) -> Result<(), Error> {
        let is_in_scope = |name| author.scope.as_ref().is_none_or(|scope| scope.contains(name));
        let mut clouds: Vec<_> = self.clouds.iter().filter(|(name, _)| is_in_scope(*name)).collect();
        if let Some(named) = &freeze.cloud {
            clouds.retain(|(name, _)| *name == named);
            if clouds.is_empty() {
                let detail = format!("there is no cloud {}", quoted(named));
                return Err(Error::new(Code::UnknownCloud, detail).with_remedy(Remedy::ListClouds));
            }
        }
        let Some(group) = &freeze.node_group else { return Ok(()) };
        for (_, cloud) in clouds {
            if cloud.node_groups.scoped(&author.groups).may_have(group)? {
                return Ok(());
            }
        }
        Err(Error::new(Code::NotFound, format!("there is no node group {} to freeze; check its id", quoted(group))))
    }
}
