//! The rules, without a cloud.

use std::sync::Arc;

use chrono::TimeDelta;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const WINDOW: i64 = 3;

fn node(number: u32) -> Node {
    Node {
        id: Some(number.to_string()),
        provider_id: None,
        state: NodeState::Running,
        zone: None,
        instance_type: None,
        weight: 1,
        weight_unknown: false,
        error: None,
    }
}

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) }
}

fn bounds() -> impl Strategy<Value = Bounds> {
    (proptest::option::of(0..20u32), proptest::option::of(0..20u32))
        .prop_map(|(min, room)| Bounds { min, max: room.map(|room| min.unwrap_or(0) + room) })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn bounds_only_narrow(outer in bounds(), inner in bounds()) {
        let Bounds { min, max } = outer.narrowed_by(inner);
        prop_assert!(min >= outer.min && max.unwrap_or(u32::MAX) <= outer.max.unwrap_or(u32::MAX));
        prop_assert!(min.unwrap_or(0) <= max.unwrap_or(u32::MAX));
    }

    /// One write a tick, each planned on a copy of the group that is up to a whole window old.
    #[test]
    fn however_reads_lag_no_node_is_lost_or_removed_twice(
        writes in proptest::collection::vec((0..=WINDOW as usize, any::<bool>(), 0..12u32), 1..40),
    ) {
        let mut truth = Group { target_size: 6, nodes: (0..6).map(node).collect(), ..Group::default() };
        let mut copies = Vec::new();
        let mut recent = RecentWrites::default();
        for (tick, (lag, grows, number)) in writes.into_iter().enumerate() {
            copies.push(Arc::new(truth.clone()));
            let group = &copies[tick.saturating_sub(lag)];
            let at = chrono::DateTime::UNIX_EPOCH + TimeDelta::seconds(tick as i64);
            recent.prune(at);
            prop_assert_eq!(recent.correct(group, at).target_size, truth.target_size);

            let removal = Change::Remove { ids: vec![number.to_string()], decrement: true, seen_in_service: false };
            let change = if grows { Change::Increase(1 + number % 2) } else { removal };
            let bounds = Bounds { min: Some(3), max: Some(1000) };
            let input = PlanInput {
                group,
                at,
                recent: &recent,
                bounds,
                removals_per_call: 1,
                members_verified: false,
                has_removed_nodes: false,
            };
            for step in input.plan(&change, None).map(|plan| plan.steps).unwrap_or_default() {
                if grows {
                    prop_assert_eq!(step.to, truth.target_size + 1 + number % 2);
                    let first = truth.nodes.len() as u32;
                    truth.nodes.extend((first..first + step.to - truth.target_size).map(node));
                    truth.target_size = step.to;
                } else {
                    let state = std::mem::replace(&mut truth.nodes[number as usize].state, NodeState::Deleting);
                    prop_assert_eq!(state, NodeState::Running);
                    truth.target_size -= 1;
                    prop_assert!(truth.target_size >= 3);
                }
                recent.record(&step, at + TimeDelta::seconds(WINDOW));
            }
        }
    }

    #[test]
    fn a_provider_id_names_its_instance(zone in "[a-z0-9-]{0,12}", id in "[a-z0-9.-]{1,30}") {
        for reference in [format!("aws:///{zone}/{id}"), format!(" qcloud:///{zone}/{id}\r\n"), format!("oci://{id}"), id.clone()] {
            prop_assert_eq!(instance_id_of(&reference), &id);
        }
    }

    #[test]
    fn a_taint_is_read_back_whole_or_not_at_all(value in "[a-z:=.]{0,8}", effect in "NoSchedule|NoExecute|[A-Za-z]{0,5}") {
        let known = effect.len() > 5;
        let expected = known.then(|| Taint { key: "k".into(), value: value.clone(), effect: effect.clone() });
        prop_assert_eq!(Taint::parse("k", &format!("{value}:{effect} ")), expected);
    }
}

#[test]
fn a_write_may_move_towards_a_limit_that_is_already_broken() {
    let limits: ResourceLimits = serde_json::from_str(r#"{"nodes": {"min": 5, "max": 8}}"#).unwrap();
    let allows = |before, after| {
        limits.check(Footprint::of(1, None), Footprint::of(before, None), Footprint::of(after, None)).is_ok()
    };
    assert_eq!(
        [allows(20, 19), allows(1, 2), allows(4, 7), allows(4, 8), allows(4, 3)],
        [true, true, true, false, false]
    );
}
