//! The product's rules, free of any protocol.

mod error;
pub mod forwarder;
pub mod images;
pub mod instances;
pub mod node_classes;
pub mod node_groups;
pub mod operations;
pub mod reservations;
pub mod status;
pub mod stored_clouds;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::error::{Code, Error};
use self::forwarder::Forwarder;
use self::images::Images;
use self::instances::Instances;
use self::node_classes::NodeClasses;
use self::node_groups::{NodeGroups, OnNodesChanged};
use self::operations::Operations;
use self::reservations::Reservations;
use crate::cache::CacheStats;
use crate::clock::Clock;
use crate::cloud::Connection;
use crate::config::{CloudSettings, Environment};
use crate::store::Store;
use crate::tasks::Tasks;
use crate::text::quoted;

/// What all services share.
#[derive(Clone)]
pub struct Shared {
    pub clock: Clock,
    pub store: Store,
    pub tasks: Tasks,
}

/// Every service of every configured cloud.
pub struct Fleet {
    pub shared: Shared,
    pub operations: Arc<Operations>,
    pub clouds: BTreeMap<String, Arc<Cloud>>,
    /// Names that are not in the settings, under which the database held irreplaceable state at the start.
    pub orphans: Vec<String>,
}

pub struct Cloud {
    pub connection: Connection,
    pub node_groups: Arc<NodeGroups>,
    aws: Option<AwsServices>,
}

pub struct AwsServices {
    pub region: String,
    pub instances: Arc<Instances>,
    pub forwarder: Forwarder,
    pub reservations: Arc<Reservations>,
    pub images: Arc<Images>,
    pub node_classes: Arc<NodeClasses>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CacheKind {
    Instances,
    NodeGroups,
    TargetSizes,
    Templates,
    Reservations,
    Images,
}

impl Fleet {
    /// Loads what is stored and starts the background work. Waits for no cloud.
    pub async fn start(
        shared: Shared,
        settings: impl Iterator<Item = CloudSettings>,
        environment: &Environment,
    ) -> Result<Self, String> {
        let mut connections = Vec::new();
        for settings in settings.map(Arc::new) {
            let connection = Connection::open(settings.clone(), environment.clone(), shared.clock.clone()).await;
            connections.push(connection.map_err(|cause| format!("cloud `{}`: {cause}", settings.name))?);
        }
        let orphans = stored_clouds::match_with_settings(&shared, &connections).await?;
        let operations = Operations::start(&shared).await?;
        let mut clouds = BTreeMap::new();
        for connection in connections {
            let name = connection.settings.name.clone();
            let cloud = Cloud::start(&shared, &operations, connection).await;
            clouds.insert(name.clone(), Arc::new(cloud.map_err(|cause| format!("cloud `{name}`: {cause}"))?));
        }
        Ok(Self { shared, operations, clouds, orphans })
    }
}

impl Cloud {
    async fn start(shared: &Shared, operations: &Arc<Operations>, connection: Connection) -> Result<Self, String> {
        let aws = match &connection.aws {
            Some(sdk) => {
                let reservations = Reservations::start(shared, &connection, sdk).await?;
                let images = Images::start(shared, &connection, sdk);
                let node_classes = NodeClasses::start(shared, &connection, &images, &reservations).await?;
                let instances = Instances::start(shared, &connection, sdk);
                let forwarder = Forwarder::new(&connection, sdk, instances.clone());
                Some(AwsServices {
                    region: sdk.region.clone(),
                    instances,
                    forwarder,
                    reservations,
                    images,
                    node_classes,
                })
            }
            None => None,
        };
        let on_nodes_changed: OnNodesChanged = match aws.as_ref().map(|aws| aws.instances.clone()) {
            Some(instances) => Box::new(move |ids| {
                instances.mark_changed(&Vec::from_iter(ids.iter().filter_map(|id| id.parse().ok())));
            }),
            None => Box::new(|_| {}),
        };
        let node_groups = NodeGroups::start(shared, &connection, operations, on_nodes_changed).await?;
        Ok(Self { connection, node_groups, aws })
    }

    pub fn settings(&self) -> &CloudSettings {
        &self.connection.settings
    }

    pub fn name(&self) -> &str {
        &self.settings().name
    }

    pub fn aws(&self) -> Result<&AwsServices, Error> {
        // The ledger and the node classes answer without a call, so the gate would not stop them.
        if let Some(reason) = self.connection.upstream.gate.closed_because() {
            return Err(Error::new(Code::Unsupported, reason));
        }
        self.aws.as_ref().ok_or_else(|| {
            let (name, provider) = (quoted(self.name()), self.settings().provider.as_str());
            Error::new(
                Code::Unsupported,
                format!("only AWS clouds have this, and the provider of {name} is {provider}"),
            )
        })
    }

    /// Makes the next read ask the cloud: of one kind or all, and of one id or all.
    pub fn invalidate(&self, kind: Option<CacheKind>, id: Option<&str>) -> Result<(), Error> {
        match kind {
            Some(CacheKind::Instances) => self.aws()?.invalidate_instances(id),
            Some(CacheKind::Reservations) => self.aws()?.reservations.invalidate(id),
            Some(CacheKind::Images) => self.aws()?.images.invalidate(id),
            Some(kind) => self.node_groups.invalidate(Some(kind), id),
            None if id.is_some() => Err(Error::invalid("`id` needs `kind`, to say what it is the id of")),
            None => {
                if let Some(aws) = &self.aws {
                    aws.invalidate_instances(None)?;
                    aws.reservations.invalidate(None)?;
                    aws.images.invalidate(None)?;
                }
                self.node_groups.invalidate(None, None)
            }
        }
    }

    /// Reads everything that is kept about this cloud again, now.
    pub async fn refresh(&self) -> Result<(), Error> {
        let aws = async {
            let Some(aws) = &self.aws else { return Ok(()) };
            aws.invalidate_instances(None)?;
            aws.images.invalidate(None)?;
            let synced = aws.reservations.refresh().await;
            aws.node_classes.reconcile_all_soon();
            synced
        };
        let (groups, aws) = tokio::join!(self.node_groups.refresh_all(), aws);
        groups.and(aws)
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let of_aws = |aws: &AwsServices| {
            [
                aws.instances.cache_stats(),
                vec![aws.forwarder.cache_stats()],
                aws.reservations.cache_stats(),
                aws.images.cache_stats(),
            ]
            .concat()
        };
        self.aws.iter().flat_map(of_aws).chain(self.node_groups.cache_stats()).collect()
    }
}

impl AwsServices {
    /// Forwarded replies can describe instances. They notice by themselves when one id has changed.
    fn invalidate_instances(&self, id: Option<&str>) -> Result<(), Error> {
        self.instances.invalidate(id)?;
        if id.is_none() {
            self.forwarder.invalidate();
        }
        Ok(())
    }
}
