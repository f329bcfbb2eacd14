//! Reads that EC2 has, of things that the simulator does not model. Only their dry runs succeed.

use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::World;

pub const READS: [&str; 23] = [
    "DescribeAccountAttributes",
    "DescribeAddresses",
    "DescribeDhcpOptions",
    "DescribeInstanceCreditSpecifications",
    "DescribeInstanceTypeOfferings",
    "DescribeInternetGateways",
    "DescribeKeyPairs",
    "DescribeLaunchTemplates",
    "DescribeManagedPrefixLists",
    "DescribeNatGateways",
    "DescribeNetworkAcls",
    "DescribePlacementGroups",
    "DescribeReservedInstances",
    "DescribeRouteTables",
    "DescribeSecurityGroupRules",
    "DescribeSnapshots",
    "DescribeSpotPriceHistory",
    "DescribeTransitGateways",
    "DescribeVolumeStatus",
    "DescribeVolumesModifications",
    "DescribeVpcAttribute",
    "DescribeVpcEndpoints",
    "DescribeVpcPeeringConnections",
];

pub fn refuse(_: &mut World, request: &Request) -> Answer {
    Err(Refusal::new("UnsupportedOperation", format!("The simulator does not model {}", request.action)))
}
