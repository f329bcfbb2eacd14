//! The RPCs that read. None waits, and none calls the cloud.

use super::messages::{
    self, ErrorClass, GpuLabelReply, GpuTypesReply, GroupForNodeReply, GroupForNodeRequest, GroupRequest,
    InstanceError, InstanceStatus, InstancesReply, NodeGroup, NodeGroupsReply, OptionsReply, OptionsRequest,
    TargetSizeReply, TemplateReply,
};
use super::{options, template_node};
use crate::error::Error;
use crate::model::node_group::Fault;
use crate::service::node_groups::autoscaler::{Autoscaler, ClusterNode, Instance, InstanceState, Offer};

/// The autoscaler puts it on a node that it has made up for a listed id.
const MADE_UP_ANNOTATION: &str = "k8s.io/cluster-autoscaler/fake-node-reason";
/// Of a cloud's code and of its message, which a thousand placeholders may each repeat.
const MAX_ERROR_BYTES: usize = 500;

pub fn node_groups(autoscaler: &Autoscaler, (): ()) -> Result<NodeGroupsReply, Error> {
    Ok(NodeGroupsReply { groups: autoscaler.list()?.iter().map(|offer| node_group(offer)).collect() })
}

pub fn group_for_node(autoscaler: &Autoscaler, request: GroupForNodeRequest) -> Result<GroupForNodeReply, Error> {
    let offer = request.node.and_then(|node| autoscaler.group_of(&node.into()));
    Ok(GroupForNodeReply { group: offer.as_deref().map(node_group) })
}

pub fn gpu_label(autoscaler: &Autoscaler, (): ()) -> Result<GpuLabelReply, Error> {
    Ok(GpuLabelReply { label: autoscaler.gpu_label().to_owned() })
}

pub fn gpu_types(autoscaler: &Autoscaler, (): ()) -> Result<GpuTypesReply, Error> {
    Ok(GpuTypesReply { types: autoscaler.gpu_types().into_iter().map(|name| (name, ())).collect() })
}

pub fn target_size(autoscaler: &Autoscaler, request: GroupRequest) -> Result<TargetSizeReply, Error> {
    Ok(TargetSizeReply { target_size: signed(autoscaler.group(&request.id)?.count.target) })
}

pub fn instances(autoscaler: &Autoscaler, request: GroupRequest) -> Result<InstancesReply, Error> {
    Ok(InstancesReply { instances: autoscaler.instances(&request.id)?.into_iter().map(instance).collect() })
}

pub fn template(autoscaler: &Autoscaler, request: GroupRequest) -> Result<TemplateReply, Error> {
    let node = template_node::encode(&*autoscaler.template(&request.id)?, &autoscaler.settings().reserved);
    Ok(TemplateReply { node_info: node.clone(), node_bytes: node })
}

pub fn options(autoscaler: &Autoscaler, request: OptionsRequest) -> Result<OptionsReply, Error> {
    Ok(OptionsReply { options: options::with_overrides(request.defaults, &autoscaler.group(&request.id)?.options) })
}

impl From<messages::ClusterNode> for ClusterNode {
    fn from(node: messages::ClusterNode) -> Self {
        Self { is_unregistered: node.annotations.contains_key(MADE_UP_ANNOTATION), provider_id: node.provider_id }
    }
}

fn node_group(offer: &Offer) -> NodeGroup {
    NodeGroup {
        id: offer.id().to_owned(),
        min_size: signed(offer.min_size),
        max_size: signed(offer.max_size),
        debug: format!("{} ({}:{})", offer.id(), offer.min_size, offer.max_size),
    }
}

fn instance(Instance { id, state }: Instance) -> messages::Instance {
    let (state, error) = match state {
        InstanceState::Creating => (messages::InstanceState::Creating, None),
        InstanceState::LaunchFailed(fault) => (messages::InstanceState::Creating, Some(instance_error(&fault))),
        InstanceState::Running => (messages::InstanceState::Running, None),
        InstanceState::Deleting => (messages::InstanceState::Deleting, None),
    };
    messages::Instance { id, status: InstanceStatus { state: state.into(), error } }
}

fn instance_error(fault: &Fault) -> InstanceError {
    let (class, default_code) = if fault.out_of_capacity {
        (ErrorClass::OutOfCapacity, "OutOfCapacity")
    } else {
        (ErrorClass::Other, "LaunchFailed")
    };
    let code = fault.code.as_deref().filter(|code| !code.is_empty()).unwrap_or(default_code);
    let shortened = |text: &str| text[..text.floor_char_boundary(MAX_ERROR_BYTES)].to_owned();
    InstanceError { code: shortened(code), message: shortened(&fault.message), class: class.into() }
}

fn signed(size: u32) -> i32 {
    size.try_into().unwrap_or(i32::MAX)
}
