//! Resource limits need every group's template, so templates outlive the process.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider};
use serde_json::{Value, json};

use super::fixture::{Group, database, one, refused, with_cloud};
use crate::harness::{Setup, TestApp, eventually};

const AWS: Provider = Provider::Aws;
const TEMPLATES: &str = "DescribeLaunchTemplateVersions";
const LOOKUPS: [&str; 5] =
    [TEMPLATES, "DescribeLaunchConfigurations", "DescribeInstanceTypes", "DescribeInstanceTypeConfigs", "ListShapes"];

fn lookups(app: &TestApp) -> usize {
    LOOKUPS.iter().map(|action| app.sim.calls(action)).sum()
}

/// A thousand groups of one node and two CPUs, each with its own launch template.
async fn thousand(desired: u32) -> (Setup, Vec<String>) {
    let setup = Setup::new().await;
    let spec = GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(1) };
    let ids: Vec<_> = (0..1000).map(|_| setup.sim.groups().create(AWS, spec.clone())).collect();
    ids.iter().for_each(|id| setup.sim.groups().set_desired(id, desired));
    (with_cloud(setup, AWS, &ids, ""), ids)
}

#[tokio::test]
async fn after_a_restart_a_limit_over_a_thousand_groups_waits_for_no_other_groups_template() {
    // Each awaits a second node, which only its template can size.
    let (setup, ids) = thousand(2).await;
    let app = setup.start().await;
    let is_typed = |group: &Value| group["instance_type"].is_string();
    let all_typed = async || app.get("node-groups").await.ok()["items"].as_array().unwrap().iter().all(is_typed);
    eventually(all_typed, |typed| *typed).await;
    app.put("resource-limits", json!({"cpu": {"max": 4002}})).await.ok();

    let setup = app.stop().await;
    // Long enough for every template to expire.
    setup.clock.advance(std::time::Duration::from_secs(3600));
    setup.sim.fail(TEMPLATES, Fault::Hang);
    setup.sim.reset_calls();
    let app = setup.start().await;
    let group = Group::new(&app, &app.sim, AWS, &ids[0]);
    refused(&group.increase(2).await, 409, "limit-exceeded");
    group.increase(1).await.ok();
    assert!(app.sim.calls(TEMPLATES) <= 10, "{} lookups", app.sim.calls(TEMPLATES));
    app.sim.heal();
}

#[tokio::test]
async fn on_a_first_start_a_maximum_needs_no_template_of_a_group_that_has_its_nodes() {
    let (setup, ids) = thousand(1).await;
    // The background lookups stop at this one, with nearly all still to do.
    let gate = setup.sim.hold_next(TEMPLATES);
    let app = setup.start().await;
    gate.arrived().await;
    app.put("resource-limits", json!({"cpu": {"max": 2002}})).await.ok();
    let group = Group::new(&app, &app.sim, AWS, &ids[0]);
    refused(&group.increase(2).await, 409, "limit-exceeded");
    group.increase(1).await.ok();
    assert!(app.sim.calls(TEMPLATES) <= 60, "{} lookups", app.sim.calls(TEMPLATES));
    gate.release();
}

async fn a_stored_template_keeps_its_age_and_can_be_invalidated(provider: Provider) {
    let fixed = ["m5.xlarge", "S5.LARGE16", "VM.Standard2.2"][provider as usize];
    let (app, group) = one(provider, GroupSpec { instance_type: Some(fixed.into()), ..GroupSpec::default() }).await;
    let template = group.get("/template").await.ok();
    app.advance(300);

    let app = app.restart().await;
    let group = group.at(&app);
    app.sim.reset_calls();
    let reply = group.get("/template").await;
    assert_eq!((reply.ok(), lookups(&app), app.sim.calls("DescribeSubnets")), (template, 0, 0));
    assert!(reply.header("age").parse::<u32>().unwrap() >= 300);

    LOOKUPS.iter().for_each(|action| app.sim.fail(action, Fault::Denied));
    group.api.delete("cache?kind=templates").await.expect(204);
    let app = app.restart().await;
    assert_eq!(group.at(&app).get("/template").await.status, 502);
}

on_every_provider!(a_stored_template_keeps_its_age_and_can_be_invalidated);

#[tokio::test]
async fn a_stored_template_that_is_too_old_or_unreadable_is_looked_up_again() {
    for damage in ["UPDATE template_parts SET observed_at = 0", "UPDATE template_parts SET value = '7'"] {
        let (app, group) = one(AWS, GroupSpec::default()).await;
        group.get("/template").await.ok();
        let setup = app.stop().await;
        let damaged = sqlx::query(damage).execute(&mut database(&setup).await).await.unwrap();
        assert_eq!(damaged.rows_affected(), 2);
        setup.sim.groups().update(&group.id, |spec| spec.instance_type = Some("m5.xlarge".into()));

        let app = setup.start().await;
        assert_eq!(group.at(&app).get("/template").await.ok()["cpu"], 4);
        let setup = app.stop().await;
        let count = sqlx::query_scalar("SELECT count(*) FROM template_parts");
        let rows: u32 = count.fetch_one(&mut database(&setup).await).await.unwrap();
        assert_eq!(rows, 2, "the old type's row is dropped");
    }
}

#[tokio::test]
async fn templates_are_saved_while_serving_so_that_a_crash_keeps_them() {
    let (app, group) = one(AWS, GroupSpec::default()).await;
    group.get("/template").await.ok();
    let kinds = async || {
        let query = sqlx::query_scalar::<_, String>("SELECT kind FROM template_parts ORDER BY kind");
        query.fetch_all(&mut database(&app.setup).await).await.unwrap()
    };
    eventually(kinds, |kinds| *kinds == ["launch", "machine"]).await;
}

#[tokio::test]
async fn a_group_that_the_first_release_stored_still_gives_its_template() {
    let (app, group) = one(AWS, GroupSpec::sized(1)).await;
    let setup = app.stop().await;
    let taints = json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]);
    let machine = json!({"cpu": 4, "memory_mib": 8192, "gpu": 0, "architecture": null});
    let node = json!({"id": "i-1", "provider_id": null, "state": "running", "zone": null, "weight": 4, "error": null});
    let stored = json!({
        "id": group.id,
        "target_size": 4,
        "launch": {"sized": {"instance_type": null, "machine": machine}},
        "labels": {"team": "batch"},
        "taints": taints,
        "nodes": [node],
    });
    let replace = sqlx::query("UPDATE node_groups SET state = ?").bind(stored.to_string());
    replace.execute(&mut database(&setup).await).await.unwrap();

    setup.sim.fail("*", Fault::Unavailable);
    let app = setup.start().await;
    let group = group.at(&app);
    let template = group.get("/template").await.ok();
    assert_eq!((&template["cpu"], &template["taints"]), (&json!(4), &taints));
    assert_eq!(template["labels"]["team"], "batch");
    assert_eq!(group.get("").await.ok()["undelivered"], 0);
}
