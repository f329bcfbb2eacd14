//! The messages of Cluster Autoscaler's `externalgrpc` provider, for every release from 1.29 on.
//!
//! Only field numbers and types reach the wire. Fields that the gateway neither reads nor sends are
//! left out, and an empty message is `()`.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Enumeration, Message};

#[derive(Message)]
pub struct GroupRequest {
    #[prost(string, tag = 1)]
    pub id: String,
}

#[derive(Message)]
pub struct NodeGroup {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(int32, tag = 2)]
    pub min_size: i32,
    #[prost(int32, tag = 3)]
    pub max_size: i32,
    /// The autoscaler prints it in its log.
    #[prost(string, tag = 4)]
    pub debug: String,
}

#[derive(Message)]
pub struct NodeGroupsReply {
    #[prost(message, repeated, tag = 1)]
    pub groups: Vec<NodeGroup>,
}

#[derive(Message)]
pub struct ClusterNode {
    #[prost(string, tag = 1)]
    pub provider_id: String,
    #[prost(btree_map = "string, string", tag = 4)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct GroupForNodeRequest {
    #[prost(message, optional, tag = 1)]
    pub node: Option<ClusterNode>,
}

#[derive(Message)]
pub struct GroupForNodeReply {
    /// Absent for a node that is not managed.
    #[prost(message, optional, tag = 1)]
    pub group: Option<NodeGroup>,
}

#[derive(Message)]
pub struct GpuLabelReply {
    #[prost(string, tag = 1)]
    pub label: String,
}

#[derive(Message)]
pub struct GpuTypesReply {
    /// Each value is an empty `google.protobuf.Any`.
    #[prost(btree_map = "string, message", tag = 1)]
    pub types: BTreeMap<String, ()>,
}

#[derive(Message)]
pub struct TargetSizeReply {
    #[prost(int32, tag = 1)]
    pub target_size: i32,
}

#[derive(Message)]
pub struct ResizeRequest {
    /// Negative for a decrease.
    #[prost(int32, tag = 1)]
    pub delta: i32,
    #[prost(string, tag = 2)]
    pub id: String,
}

#[derive(Message)]
pub struct DeleteNodesRequest {
    #[prost(message, repeated, tag = 1)]
    pub nodes: Vec<ClusterNode>,
    #[prost(string, tag = 2)]
    pub id: String,
}

#[derive(Message)]
pub struct InstancesReply {
    #[prost(message, repeated, tag = 1)]
    pub instances: Vec<Instance>,
}

#[derive(Message)]
pub struct Instance {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(message, required, tag = 2)]
    pub status: InstanceStatus,
}

#[derive(Message)]
pub struct InstanceStatus {
    #[prost(enumeration = "InstanceState", tag = 1)]
    pub state: i32,
    #[prost(message, optional, tag = 2)]
    pub error: Option<InstanceError>,
}

#[derive(Clone, Copy, Debug, Enumeration)]
pub enum InstanceState {
    Unspecified = 0,
    Running = 1,
    Creating = 2,
    Deleting = 3,
}

#[derive(Message)]
pub struct InstanceError {
    /// The autoscaler drops an error whose code is empty.
    #[prost(string, tag = 1)]
    pub code: String,
    #[prost(string, tag = 2)]
    pub message: String,
    #[prost(enumeration = "ErrorClass", tag = 3)]
    pub class: i32,
}

#[derive(Clone, Copy, Debug, Enumeration)]
pub enum ErrorClass {
    Unspecified = 0,
    OutOfCapacity = 1,
    Other = 99,
}

/// Both fields hold the same encoded Kubernetes node. A release that misses its own field panics.
#[derive(Message)]
pub struct TemplateReply {
    /// Up to 1.34.
    #[prost(bytes = "bytes", tag = 1)]
    pub node_info: Bytes,
    /// From 1.34.2 on.
    #[prost(bytes = "bytes", tag = 2)]
    pub node_bytes: Bytes,
}

#[derive(Message)]
pub struct OptionsRequest {
    #[prost(string, tag = 1)]
    pub id: String,
    /// Encoded options.
    #[prost(bytes = "vec", tag = 2)]
    pub defaults: Vec<u8>,
}

#[derive(Message)]
pub struct OptionsReply {
    /// Encoded options. Absent means the defaults.
    #[prost(bytes = "vec", optional, tag = 1)]
    pub options: Option<Vec<u8>>,
}
