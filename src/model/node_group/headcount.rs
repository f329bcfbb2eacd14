//! A group's size in nodes, which is all that an autoscaler can count in.

use super::{Bounds, Group, NodeFailure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headcount {
    /// How much of the cloud's target one node meets. Never zero.
    pub weight: u32,
    /// The nodes in service or on their way. Those that are leaving or stopped are not counted.
    pub target: u32,
    /// The part of `target` that has no instance yet.
    pub awaited: u32,
    /// The cloud's target, in its own units, less what removals have yet to take off it.
    pub units: u32,
}

/// Why a group's target is no number of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncountable {
    #[error("its target is no number of nodes, and the weight of one of its instance types is not known")]
    UnknownWeight,
    #[error("its instance types have different weights ({0} and {1}), so its target is no number of nodes")]
    MixedWeights(u32, u32),
}

impl Headcount {
    pub fn of(group: &Group, pending_decrement: u32) -> Result<Self, Uncountable> {
        let weight = only_weight(group)?;
        let units = group.target_size.saturating_sub(pending_decrement);
        let powered_off = group.nodes.iter().filter(|node| group.failure_of(node) == Some(NodeFailure::PoweredOff));
        let target = units.div_ceil(weight).saturating_sub(powered_off.count() as u32);
        let awaited = units.saturating_sub(group.delivered()).div_ceil(weight);
        Ok(Self { weight, target, awaited, units })
    }

    /// The fewest nodes that whole removals can leave.
    pub fn min(&self, bounds: Bounds) -> u32 {
        let min = bounds.min.unwrap_or(0);
        match self.units.checked_sub(min) {
            Some(room) => self.target.saturating_sub(room / self.weight),
            None => self.target + (min - self.units).div_ceil(self.weight),
        }
    }

    /// The most nodes that whole increases can reach. A group with no maximum is never grown.
    pub fn max(&self, bounds: Bounds) -> u32 {
        let max = bounds.max.unwrap_or(self.units);
        let nodes = match max.checked_sub(self.units) {
            Some(room) => self.target + room / self.weight,
            None => self.target.saturating_sub((self.units - max).div_ceil(self.weight)),
        };
        nodes.max(self.min(bounds))
    }
}

/// The weight that every live member has, and that every new node would have.
fn only_weight(group: &Group) -> Result<u32, Uncountable> {
    let choices = group.choices();
    let live = group.nodes.iter().filter(|node| node.is_live());
    let of_members = live.map(|node| (!node.weight_unknown).then_some(node.weight));
    let mut weights = choices.iter().map(|choice| choice.weight).chain(of_members);
    let first = weights.next().flatten().filter(|weight| *weight > 0).ok_or(Uncountable::UnknownWeight)?;
    match weights.find(|weight| *weight != Some(first)) {
        None => Ok(first),
        Some(None) => Err(Uncountable::UnknownWeight),
        Some(Some(other)) => Err(Uncountable::MixedWeights(first, other)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::node_group::{Launch, LaunchChoice};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_bounds_allow_exactly_the_steps_that_the_cloud_does(
            weight in 1u32..9, min in 0u32..20, below in 0u32..30, above in 0u32..30
        ) {
            let units = min + below;
            let max = units + above;
            let choice = LaunchChoice { launch: Launch::Unknown, template: None, weight: Some(weight) };
            let group = Group { target_size: units, overrides: vec![choice], ..Group::default() };
            let count = Headcount::of(&group, 0).unwrap();
            let bounds = Bounds { min: Some(min), max: Some(max) };

            prop_assert!(count.target * weight >= units && count.target * weight < units + weight);
            let grown = units + (count.max(bounds) - count.target) * weight;
            prop_assert!(grown <= max && grown + weight > max);
            let shrunk = units - (count.target - count.min(bounds)) * weight;
            prop_assert!(shrunk >= min && shrunk < min + weight);
        }
    }
}
