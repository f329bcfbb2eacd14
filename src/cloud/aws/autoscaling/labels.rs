//! The labels that AWS's controllers and EKS give a node.

use crate::model::node_group::Group;
use crate::model::node_group::labels::{self, Labels};

/// Cluster Autoscaler reads a tag `eks:NAME` as the label `NAME`.
pub const TAG_PREFIX: &str = "eks:";

pub fn add(labels: &mut Labels, group: &Group, region: &str) {
    labels.add(labels::REGION, Some(region));
    labels.copy(labels::ZONE, "topology.ebs.csi.aws.com/zone");
    labels.add("eks.amazonaws.com/nodegroup", group.tags.get("eks:nodegroup-name"));
}
