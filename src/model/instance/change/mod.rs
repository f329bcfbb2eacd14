//! What changed on an instance between two reads of it.

mod holders;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::holders::{AddressHolder, AddressMove, holders};
use super::{Details, InstanceId};

/// A difference between two reads of an instance.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = InstanceChange)]
pub struct Change {
    #[schema(example = "aws")]
    pub cloud: String,
    #[schema(example = "i-0123456789abcdef0")]
    pub instance: String,
    pub kind: ChangeKind,
    /// EC2 showed the old values at this time or later.
    pub after: DateTime<Utc>,
    /// EC2 showed the new values by this time.
    pub before: DateTime<Utc>,
    pub fields: ChangedFields,
}

/// An arrival has no old values, and a departure no new ones. A terminated instance departs when EC2 stops listing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = InstanceChangeKind)]
pub enum ChangeKind {
    Arrived,
    Changed,
    Departed,
}

/// Only the fields that changed are present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ChangedFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<TextChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<TextChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_id: Option<TextChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_profile: Option<TextChange>,
    /// Private, public and IPv6, of all its interfaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addresses: Option<ListChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_interfaces: Option<ListChange>,
    /// Of all its interfaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_groups: Option<ListChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes: Option<ListChange>,
    /// By key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, TextChange>,
}

/// Null means that there was, or is, no value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TextChange {
    #[schema(required, example = "running")]
    pub old: Option<String>,
    #[schema(required, example = "stopped")]
    pub new: Option<String>,
}

/// Both lists are whole, and sorted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ListChange {
    pub old: Vec<String>,
    pub new: Vec<String>,
}

/// Which changes to list. All that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct ChangeFilter {
    pub instance: Option<InstanceId>,
    /// Those of every instance that has or had it.
    pub address: Option<IpAddr>,
    /// A change is listed if it may have happened between these two.
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// Where a change stands among all: the newest first, then by cloud.
#[derive(Clone, Debug)]
pub struct ChangePosition {
    pub before: DateTime<Utc>,
    pub cloud: String,
    pub instance: InstanceId,
}

impl ChangeKind {
    pub fn of(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Arrived,
            (true, true) => Self::Changed,
            (true, false) => Self::Departed,
        }
    }
}

impl ChangedFields {
    /// An instance that is not there has no values. `None` if they differ in nothing that is recorded.
    pub fn between(old: Option<&Details>, new: Option<&Details>) -> Option<Self> {
        let text = |value: &dyn Fn(&Details) -> Option<&String>| {
            let (old, new) = (old.and_then(value), new.and_then(value));
            (old != new).then(|| TextChange { old: old.cloned(), new: new.cloned() })
        };
        let list = |values: fn(&Details) -> BTreeSet<&String>| {
            let [old, new] = [old, new].map(|details| details.map(values).unwrap_or_default());
            let owned = |values: BTreeSet<&String>| values.into_iter().cloned().collect();
            (old != new).then(|| ListChange { old: owned(old), new: owned(new) })
        };
        let keys = old.into_iter().chain(new).flat_map(|details| details.tags.keys());
        let fields = Self {
            state: text(&|details| Some(&details.state)),
            instance_type: text(&|details| details.instance_type.as_ref()),
            image_id: text(&|details| details.image_id.as_ref()),
            instance_profile: text(&|details| details.instance_profile.as_ref()),
            addresses: list(addresses),
            network_interfaces: list(|details| details.network_interfaces.iter().flat_map(|it| &it.id).collect()),
            security_groups: list(security_groups),
            volumes: list(|details| details.block_devices.iter().flat_map(|device| &device.volume_id).collect()),
            tags: keys.filter_map(|key| text(&|details| details.tags.get(key)).map(|it| (key.clone(), it))).collect(),
        };
        (fields != Self::default()).then_some(fields)
    }
}

impl ListChange {
    pub fn added(&self) -> impl Iterator<Item = &String> {
        self.new.iter().filter(|value| self.old.binary_search(value).is_err())
    }

    pub fn removed(&self) -> impl Iterator<Item = &String> {
        self.old.iter().filter(|value| self.new.binary_search(value).is_err())
    }
}

fn addresses(details: &Details) -> BTreeSet<&String> {
    let interfaces = details.network_interfaces.iter();
    let of_interfaces = interfaces.flat_map(|it| it.private_ips.iter().chain(it.other_addresses()));
    of_interfaces.chain(&details.private_ip).chain(&details.public_ip).collect()
}

fn security_groups(details: &Details) -> BTreeSet<&String> {
    let of_interfaces = details.network_interfaces.iter().flat_map(|it| &it.security_group_ids);
    of_interfaces.chain(details.security_groups.iter().flat_map(|group| &group.id)).collect()
}
