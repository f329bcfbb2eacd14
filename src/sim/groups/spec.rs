//! What a test says about a group, and what it can read back, in words that suit every provider.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sim::control::seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    Aws,
    Tencent,
    Oci,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Tencent, Self::Oci];

    pub fn name(self) -> &'static str {
        self.pick(["aws", "tencent", "oci"])
    }

    pub fn region(self) -> &'static str {
        self.pick([crate::sim::AWS_REGION, crate::sim::TENCENT_REGION, crate::sim::OCI_REGION])
    }

    /// Has 2 vCPUs and 8 GiB on every provider.
    pub fn default_instance_type(self) -> &'static str {
        self.pick(["m5.large", "S5.MEDIUM8", "VM.Standard.E4.Flex"])
    }

    /// Nodes are dealt to these in turn.
    pub fn zones(self) -> [&'static str; 3] {
        self.pick([
            crate::sim::ec2::ZONES,
            ["ap-guangzhou-3", "ap-guangzhou-4", "ap-guangzhou-6"],
            ["Uocm:US-ASHBURN-AD-1", "Uocm:US-ASHBURN-AD-2", "Uocm:US-ASHBURN-AD-3"],
        ])
    }

    /// The action that reads a group.
    pub fn read_action(self) -> &'static str {
        self.pick(["DescribeAutoScalingGroups", "DescribeAutoScalingGroups", "GetNodePool"])
    }

    /// The action that sets a group's size.
    pub fn resize_action(self) -> &'static str {
        self.pick(["SetDesiredCapacity", "ModifyDesiredCapacity", "UpdateNodePool"])
    }

    /// The action that removes named nodes.
    pub fn remove_action(self) -> &'static str {
        self.pick(["TerminateInstanceInAutoScalingGroup", "RemoveInstances", "DeleteNode"])
    }

    fn pick<T: Copy>(self, by_provider: [T; 3]) -> T {
        by_provider[self as usize]
    }
}

/// A group. By default it is empty, may hold 0 to 100 nodes, and every change shows and completes at once.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupSpec {
    /// The id on AWS; elsewhere the display name. Generated when absent.
    pub name: Option<String>,
    pub desired: u32,
    /// OCI has no bounds: there they become the tags `minSize` and `maxSize`, and are not enforced.
    pub min_size: u32,
    pub max_size: u32,
    /// [`Provider::default_instance_type`] when absent.
    pub instance_type: Option<String>,
    /// Free-form tags on OCI.
    pub tags: BTreeMap<String, String>,
    /// Labels of new nodes, in the provider's own convention.
    pub labels: BTreeMap<String, String>,
    /// Taints of new nodes, each key with its `value:Effect`, in the provider's own convention.
    pub taints: BTreeMap<String, String>,
    /// The boot script of new nodes, as text.
    pub user_data: Option<String>,
    /// The size of the root, system or boot disk. When absent, the cloud does not state it.
    pub disk_gib: Option<u32>,
    /// AWS and Tencent: the size of a second disk.
    pub data_disk_gib: Option<u32>,

    pub launches: Launches,
    /// Tencent and OCI: the code of a failed launch, in place of the one for exhausted capacity.
    pub launch_failure_code: Option<String>,
    /// From a rise in size until the new nodes are listed, or fail.
    #[serde(rename = "launch_delay_seconds", deserialize_with = "seconds")]
    pub launch_delay: Duration,
    /// How long a new node is listed as being created.
    #[serde(rename = "boot_delay_seconds", deserialize_with = "seconds")]
    pub boot_delay: Duration,
    /// How long a removed node is listed as leaving.
    #[serde(rename = "terminate_delay_seconds", deserialize_with = "seconds")]
    pub terminate_delay: Duration,
    /// Reads show the size and nodes of this long ago.
    #[serde(rename = "read_lag_seconds", deserialize_with = "seconds")]
    pub read_lag: Duration,
    /// The group is described without its sizes.
    pub malformed: bool,
    /// Writes are refused with the provider's code for an activity in progress. Tencent still resizes.
    pub busy: bool,
    /// Removals, and resizes on OCI, are accepted but change nothing. Their activity or work request fails with
    /// this message after `terminate_delay`.
    pub late_failure: Option<String>,
    /// Replaces AWS's `Status`, Tencent's `AutoScalingGroupStatus` or OCI's `lifecycleState`.
    pub status: Option<String>,

    /// AWS and Tencent: groups with the same name here share a launch template or configuration.
    pub launch_name: Option<String>,
    /// AWS: where the instance type is written down.
    pub launch_source: LaunchSource,
    /// AWS: `$Default` (which is 2), `$Latest` (3) or a number. Versions that no group uses are `t3.micro`.
    pub template_version: String,
    /// AWS: units of `desired` that one node provides. Above 1, the group has a mixed policy.
    pub weight: u32,
    /// AWS and Tencent: all the types that the group lists, each with its weight on AWS. New nodes are still of
    /// `instance_type`, and weigh `weight`.
    pub listed_types: Vec<(String, Option<u32>)>,
    /// AWS: the `launch_name` of another group, whose template the overrides name in place of the policy's.
    pub override_template: Option<String>,
    /// AWS: `DesiredCapacityType`. With `vcpu` or `memory-mib`, a node weighs that much of its type.
    pub capacity_type: Option<String>,
    /// AWS: members state no `WeightedCapacity`.
    pub hides_weights: bool,
    /// AWS: requirements ask for an accelerator of one of these types, or of any type if the list is empty.
    pub accelerator_types: Option<Vec<String>>,
    /// AWS: the launch template's `CpuOptions`.
    pub core_count: Option<u32>,
    pub threads_per_core: Option<u32>,
    /// AWS: the launch template enables Nitro Enclaves.
    pub enclave: bool,
    /// AWS: with `Launch` no node arrives, and with `Terminate` none leaves unless a call names it.
    pub suspended_processes: Vec<String>,
    /// Tencent: `CLASSIC_SCALING` or `WAKE_UP_STOPPED_SCALING`. When absent, so is `ServiceSettings`.
    pub scaling_mode: Option<String>,
    /// Tencent: the group is disabled. It refuses to be resized, and no node arrives or leaves by itself.
    pub disabled: bool,
    /// OCI: defined tags, keyed `namespace.key`.
    pub defined_tags: BTreeMap<String, String>,
    /// OCI: whether the bounds are shown as tags.
    pub bounds_as_tags: bool,
    /// OCI: the OCPUs and gigabytes of a flexible shape.
    pub shape_config: (f64, f64),
    /// OCI: the fault domains of every placement.
    pub fault_domains: Vec<String>,
    /// OCI: the pool has VCN-native pod networking, with this limit.
    pub max_pods_per_node: Option<u32>,
    /// OCI: a legacy pool, sized by `quantityPerSubnet`, which refuses to be resized.
    pub legacy: bool,
}

impl Default for GroupSpec {
    fn default() -> Self {
        Self {
            name: None,
            desired: 0,
            min_size: 0,
            max_size: 100,
            instance_type: None,
            tags: BTreeMap::new(),
            labels: BTreeMap::new(),
            taints: BTreeMap::new(),
            user_data: None,
            disk_gib: None,
            data_disk_gib: None,
            launches: Launches::Deliver,
            launch_failure_code: None,
            launch_delay: Duration::ZERO,
            boot_delay: Duration::ZERO,
            terminate_delay: Duration::ZERO,
            read_lag: Duration::ZERO,
            malformed: false,
            busy: false,
            late_failure: None,
            status: None,
            launch_name: None,
            launch_source: LaunchSource::Template,
            template_version: "$Default".into(),
            weight: 1,
            listed_types: Vec::new(),
            override_template: None,
            capacity_type: None,
            hides_weights: false,
            accelerator_types: None,
            core_count: None,
            threads_per_core: None,
            enclave: false,
            suspended_processes: Vec::new(),
            scaling_mode: Some("CLASSIC_SCALING".into()),
            disabled: false,
            defined_tags: BTreeMap::new(),
            bounds_as_tags: true,
            shape_config: (1.0, 8.0),
            fault_domains: Vec::new(),
            max_pods_per_node: None,
            legacy: false,
        }
    }
}

impl GroupSpec {
    /// A group that starts with `desired` running nodes, and has room for them.
    pub fn sized(desired: u32) -> Self {
        Self { desired, max_size: desired.max(100), ..Self::default() }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub fn bounds(self, min_size: u32, max_size: u32) -> Self {
        Self { min_size, max_size, ..self }
    }

    /// AWS: each mapped device with its size.
    pub(in crate::sim) fn block_devices(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let devices = [("/dev/xvda", self.disk_gib), ("/dev/xvdb", self.data_disk_gib)];
        devices.into_iter().filter_map(|(name, size)| Some((name, size?)))
    }

    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(key.to_owned(), value.to_owned());
        self
    }
}

/// What becomes of capacity that is asked for after the group was created.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launches {
    Deliver,
    /// Nothing arrives, and no reason is given.
    Stall,
    /// Nothing arrives. The provider gives its code for exhausted capacity, with this message.
    Fail(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LaunchSource {
    Template,
    Configuration,
    /// The first override of a mixed policy; its template says `t3.micro`.
    MixedOverride,
    /// The template of a mixed policy without overrides.
    MixedTemplate,
    /// No type, but a mixed policy that requires at least the type's vCPUs and memory.
    MixedRequirements,
    /// The same requirements, but in the template of a mixed policy without overrides.
    TemplateRequirements,
}

/// Behaviour that the providers do not document.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupSwitches {
    pub repeated_removal: RepeatedRemoval,
    /// A removal lowers the size only once the node is gone.
    pub late_decrement: bool,
    /// AWS, Tencent: naming an unknown group fails the read, instead of leaving the group out.
    pub unknown_group_fails: bool,
    /// AWS, Tencent: a removal that names strangers removes the members among them, and still fails.
    pub partial_batches: bool,
    /// A group counts as [`GroupSpec::busy`] while any node is arriving or leaving.
    pub busy_while_scaling: bool,
    /// Pages of groups, nodes, activities and shapes hold at most this many items.
    pub short_pages: Option<usize>,
    /// Tencent: protection from scale-in also blocks a removal by name.
    pub tencent_protection_blocks_removal: bool,
    /// Tencent: `RemoveInstances` leaves the size alone, so the nodes are replaced.
    pub tencent_removal_keeps_size: bool,
    /// Tencent: failed activities have no `DetailedStatusMessageSet`.
    pub tencent_hides_failure_details: bool,
    pub tencent_max_removals: usize,
    pub oci_update_status: u16,
    /// OCI: the last 100 deleted nodes stay listed as `DELETED`.
    pub oci_lists_deleted_nodes: bool,
    /// OCI: a change of a node's state changes the pool's etag.
    pub oci_nodes_move_etag: bool,
    pub oci_conflict_code: String,
    pub oci_etag_mismatch_code: String,
}

impl Default for GroupSwitches {
    fn default() -> Self {
        Self {
            repeated_removal: RepeatedRemoval::Refused,
            late_decrement: false,
            unknown_group_fails: false,
            partial_batches: false,
            busy_while_scaling: false,
            short_pages: None,
            tencent_protection_blocks_removal: false,
            tencent_removal_keeps_size: false,
            tencent_hides_failure_details: false,
            tencent_max_removals: 100,
            oci_update_status: 202,
            oci_lists_deleted_nodes: false,
            oci_nodes_move_etag: false,
            oci_conflict_code: "IncorrectState".into(),
            oci_etag_mismatch_code: "NoEtagMatch".into(),
        }
    }
}

/// The answer to removing a node that is already leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RepeatedRemoval {
    Refused,
    /// Accepted, and nothing changes.
    Ignored,
    /// Accepted, and the size falls again.
    DecrementsAgain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Creating,
    Running,
    Deleting,
    Stopping,
    Stopped,
    /// AWS: its termination was abandoned. It runs outside the desired size until a call terminates it.
    Retained,
}

/// A write that came over the wire and took effect. A removal of several nodes is one write for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Write {
    /// The node that was removed or stopped; absent for a resize.
    pub node: Option<String>,
    pub desired_before: u32,
    pub desired_after: u32,
    pub request_id: String,
}

/// A node that began to leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Removal {
    pub node: String,
    pub cause: RemovalCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RemovalCause {
    /// A call named it.
    Named,
    /// A call named it to be stopped.
    Stopped,
    /// The size fell below the nodes that existed, and the cloud chose it.
    ScaleIn,
    /// [`Groups::terminate`](super::Groups::terminate).
    Outside,
}
