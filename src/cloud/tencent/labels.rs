//! The labels that TKE gives a node.

use crate::model::node_group::Group;
use crate::model::node_group::labels::{self, Labels};

/// Cluster Autoscaler reads a tag `tencentcloud:NAME` as the label `NAME`.
pub const TAG_PREFIX: &str = "tencentcloud:";

/// Nodes are labelled with a short name that the gateway's calls do not give. In any other region
/// the label is left out.
const SHORT_REGIONS: [(&str, &str); 8] = [
    ("ap-beijing", "bj"),
    ("ap-chengdu", "cd"),
    ("ap-chongqing", "cq"),
    ("ap-guangzhou", "gz"),
    ("ap-hongkong", "hk"),
    ("ap-nanjing", "nj"),
    ("ap-shanghai", "sh"),
    ("ap-singapore", "sg"),
];

pub fn add(labels: &mut Labels, group: &Group, region: &str, zone: Option<&str>) {
    let short_region = SHORT_REGIONS.iter().find(|(name, _)| *name == region).map(|(_, short)| *short);
    labels.add(labels::REGION, short_region);
    labels.add("topology.com.tencent.cloud.csi.cbs/zone", zone);
    labels.add("cloud.tencent.com/auto-scaling-group-id", Some(&group.id));
    labels.add_beta_names();
}
