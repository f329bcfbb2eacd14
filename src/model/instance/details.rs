//! What an operator reads from DescribeInstances. A field that EC2 leaves out or empty is null.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

/// An EC2 instance.
#[derive(Clone, Debug, Default, Hash, Serialize, ToSchema)]
#[schema(as = Instance)]
pub struct Details {
    #[schema(example = "i-0123456789abcdef0")]
    pub id: String,
    /// `pending`, `running`, `shutting-down`, `terminated`, `stopping` or `stopped`.
    #[schema(example = "running")]
    pub state: String,
    pub state_reason: Option<StateReason>,
    #[schema(example = "m7g.large")]
    pub instance_type: Option<String>,
    #[schema(example = "us-east-1a")]
    pub zone: Option<String>,
    #[schema(example = "ami-0123456789abcdef0")]
    pub image_id: Option<String>,
    #[schema(example = "arm64")]
    pub architecture: Option<String>,
    pub launch_time: Option<DateTime<Utc>>,
    /// `spot`, `scheduled` or `capacity-block`; null for an on-demand instance.
    pub lifecycle: Option<String>,
    pub capacity_reservation_id: Option<String>,
    #[schema(example = "10.0.1.17")]
    pub private_ip: Option<String>,
    pub public_ip: Option<String>,
    pub private_dns_name: Option<String>,
    pub public_dns_name: Option<String>,
    pub vpc_id: Option<String>,
    pub subnet_id: Option<String>,
    pub key_name: Option<String>,
    /// The ARN of its IAM instance profile.
    pub instance_profile: Option<String>,
    #[schema(example = json!({"Name": "web-1", "team": "web"}))]
    pub tags: BTreeMap<String, String>,
    pub security_groups: Vec<SecurityGroup>,
    pub network_interfaces: Vec<NetworkInterface>,
    pub block_devices: Vec<BlockDevice>,
    /// The launch request that it came from; not a capacity reservation.
    #[schema(example = "r-0123456789abcdef0")]
    pub reservation_id: Option<String>,
    #[schema(example = "123456789012")]
    pub owner_id: Option<String>,
    /// The service that launched it on the owner's behalf.
    pub requester_id: Option<String>,
}

/// Why an instance last changed state.
#[derive(Clone, Debug, Hash, Serialize, ToSchema)]
pub struct StateReason {
    pub code: Option<String>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Hash, Serialize, ToSchema)]
pub struct SecurityGroup {
    pub id: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Hash, Serialize, ToSchema)]
pub struct NetworkInterface {
    pub id: Option<String>,
    pub device_index: Option<u32>,
    pub subnet_id: Option<String>,
    pub mac_address: Option<String>,
    pub private_ips: Vec<String>,
    pub public_ip: Option<String>,
    /// Of all its private addresses.
    #[serde(skip)]
    pub public_ips: Vec<String>,
    pub ipv6_addresses: Vec<String>,
    pub security_group_ids: Vec<String>,
}

#[derive(Clone, Debug, Hash, Serialize, ToSchema)]
pub struct BlockDevice {
    pub device_name: Option<String>,
    pub volume_id: Option<String>,
    pub status: Option<String>,
    pub delete_on_termination: Option<bool>,
}

impl NetworkInterface {
    /// Its public and its IPv6 addresses. One may come twice.
    pub fn other_addresses(&self) -> impl Iterator<Item = &String> {
        self.public_ip.iter().chain(&self.public_ips).chain(&self.ipv6_addresses)
    }
}
