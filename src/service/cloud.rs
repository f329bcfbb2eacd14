//! The services of one cloud.

mod invalidation;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Semaphore;

use super::events::{Events, QueueStatus, Targets};
use super::forwarder::Forwarder;
use super::freezes::Freezes;
use super::images::Images;
use super::instances::Instances;
use super::node_classes::NodeClasses;
use super::node_groups::{NodeGroups, OnNodesChanged};
use super::operations::Operations;
use super::proxy::Proxy;
use super::reservations::Reservations;
use super::{Shared, stored_clouds};
use crate::cloud::Connection;
use crate::cloud::aws::Sdk;
use crate::config::CloudSettings;
use crate::error::{Code, Error};
use crate::flow::cache::CacheStats;
use crate::text::quoted;

/// More than can ever be connected.
pub(super) const MAX_USERS: u32 = u32::MAX >> 3;

pub struct Cloud {
    pub connection: Connection,
    pub node_groups: Arc<NodeGroups>,
    /// Present where the settings turn it on.
    pub proxy: Option<Arc<Proxy>>,
    aws: Option<AwsServices>,
    events: Option<Events>,
    /// With tasks of its own, so that it can be stopped alone.
    pub(super) shared: Shared,
    /// A permit for each request that uses it. Closed once it has been replaced or removed.
    pub(super) users: Semaphore,
    /// It has been stopped, and its successor could not be started.
    pub(super) is_down: AtomicBool,
}

pub struct AwsServices {
    pub region: String,
    pub instances: Arc<Instances>,
    pub forwarder: Arc<Forwarder>,
    pub reservations: Arc<Reservations>,
    pub images: Arc<Images>,
    pub node_classes: Arc<NodeClasses>,
}

impl Cloud {
    /// Loads what is stored and starts the background work. Waits for no cloud.
    pub(super) async fn start(
        shared: &Shared,
        operations: &Arc<Operations>,
        freezes: &Arc<Freezes>,
        connection: Connection,
    ) -> anyhow::Result<Self> {
        stored_clouds::adopt(shared, &connection).await?;
        let aws = match &connection.aws {
            Some(sdk) => Some(AwsServices::start(shared, &connection, sdk).await?),
            None => None,
        };
        let on_nodes_changed: OnNodesChanged = match &aws {
            Some(aws) => aws.on_nodes_changed(),
            None => Box::new(|_| {}),
        };
        let node_groups = NodeGroups::start(shared, &connection, operations, freezes, on_nodes_changed).await?;
        let events = aws.as_ref().and_then(|aws| aws.start_events(shared, &connection, &node_groups));
        let proxy = match &aws {
            Some(aws) => {
                Proxy::start(shared, &connection, &aws.instances, &aws.forwarder, &node_groups, freezes).await?
            }
            None => None,
        };
        let users = Semaphore::new(MAX_USERS as usize);
        Ok(Self { connection, node_groups, proxy, aws, events, shared: shared.clone(), users, is_down: false.into() })
    }

    pub fn settings(&self) -> &CloudSettings {
        &self.connection.settings
    }

    pub fn name(&self) -> &str {
        &self.settings().name
    }

    pub fn aws(&self) -> Result<&AwsServices, Error> {
        // The ledger and the node classes answer without a call, so a closed gate alone would not stop them.
        if let Some(reason) = self.connection.upstream.gate.closed_because() {
            return Err(Error::new(Code::Unsupported, reason));
        }
        self.aws.as_ref().ok_or_else(|| {
            let provider = self.settings().provider.as_str();
            let detail =
                format!("only AWS clouds have this, and the provider of {} is {provider}", quoted(self.name()));
            Error::new(Code::Unsupported, detail)
        })
    }

    /// `None` without `events_queue`.
    pub fn event_queue(&self) -> Option<QueueStatus> {
        self.events.as_ref().map(Events::status)
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let mut stats = self.aws.as_ref().map(AwsServices::cache_stats).unwrap_or_default();
        stats.extend(self.node_groups.cache_stats());
        stats
    }
}

impl AwsServices {
    async fn start(shared: &Shared, connection: &Connection, sdk: &Sdk) -> anyhow::Result<Self> {
        let reservations = Reservations::start(shared, connection, sdk).await?;
        let images = Images::start(shared, connection, sdk);
        let node_classes = NodeClasses::start(shared, connection, &images, &reservations).await?;
        let instances = Instances::start(shared, connection, sdk).await?;
        let forwarder = Arc::new(Forwarder::new(connection, sdk, instances.clone()));
        Ok(Self { region: sdk.region.clone(), instances, forwarder, reservations, images, node_classes })
    }

    fn start_events(&self, shared: &Shared, connection: &Connection, node_groups: &Arc<NodeGroups>) -> Option<Events> {
        let url = connection.settings.events_queue.as_ref()?;
        let targets = Targets {
            instances: self.instances.clone(),
            node_groups: node_groups.clone(),
            reservations: self.reservations.clone(),
            images: self.images.clone(),
            node_classes: self.node_classes.clone(),
        };
        Some(Events::start(shared, connection, connection.aws.as_ref()?, url, targets))
    }

    /// Has the instance caches read again the nodes that a group has changed.
    fn on_nodes_changed(&self) -> OnNodesChanged {
        let instances = self.instances.clone();
        Box::new(move |ids| {
            let ids: Vec<_> = ids.iter().filter_map(|id| id.parse().ok()).collect();
            instances.mark_changed(&ids);
        })
    }

    fn cache_stats(&self) -> Vec<CacheStats> {
        let mut stats = self.instances.cache_stats();
        stats.extend(self.forwarder.cache_stats());
        stats.extend(self.reservations.cache_stats());
        stats.extend(self.images.cache_stats());
        stats
    }
}
