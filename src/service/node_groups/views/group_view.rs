//! A group in the shape that callers are given.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::cloud::CloudError;
use crate::fingerprint::Fingerprint;
use crate::model::node_group::{Fault, Node, NodeCounts, ScalingMode, TargetUnit};
use crate::model::operation::OperationError;
use crate::service::node_groups::catalog::{Membership, SizeSample, Snapshot};
use crate::service::node_groups::errors;
use crate::service::node_groups::templates::Templates;

/// A node group. In a listing, one that could not be read has its `error`, and null for what is not known.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = NodeGroup)]
pub struct GroupView {
    #[schema(example = "workers")]
    pub id: String,
    /// The display name, where it is not the id.
    #[schema(required)]
    pub name: Option<String>,
    /// The cloud's bound, narrowed by the settings and the registration.
    #[schema(required, example = 1)]
    pub min_size: Option<u32>,
    /// As `min_size`. A group that has none cannot be grown.
    #[schema(required, example = 50)]
    pub max_size: Option<u32>,
    /// In weight units, where the group weighs its instance types.
    #[schema(required, example = 5)]
    pub target_size: Option<u32>,
    /// What the target size, the bounds and `undelivered` count.
    #[schema(required)]
    pub target_unit: Option<TargetUnit>,
    /// Of a new node. Null until it has been looked up, which a listing does not wait for.
    #[schema(required, example = "m5.large")]
    pub instance_type: Option<String>,
    #[schema(required)]
    pub scaling_mode: Option<ScalingMode>,
    /// The cloud's word for a condition that is not normal, such as being deleted or disabled.
    #[schema(required)]
    pub status: Option<String>,
    #[schema(required)]
    pub node_counts: Option<NodeCounts>,
    /// The part of the target that no instance meets yet, and that `decrease-target` can cancel. Null while a
    /// node's weight is unknown.
    #[schema(required, example = 0)]
    pub undelivered: Option<u32>,
    /// The cloud's reason, while capacity is undelivered because launches fail.
    #[schema(required)]
    pub launch_error: Option<Fault>,
    /// When the read behind these figures began.
    #[schema(required)]
    pub observed_at: Option<DateTime<Utc>>,
    /// Why the latest read failed.
    #[schema(required)]
    pub error: Option<OperationError>,
    /// Why the gateway serves this group.
    pub sources: Vec<GroupSource>,
}

/// The settings file, a match of `discover_tags`, or a registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum GroupSource {
    Settings,
    Discovery,
    Api,
}

pub struct GroupDetail {
    pub group: GroupView,
    pub nodes: Vec<Node>,
    /// A sample for each change since the gateway started, oldest first; the last 256.
    pub history: Vec<SizeSample>,
}

impl GroupView {
    pub(super) fn new(id: &str, snapshot: &Snapshot, templates: &Templates) -> Self {
        let known = snapshot.known.as_ref();
        let group = known.map(|known| &*known.group);
        let census = known.map(|known| &*known.census);
        let bounds = snapshot.membership.bounds(group);
        Self {
            id: id.to_owned(),
            name: group.and_then(|group| group.name.clone()),
            min_size: bounds.min.or(group.map(|_| 0)),
            max_size: bounds.max,
            target_size: group.map(|group| group.target_size),
            target_unit: group.map(|group| group.target_unit),
            instance_type: group.and_then(|group| templates.last_instance_type(&group.launch)),
            scaling_mode: group.and_then(|group| group.scaling_mode),
            status: group.and_then(|group| group.status.clone()),
            node_counts: census.map(|census| census.counts),
            undelivered: census.and_then(|census| census.undelivered),
            launch_error: census.and_then(|census| census.launch_error.clone()),
            observed_at: known.map(|known| known.read.observed_at),
            error: snapshot.failure.as_ref().map(|failure| read_error(id, &failure.value)),
            sources: sources(&snapshot.membership),
        }
    }

    /// The same after a read that finds the same, or that fails in the same way.
    pub fn fingerprint(&self) -> Fingerprint {
        // Every field is named, so that a new one cannot be forgotten.
        let Self {
            id,
            name,
            min_size,
            max_size,
            target_size,
            target_unit,
            instance_type,
            scaling_mode,
            status,
            node_counts,
            undelivered,
            launch_error,
            observed_at: _,
            error,
            sources,
        } = self;
        let sizes = (min_size, max_size, target_size, target_unit, node_counts, undelivered);
        let error = error.as_ref().map(|error| (&error.code, &error.cloud_code));
        Fingerprint::of_value(&(id, name, sizes, instance_type, scaling_mode, status, launch_error, error, sources))
    }
}

pub(super) fn read_error(id: &str, error: &CloudError) -> OperationError {
    OperationError::from(&errors::read_failed(id, error.clone()))
}

fn sources(membership: &Membership) -> Vec<GroupSource> {
    let sources = [
        membership.settings.map(|_| GroupSource::Settings),
        membership.discovered.then_some(GroupSource::Discovery),
        membership.api.map(|_| GroupSource::Api),
    ];
    sources.into_iter().flatten().collect()
}
