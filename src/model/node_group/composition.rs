//! What a group adds up to at a given size. The cloud chooses which types to launch and which nodes
//! to keep, so each resource is counted as if it chose the worst for the limit in question.

use super::{Footprint, Machine};

/// Which way a count errs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimate {
    Most,
    Least,
}

impl Estimate {
    /// Of two descriptions of one machine, takes for each resource the figure that errs this way.
    pub fn choose(self, one: Machine, other: &Machine) -> Machine {
        Machine {
            cpu: self.pick(one.cpu, other.cpu),
            memory_mib: self.pick(one.memory_mib, other.memory_mib),
            gpu: self.pick(one.gpu, other.gpu),
            ..one
        }
    }

    pub fn pick<T: Ord>(self, one: T, other: T) -> T {
        match self {
            Self::Most => one.max(other),
            Self::Least => one.min(other),
        }
    }
}

/// A node's size, and how much of the target it meets.
#[derive(Clone, Debug)]
pub struct NodeSize {
    pub machine: Machine,
    pub weight: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Composition {
    /// The live members, with how many there are of each size.
    pub members: Vec<(NodeSize, u32)>,
    /// What the group may launch. Empty if that is not known.
    pub candidates: Vec<NodeSize>,
}

impl Composition {
    /// None if the members do not reach `size`, and nothing is known of the nodes that would.
    pub fn footprint(&self, size: u32, estimate: Estimate) -> Option<Footprint> {
        let mut total = Footprint::default();
        for (resource, sum) in total.0.iter_mut().enumerate() {
            let share = |node: &NodeSize| Share {
                amount: Footprint::of(1, Some(&node.machine)).0[resource].into(),
                weight: node.weight.max(1).into(),
            };
            let mut members: Vec<_> = self.members.iter().map(|(node, count)| (share(node), *count)).collect();
            // By amount per unit of weight, so that the worst members are the ones kept.
            members.sort_by(|(a, _), (b, _)| (a.amount * b.weight).cmp(&(b.amount * a.weight)));
            if estimate == Estimate::Most {
                members.reverse();
            }
            let mut amount = 0;
            let mut missing = u128::from(size);
            for (member, count) in members {
                let kept = missing.div_ceil(member.weight).min(count.into());
                amount += kept * member.amount;
                missing = missing.saturating_sub(kept * member.weight);
            }
            if missing > 0 {
                let candidates: Vec<_> = self.candidates.iter().map(share).collect();
                amount += launched(&candidates, missing, estimate)?;
            }
            *sum = amount.try_into().unwrap_or(u64::MAX);
        }
        Some(total)
    }
}

/// One resource of one node. Wide enough that no product overflows.
struct Share {
    amount: u128,
    weight: u128,
}

/// What new nodes that meet `missing` units bring. The cloud launches until they are met, even if
/// the last overshoots.
fn launched(candidates: &[Share], missing: u128, estimate: Estimate) -> Option<u128> {
    let first = candidates.first()?;
    let smallest = candidates.iter().map(|node| node.amount).min()?;
    let largest = candidates.iter().map(|node| node.amount).max()?;
    let is_even = candidates.iter().all(|node| node.weight == first.weight);
    match estimate {
        Estimate::Most if is_even => Some(missing.div_ceil(first.weight) * largest),
        Estimate::Least if is_even => Some(missing.div_ceil(first.weight) * smallest),
        // All but the last unit at the worst rate, and then the largest node.
        Estimate::Most => candidates.iter().map(|node| (missing - 1) * node.amount / node.weight + largest).max(),
        Estimate::Least => candidates.iter().map(|node| (missing * node.amount).div_ceil(node.weight)).min(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::node_group::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whatever_the_cloud_launches_lies_between_the_estimates(
            types in prop::collection::vec((1..64u32, 1..10u32), 1..4),
            picks in prop::collection::vec(any::<prop::sample::Index>(), 40),
            size in 0..40u32,
        ) {
            let sized = |&(cpu, weight): &(u32, u32)| NodeSize { machine: Machine { cpu, ..Machine::default() }, weight };
            let composition = Composition { members: Vec::new(), candidates: types.iter().map(sized).collect() };
            let mut real = Footprint::default();
            let mut met = 0;
            for node in picks.iter().map(|pick| pick.get(&composition.candidates)) {
                if met < size {
                    real = real.plus(Footprint::of(1, Some(&node.machine)));
                    met += node.weight;
                }
            }
            let least = composition.footprint(size, Estimate::Least).unwrap();
            let most = composition.footprint(size, Estimate::Most).unwrap();
            for resource in 0..4 {
                prop_assert!((least.0[resource]..=most.0[resource]).contains(&real.0[resource]));
                prop_assert!(types.len() > 1 || least.0[resource] == most.0[resource]);
            }
        }
    }
}
