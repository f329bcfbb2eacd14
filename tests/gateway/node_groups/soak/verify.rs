//! Matches what callers were told with what the cloud did, one for one.

use std::collections::HashMap;

use fleetgate::sim::{RemovalCause, Sim};
use serde_json::Value;

use super::callers::Acknowledged;
use crate::harness::eventually;
use crate::node_groups::fixture::{Group, outcomes};

pub async fn verify(group: &Group, sim: &Sim, acknowledged: &[Acknowledged]) {
    let operations: Vec<&Value> = acknowledged.iter().flat_map(|caller| &caller.operations).collect();
    let recorded = all_operations(group).await;
    let recorded = recorded.iter().filter(|it| it["state"] != "rejected");
    let recorded: HashMap<_, _> = recorded.map(|operation| (&operation["id"], &operation["state"])).collect();
    assert_eq!(recorded, operations.iter().map(|it| (&it["id"], &it["state"])).collect(), "{}", group.id);

    let mut told_resizes = Vec::new();
    let mut told_nodes = Vec::new();
    let mut forced_out = 0;
    for operation in &operations {
        let [before, after] = ["previous_target_size", "target_size"].map(|it| operation[it].as_u64().unwrap() as u32);
        let summary = operation["summary"].as_str().unwrap();
        match operation["kind"].as_str().unwrap() {
            "increase" => assert_eq!(summary, format!("increase by {}", after - before)),
            "decrease-target" => assert_eq!(summary, format!("decrease the target by {}", before - after)),
            _ if summary.ends_with("forced") => forced_out += before.saturating_sub(after) as usize,
            _ => {}
        }
        if operation["kind"] != "remove-nodes" && before != after {
            told_resizes.push((before, after));
        }
        let nodes = operation["nodes"].as_array().unwrap().iter().zip(outcomes(operation));
        told_nodes
            .extend(nodes.filter(|(_, it)| *it == "removed").map(|(node, _)| node["id"].as_str().unwrap().to_owned()));
    }
    let applied = sim.groups().writes(&group.id);
    let resizes = applied.iter().filter(|write| write.node.is_none() && write.desired_before != write.desired_after);
    let mut resizes: Vec<_> = resizes.map(|write| (write.desired_before, write.desired_after)).collect();
    let mut nodes: Vec<String> = applied.iter().filter_map(|write| write.node.clone()).collect();
    for list in [&mut resizes, &mut told_resizes] {
        list.sort_unstable();
    }
    for list in [&mut nodes, &mut told_nodes] {
        list.sort_unstable();
    }
    assert_eq!((&resizes, &nodes), (&told_resizes, &told_nodes), "{}", group.id);
    assert!(nodes.windows(2).all(|pair| pair[0] != pair[1]), "a node lowered the size twice");
    assert_eq!(group.victims(), forced_out, "{}: only force lets the cloud choose nodes", group.id);
    for removal in sim.groups().removals(&group.id).iter().filter(|it| it.cause != RemovalCause::ScaleIn) {
        let was_named = acknowledged.iter().any(|caller| caller.named.contains(&removal.node));
        assert!(was_named && removal.cause == RemovalCause::Named, "{removal:?}");
    }
    eventually(async || group.size().await, |size| *size == group.desired()).await;
}

async fn all_operations(group: &Group) -> Vec<Value> {
    let mut all = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = group.api.get(format!("/v1/operations?node_group={}&limit=10000{cursor}", group.id)).await.ok();
        all.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next_cursor"].as_str() else { return all };
        cursor = format!("&cursor={next}");
    }
}
