//! Limits on the sum of all of a cloud's groups.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::Machine;

/// Bounds on what the target sizes of all groups of a cloud add up to. Whatever is absent is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"cpu": {"max": 2000}, "nodes": {"min": 3, "max": 500}}))]
pub struct ResourceLimits {
    /// Virtual CPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<ResourceRange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_gib: Option<ResourceRange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<ResourceRange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<ResourceRange>,
}

/// `min` stops writes that shrink, and `max` writes that grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceRange {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = Int64, maximum = 4294967295u32)]
    pub min: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = Int64, maximum = 4294967295u32)]
    pub max: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum LimitError {
    #[error("in `{0}`, `min` must not exceed `max`")]
    EmptyRange(Resource),
    #[error("this would bring the cloud's `{resource}` to {total}, above its limit of {max}")]
    Above { resource: Resource, total: f64, max: u32 },
    #[error("this would bring the cloud's `{resource}` to {total}, below its limit of {min}")]
    Below { resource: Resource, total: f64, min: u32 },
}

/// Displayed as its field in [`ResourceLimits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Resource {
    Cpu,
    MemoryGib,
    Gpu,
    Nodes,
}

/// An amount of each [`Resource`], in their order. Memory is in MiB.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint(pub(super) [u64; 4]);

impl Footprint {
    pub fn of(nodes: u32, machine: Option<&Machine>) -> Self {
        let one_node = match machine {
            Some(machine) => [machine.cpu.into(), machine.memory_mib, machine.gpu.into(), 1],
            None => [0, 0, 0, 1],
        };
        Self(one_node.map(|amount| amount.saturating_mul(nodes.into())))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])))
    }

    /// In the unit of the resource's limit.
    fn amount(self, resource: Resource) -> f64 {
        let amount = self.0[resource as usize] as f64;
        if resource == Resource::MemoryGib { amount / 1024.0 } else { amount }
    }
}

impl ResourceLimits {
    fn range(&self, resource: Resource) -> ResourceRange {
        let range = match resource {
            Resource::Cpu => self.cpu,
            Resource::MemoryGib => self.memory_gib,
            Resource::Gpu => self.gpu,
            Resource::Nodes => self.nodes,
        };
        range.unwrap_or_default()
    }

    pub fn validate(&self) -> Result<(), LimitError> {
        for resource in Resource::iter() {
            if let ResourceRange { min: Some(min), max: Some(max) } = self.range(resource)
                && min > max
            {
                return Err(LimitError::EmptyRange(resource));
            }
        }
        Ok(())
    }

    /// The resources whose limits could stop a group from going from one size to another.
    pub fn limiting(&self, from: u32, to: u32) -> Vec<Resource> {
        let could_stop = |resource: &Resource| {
            let ResourceRange { min, max } = self.range(*resource);
            (to > from && max.is_some()) || (to < from && min.is_some())
        };
        Resource::iter().filter(could_stop).collect()
    }

    /// Checks one group's change from `before` to `after`. A write may always move towards the
    /// allowed range, and a limit on a resource that it does not change cannot stop it.
    pub fn check(&self, others: Footprint, before: Footprint, after: Footprint) -> Result<(), LimitError> {
        for resource in Resource::iter() {
            let range = self.range(resource);
            let total = others.plus(after).amount(resource);
            let change = after.0[resource as usize].cmp(&before.0[resource as usize]);
            if let Some(max) = range.max
                && change.is_gt()
                && total > max.into()
            {
                return Err(LimitError::Above { resource, total, max });
            }
            if let Some(min) = range.min
                && change.is_lt()
                && total < min.into()
            {
                return Err(LimitError::Below { resource, total, min });
            }
        }
        Ok(())
    }
}
