//! What the node-group service needs of a cloud.
//!
//! A provider only translates. The service checks, caches, orders and retries, so that those are
//! the same on every cloud.

mod foreign_nodes;

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use chrono::{DateTime, Utc};

pub use self::foreign_nodes::is_foreign_node;
use crate::cloud::{CallOptions, CloudError, Kind, PermissionCheck, WriteConditions};
use crate::model::node_group::labels::Labels;
use crate::model::node_group::{Fault, Group, Launch, LaunchDetails, Machine};
use crate::text::quoted;

/// An id of the wrong form. The message says what a right one looks like.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidId(pub(super) String);

impl InvalidId {
    /// `expected` completes "… is not".
    pub(super) fn new(id: &str, expected: &str) -> Self {
        Self(format!("{} is not {expected}", quoted(id)))
    }
}

/// The most that one call takes.
#[derive(Clone, Copy, Debug)]
pub struct BatchSizes {
    /// Ids for [`GroupProvider::read_groups`].
    pub groups: usize,
    /// Nodes for [`GroupProvider::remove_nodes`].
    pub removals: usize,
    /// Instances for [`GroupProvider::owners`]; none where the cloud has no such lookup.
    pub owners: Option<usize>,
}

/// A group whose tags match.
#[derive(Debug)]
pub struct Discovered {
    pub id: String,
    /// Present only if the listing showed all of it, nodes included.
    pub group: Option<Result<Group, CloudError>>,
}

/// The cloud accepted a write.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub request_id: Option<String>,
    /// A work request or activity that can still fail, for [`GroupProvider::progress`].
    pub follow_up: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Running,
    Succeeded,
    /// `nodes` are those that it failed for, when it succeeded for the others; otherwise empty.
    Failed {
        fault: Fault,
        nodes: Vec<String>,
    },
}

/// Reads go through `Upstream::read` with the given options. Writes go through `Upstream::write`.
#[async_trait]
pub trait GroupProvider: Send + Sync {
    fn batch_sizes(&self) -> BatchSizes;

    /// Refuses an id that would make the cloud reject a call that other groups share.
    fn check_group_id(&self, id: &str) -> Result<(), InvalidId>;

    /// As [`Self::check_group_id`], for a bare instance id.
    fn check_instance_id(&self, id: &str) -> Result<(), InvalidId>;

    /// Is shown each stored group at the start, to relearn what an earlier run had looked up.
    fn recall(&self, _stored: &Group) {}

    /// Reads groups with their nodes. `ids` is never empty.
    ///
    /// A group that does not exist is left out, or has a `NotFound` error of its own. A group that
    /// is malformed has an error of its own.
    async fn read_groups(
        &self,
        ids: &[String],
        options: CallOptions,
    ) -> Result<HashMap<String, Result<Group, CloudError>>, CloudError>;

    /// Every group that has all of `tags`, or an error. A value of `*` matches any.
    async fn discover(
        &self,
        tags: &BTreeMap<String, String>,
        options: CallOptions,
    ) -> Result<Vec<Discovered>, CloudError>;

    /// The group of each instance that has one, by instance id.
    async fn owners(
        &self,
        _instances: &[String],
        _options: CallOptions,
    ) -> Result<HashMap<String, String>, CloudError> {
        Err(unsupported("look up the group of an instance"))
    }

    /// What each of `launches` says about a new node, in order, in as few calls as the cloud
    /// allows. They are distinct, and each is a `Configuration` or a `Template`.
    async fn launch_details(
        &self,
        launches: &[Launch],
        _options: CallOptions,
    ) -> Vec<Result<LaunchDetails, CloudError>> {
        launches.iter().map(|_| Err(unsupported("read launch configurations"))).collect()
    }

    /// The size of a type that a group with this [`Group::scope`] launches.
    async fn machine(
        &self,
        instance_type: &str,
        scope: Option<&str>,
        options: CallOptions,
    ) -> Result<Machine, CloudError>;

    /// The zone of a [`Group::subnet`].
    async fn subnet_zone(&self, _subnet: &str, _options: CallOptions) -> Result<String, CloudError> {
        Err(unsupported("read subnets"))
    }

    /// Whether Kubernetes labels a zone by something other than its name, which takes a lookup.
    fn looks_up_zone_labels(&self) -> bool {
        false
    }

    /// A zone as Kubernetes labels the nodes in it, where [`Self::looks_up_zone_labels`].
    async fn zone_label(&self, _zone: &str, _options: CallOptions) -> Result<String, CloudError> {
        Err(unsupported("look up the label of a zone"))
    }

    /// Adds the region and the provider's own labels to those of a new node of `group` in `zone`.
    /// A label that real nodes lack can make an autoscaler add nodes that its pods never fit.
    fn add_node_labels(&self, labels: &mut Labels, group: &Group, zone: Option<&str>);

    /// The label by which Cluster Autoscaler knows a node with GPUs. Empty where there is none.
    fn gpu_label(&self) -> &'static str;

    /// Why the group's latest finished launch failed, and when it began; none if it succeeded.
    /// A cloud that reports this on the nodes themselves keeps the default.
    async fn launch_failure(
        &self,
        _group: &str,
        _options: CallOptions,
    ) -> Result<Option<(Fault, DateTime<Utc>)>, CloudError> {
        Ok(None)
    }

    /// Refuses, without a call, a resize that this group cannot take.
    fn check_resize(&self, _group: &Group) -> Result<(), CloudError> {
        Ok(())
    }

    /// Refuses, without a call, a removal that this group cannot take or whose effect is not known.
    fn check_removal(&self, _group: &Group, _decrement: bool) -> Result<(), CloudError> {
        Ok(())
    }

    /// Sets an absolute size. The error is `Busy` if the group no longer has [`Group::version`].
    async fn set_target_size(
        &self,
        group: &Group,
        target: u32,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError>;

    /// Removes or stops members, as the group's scaling mode says.
    ///
    /// [`Group::version`] is absent when an earlier call of the same removal has outdated it.
    /// Return the cloud's error as it came: the service reads the group to see what it meant.
    async fn remove_nodes(
        &self,
        group: &Group,
        nodes: &[String],
        decrement: bool,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError>;

    /// The progress of a [`Receipt::follow_up`].
    async fn progress(&self, _follow_up: &str, _options: CallOptions) -> Result<Progress, CloudError> {
        Err(unsupported("follow a write"))
    }

    /// What becomes of a node whose removal the cloud gave up on, if it does not simply stay.
    fn after_failed_removal(&self) -> Option<&'static str> {
        None
    }

    /// One harmless read per permission, for `fleetgate check`.
    async fn check_permissions(&self) -> Vec<PermissionCheck>;
}

fn unsupported(what: &str) -> CloudError {
    CloudError::new(Kind::Unsupported, format!("this provider cannot {what}"))
}
