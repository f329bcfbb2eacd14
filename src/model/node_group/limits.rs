//! Limits on the sum of all of a cloud's groups.

use serde::{Deserialize, Serialize};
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

/// Virtual CPUs, MiB of memory, GPUs and nodes, in the order of [`ResourceLimits::ranges`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint(pub(super) [u64; 4]);

impl Footprint {
    pub fn of(nodes: u32, machine: Option<&Machine>) -> Self {
        let [cpu, memory, gpu] = machine.map_or([0; 3], |it| [it.cpu.into(), it.memory_mib, it.gpu.into()]);
        Self([cpu, memory, gpu, 1].map(|each| each.saturating_mul(nodes.into())))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])))
    }
}

impl ResourceLimits {
    /// Each with its name, and how many of a footprint's units make one of its own.
    fn ranges(&self) -> [(&'static str, ResourceRange, u64); 4] {
        [("cpu", self.cpu, 1), ("memory_gib", self.memory_gib, 1024), ("gpu", self.gpu, 1), ("nodes", self.nodes, 1)]
            .map(|(name, range, scale)| (name, range.unwrap_or_default(), scale))
    }

    pub fn validate(&self) -> Result<(), String> {
        match self.ranges().iter().find(|(_, range, _)| range.min.zip(range.max).is_some_and(|(min, max)| min > max)) {
            Some((name, ..)) => Err(format!("in `{name}`, `min` must not exceed `max`")),
            None => Ok(()),
        }
    }

    /// The names of the limits that could stop a write in this direction.
    pub fn facing(&self, growing: bool) -> impl Iterator<Item = &'static str> {
        let ranges = self.ranges().into_iter();
        ranges.filter_map(move |(name, range, _)| if growing { range.max } else { range.min }.map(|_| name))
    }

    /// A write may always move towards the limits, and is not held to one on something that it does not change.
    pub fn check(&self, others: Footprint, before: Footprint, after: Footprint) -> Result<(), String> {
        let total = others.plus(after);
        for (index, (name, range, scale)) in self.ranges().into_iter().enumerate() {
            let (before, after, total) = (before.0[index], after.0[index], total.0[index]);
            let above = range.max.filter(|max| after > before && total > u64::from(*max) * scale);
            let below = range.min.filter(|min| after < before && total < u64::from(*min) * scale);
            if let Some((side, limit)) = above.map(|max| ("above", max)).or(below.map(|min| ("below", min))) {
                let total = total as f64 / scale as f64;
                return Err(format!("this would bring the cloud's `{name}` to {total}, {side} its limit of {limit}"));
            }
        }
        Ok(())
    }
}
