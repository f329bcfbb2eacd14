//! Pools are read one by one with bounded retries, and what OKE leaves out is never a panic or a guess.

use fleetgate::sim::{Fault, GroupSpec, Launches, OCI_COMPARTMENT, Provider, Rule};
use serde_json::json;

use super::fixture::{Cloud, each, items, sorted};
use crate::harness::Setup;

const GET: &str = "GetNodePool";
const LIST: &str = "ListNodePools";

async fn pools(specs: impl IntoIterator<Item = GroupSpec>) -> Cloud {
    Cloud::start(Setup::new().await, Provider::Oci, specs, "").await
}

/// Three pools with both tags, among others that each lack something. A page holds two.
async fn discovering() -> (Cloud, Vec<String>) {
    let setup = Setup::new().await;
    let groups = setup.sim.groups();
    groups.configure(|switches| switches.short_pages = Some(2));
    let defined =
        |value: &str| GroupSpec { defined_tags: [("Ops.scale".into(), value.into())].into(), ..GroupSpec::sized(1) };
    let deleted = GroupSpec { status: Some("DELETED".into()), ..defined("on").tag("team", "a") };
    for other in [defined("on"), defined("off").tag("team", "a"), GroupSpec::sized(1).tag("team", "a"), deleted] {
        groups.create(Provider::Oci, other);
    }
    let wanted = ["a", "b", "c"].map(|team| groups.create(Provider::Oci, defined("on").tag("team", team)));
    let lines =
        format!("compartment_id = {OCI_COMPARTMENT:?}\ndiscover_tags = {{ \"ops.scale\" = \"on\", team = \"*\" }}");
    (Cloud::start(setup, Provider::Oci, [], &lines).await, sorted(wanted.into()))
}

#[tokio::test]
async fn discovery_reads_every_page_and_needs_every_tag() {
    let (cloud, wanted) = discovering().await;
    cloud.post("refresh", json!({})).await;
    assert_eq!(each(&items(cloud.get("node-groups").await.ok()), "id"), wanted);
    assert_eq!(cloud.calls([LIST, GET]), [4, 3]);
}

#[tokio::test]
async fn a_listing_that_fails_on_any_page_hides_no_pool() {
    for (after, fault, calls) in [(0, Fault::Denied, 1), (2, Fault::Unavailable, 2 + 3), (3, Fault::Truncated, 3 + 3)] {
        let (cloud, wanted) = discovering().await;
        cloud.sim.inject(Rule::new(LIST, fault).after(after));
        assert!(cloud.post("refresh", json!({})).await.status >= 500);
        assert_eq!(cloud.sim.calls(LIST), calls);
        assert_eq!(each(&items(cloud.get("node-groups").await.ok()), "id"), wanted);
    }
}

#[tokio::test]
async fn a_pool_that_is_gone_is_not_served_from_the_cache() {
    for is_still_listed in [false, true] {
        let cloud = pools([GroupSpec::sized(2)]).await;
        let node = cloud.members().remove(0);
        if is_still_listed {
            cloud.groups().update(&cloud.id, |spec| spec.status = Some("DELETED".into()));
        } else {
            cloud.groups().delete(&cloud.id);
        }
        cloud.post("refresh", json!({})).await;
        cloud.get(cloud.path("/target-size")).await.problem(404, "not-found");
        cloud.get(cloud.path("/nodes")).await.problem(404, "not-found");
        cloud.get(format!("instances/{node}/node-group")).await.problem(404, "no-node-group");
        assert_eq!(cloud.sim.calls(GET), 1);
    }
}

#[tokio::test]
async fn a_pool_without_a_size_or_with_a_bad_bound_has_an_error_of_its_own() {
    let bad = [
        (GroupSpec { malformed: true, ..GroupSpec::sized(1) }, "no size"),
        (GroupSpec::sized(1).tag("maxSize", "ten"), "tag maxSize"),
        (GroupSpec::sized(1).tag("minSize", "5").tag("maxSize", "4"), "exceeds"),
    ];
    for (spec, cause) in bad {
        let cloud = pools([spec, GroupSpec::sized(2).tag("maxSize", " 7 ")]).await;
        let listed = items(cloud.get("node-groups").await.ok());
        let [bad, good] = [0, 1].map(|index| listed.iter().find(|pool| pool["id"] == cloud.ids[index]).unwrap());
        assert!(bad["target_size"].is_null() && bad["error"].to_string().contains(cause), "{bad}");
        assert_eq!((&good["target_size"], &good["max_size"]), (&json!(2), &json!(7)));
        assert!(cloud.increase(1).await.text.contains(cause));
        assert_eq!(cloud.sim.calls("UpdateNodePool"), 0);
    }
}

#[tokio::test]
async fn a_failing_pool_gets_three_attempts_and_the_others_one() {
    for fault in [Fault::Unavailable, Fault::Throttle] {
        let cloud = pools(vec![GroupSpec::sized(1); 3]).await;
        cloud.sim.inject(Rule::new(GET, fault).containing(&cloud.id));
        cloud.groups().set_desired(&cloud.ids[2], 4);
        cloud.post("refresh", json!({})).await;
        assert_eq!(cloud.sim.calls(GET), 3 + 2);
        assert_eq!(cloud.get(format!("node-groups/{}", cloud.ids[2])).await.ok()["target_size"], 4);
    }
}

#[tokio::test]
async fn one_attempt_is_enough_to_fail_cleanly() {
    let cloud = Cloud::start(Setup::new().await, Provider::Oci, [GroupSpec::sized(1)], "max_attempts = 1").await;
    cloud.sim.fail(GET, Fault::DropRequest);
    cloud.get(cloud.path("")).no_cache().await.problem(503, "cloud-unavailable");
    assert_eq!(cloud.sim.calls(GET), 1);
}

#[tokio::test]
async fn nodes_without_ids_show_their_error_and_belong_to_no_lookup() {
    let spec = GroupSpec { launches: Launches::Fail("The limit is reached.".into()), ..GroupSpec::sized(2) };
    let cloud = pools(vec![spec; 2]).await;
    cloud.ids.iter().for_each(|id| cloud.groups().set_desired(id, 4));
    cloud.post("refresh", json!({})).await;
    let nodes = items(cloud.get(cloud.path("/nodes")).await.ok());
    assert_eq!(each(&nodes, "state"), ["failed", "failed", "running", "running"]);
    let error = json!({ "code": "LimitExceeded", "message": "The limit is reached.", "out_of_capacity": true });
    assert_eq!(nodes.iter().filter(|node| node["id"].is_null() && node["error"] == error).count(), 2);
    for id in ["%20", "oci:%2F%2F"] {
        cloud.get(format!("instances/{id}/node-group")).await.problem(400, "invalid-request");
    }
    cloud.get("instances/null/node-group").await.problem(404, "no-node-group");
    assert_eq!(cloud.sim.total_calls(), 2);

    for id in [json!(null), json!("")] {
        let reply = cloud.post(cloud.path("/remove-nodes"), json!({ "ids": [id] })).await;
        assert!(reply.problem(400, "invalid-request").contains("decrease-target"), "{}", reply.text);
    }
    assert_eq!(cloud.decrease(2).await.ok()["target_size"], 2);
    assert_eq!((cloud.calls(["DeleteNode", "UpdateNodePool"]), cloud.removal_causes()), ([0, 1], vec![]));
}

#[tokio::test]
async fn a_node_in_any_state_but_leaving_still_fills_the_pool() {
    let cloud = pools([GroupSpec::sized(5)]).await;
    for (id, word) in cloud.members().iter().zip(["CREATING", "UPDATING", "FAILING", "INACTIVE", "SOMETHING_NEW"]) {
        cloud.groups().update_node(&cloud.id, id, |node| node.wire_state = Some(word.into()));
    }
    assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["creating", "creating", "failed", "failed", "running"]);
    cloud.decrease(1).await.problem(409, "would-remove-nodes");
    assert_eq!(cloud.sim.calls("UpdateNodePool"), 0);
}

#[tokio::test]
async fn a_node_is_found_with_or_without_the_provider_prefix() {
    let cloud = pools(vec![GroupSpec::sized(1); 2]).await;
    let node = &cloud.members()[0];
    for prefix in ["", "oci:%2F%2F"] {
        assert_eq!(cloud.get(format!("instances/{prefix}{node}/node-group")).await.ok()["id"], cloud.id);
    }
    assert_eq!(cloud.sim.total_calls(), 0);
}

#[tokio::test]
async fn only_a_fixed_shape_costs_a_call() {
    for (shape, cpu, gib, gpu, architecture, calls) in [
        ("VM.Standard.E4.Flex", 6, 20, 0, "amd64", 0),
        ("VM.Standard.A1.Flex", 3, 20, 0, "arm64", 0),
        ("VM.Standard.A2.Flex", 6, 20, 0, "arm64", 0),
        ("VM.Standard2.2", 4, 30, 0, "amd64", 1),
        ("VM.GPU.A10.1", 30, 240, 1, "amd64", 1),
    ] {
        let spec = GroupSpec {
            instance_type: Some(shape.into()),
            shape_config: (3.0, 20.0),
            labels: [("team".into(), "data".into())].into(),
            taints: [("dedicated".into(), "data:NoExecute".into())].into(),
            ..GroupSpec::default()
        };
        let cloud = pools([spec.clone(), spec]).await;
        for id in &cloud.ids {
            let template = cloud.get(format!("node-groups/{id}/template")).await.ok();
            let fields = ["instance_type", "cpu", "memory_mib", "gpu", "architecture", "zone"].map(|it| &template[it]);
            assert_eq!(json!(fields), json!([shape, cpu, gib * 1024, gpu, architecture, "US-ASHBURN-AD-1"]));
            assert_eq!(template["labels"]["team"], "data");
            let mut taints = vec![json!({ "key": "dedicated", "value": "data", "effect": "NoExecute" })];
            taints.extend((gpu > 0).then(|| json!({ "key": "nvidia.com/gpu", "value": "", "effect": "NoSchedule" })));
            assert_eq!(template["taints"], json!(taints));
        }
        assert_eq!(cloud.sim.calls("ListShapes"), calls, "{shape}");
    }
}

#[tokio::test]
async fn a_shape_that_is_not_offered_is_an_error_and_not_a_missing_pool() {
    let cloud = pools([GroupSpec { instance_type: Some("VM.Retired1.1".into()), ..GroupSpec::default() }]).await;
    let detail = cloud.get(cloud.path("/template")).await.problem(502, "cloud-error");
    assert!(detail.contains("VM.Retired1.1"), "{detail}");
    assert_eq!(cloud.sim.calls("ListShapes"), 1);
}

#[tokio::test]
async fn what_only_aws_has_is_unsupported() {
    for provider in super::fixture::BOTH {
        let cloud = Cloud::one(provider, GroupSpec::sized(1)).await;
        for path in ["instances", "reservations", "node-classes"] {
            cloud.get(path).await.problem(422, "unsupported");
        }
        assert_eq!(cloud.sim.total_calls(), 0);
    }
}
