//! Increases and decreases, and what binds them.

use fleetgate::sim::{GroupSpec, Launches, Provider};
use serde_json::json;

use super::super::fixture::LAG_WINDOW;
use super::{assert_refused, one, stalled, start_with};
use crate::harness::grpc::{FAILED_PRECONDITION, INVALID_ARGUMENT, PERMISSION_DENIED, RESOURCE_EXHAUSTED};

on_every_provider!(
    an_increase_shows_at_once_and_is_recorded_under_the_autoscalers_name,
    a_decrease_cancels_what_it_can,
    a_decrease_spares_nodes_that_have_arrived_unseen,
    a_decrease_stops_at_the_minimum,
    a_frozen_group_is_fixed_in_size,
);

async fn an_increase_shows_at_once_and_is_recorded_under_the_autoscalers_name(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(2).bounds(0, 5)).await;
    app.sim.groups().freeze_reads(&group.id);
    blue.increase(&group, 3).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired(), group.writes()), (5, 5, 1));
    let operation = group.operations().await.remove(0);
    assert_eq!((&operation["client"], &operation["state"]), (&json!("blue"), &json!("applied")));

    app.sim.groups().thaw_reads(&group.id);
    assert_refused(blue.increase(&group, 1).await, FAILED_PRECONDITION, "maximum of 5");
    for delta in [0, -1, i32::MAX.into()] {
        assert_eq!(blue.increase(&group, delta).await.unwrap_err().code, INVALID_ARGUMENT);
    }
    assert_refused(blue.decrease(&group, 1).await, INVALID_ARGUMENT, "negative");
    assert_eq!(group.writes(), 1);
}

async fn a_decrease_cancels_what_it_can(provider: Provider) {
    let (app, blue, group) = stalled(provider, 2).await;
    blue.increase(&group, 3).await.unwrap();
    blue.decrease(&group, -1).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired()), (4, 4));
    blue.decrease(&group, i32::MIN.into()).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired(), group.victims()), (2, 2, 0));

    app.sim.reset_calls();
    blue.decrease(&group, -1).await.unwrap();
    assert_eq!((group.desired(), group.writes()), (2, 0));
}

async fn a_decrease_spares_nodes_that_have_arrived_unseen(provider: Provider) {
    let (app, blue, group) = stalled(provider, 0).await;
    blue.increase(&group, 3).await.unwrap();
    app.sim.groups().deliver(&group.id, 2);
    blue.decrease(&group, -3).await.unwrap();
    assert_eq!((group.desired(), group.members().len(), group.victims()), (2, 2, 0));
}

async fn a_decrease_stops_at_the_minimum(provider: Provider) {
    let (_app, blue, group) = stalled(provider, 0).await;
    blue.increase(&group, 5).await.unwrap();
    group.put("/registration", json!({"min_size": 2})).await.expect(201);
    blue.decrease(&group, -5).await.unwrap();
    assert_eq!(group.desired(), 2);
}

async fn a_frozen_group_is_fixed_in_size(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(3).bounds(1, 9)).await;
    let freeze = app.post("/v1/freezes", json!({"reason": "incident"})).await.expect(201);
    assert_eq!(blue.groups().await.unwrap(), [(group.id.clone(), 3, 3)]);
    assert_refused(blue.increase(&group, 1).await, FAILED_PRECONDITION, "incident");
    assert_refused(blue.delete(&group, &blue.ids(&group).await[..1]).await, FAILED_PRECONDITION, "incident");
    assert_eq!(app.sim.total_calls(), 0);

    app.delete(format!("/v1/freezes/{}", freeze["id"].as_str().unwrap())).await.expect(204);
    assert_eq!(blue.groups().await.unwrap(), [(group.id.clone(), 1, 9)]);
}

#[tokio::test]
async fn a_read_only_cloud_takes_no_write() {
    let (app, blue, [group]) = start_with(Provider::Aws, [GroupSpec::sized(3)], "allow_writes = false", "", 1).await;
    assert_eq!(blue.groups().await.unwrap(), [(group.id.clone(), 3, 3)]);
    assert_refused(blue.increase(&group, 1).await, PERMISSION_DENIED, "allow_writes");
    assert_refused(blue.delete(&group, &blue.ids(&group).await).await, PERMISSION_DENIED, "allow_writes");
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn resource_limits_bind_it() {
    let (_app, blue, group) = one(Provider::Aws, GroupSpec::sized(3)).await;
    group.api.put("resource-limits", json!({"nodes": {"max": 4}})).await.ok();
    assert_refused(blue.increase(&group, 2).await, RESOURCE_EXHAUSTED, "nodes");
    assert_eq!(group.writes(), 0);
}

#[tokio::test]
async fn a_group_of_one_weight_is_counted_in_nodes() {
    let spec = GroupSpec { weight: 4, launches: Launches::Stall, ..GroupSpec::sized(8).bounds(3, 22) };
    let (app, blue, group) = one(Provider::Aws, spec).await;
    assert_eq!((blue.groups().await.unwrap(), blue.size(&group).await), (vec![(group.id.clone(), 1, 5)], 2));
    blue.increase(&group, 3).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired()), (5, 20));

    app.advance(60);
    let placeholders = blue.placeholders(&group).await;
    assert_eq!(placeholders.len(), 3);
    blue.delete(&group, &placeholders[..1]).await.unwrap();
    assert_eq!(group.desired(), 16);
    blue.decrease(&group, -9).await.unwrap();
    // Until then a read that shows 8 could be from before the increase.
    app.advance(LAG_WINDOW + 1);
    blue.delete(&group, &blue.ids(&group).await[..1]).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired(), group.victims()), (1, 4, 0));
}

#[tokio::test]
async fn a_group_of_several_weights_is_left_out() {
    let listed_types = vec![("m5.large".into(), Some(1)), ("m5.4xlarge".into(), Some(8))];
    let specs = [GroupSpec { listed_types, ..GroupSpec::sized(2) }, GroupSpec::sized(1)];
    let (_app, blue, [weighted, plain]) = start_with(Provider::Aws, specs, "", "", 1).await;
    assert_eq!(blue.group_ids().await, [plain.id]);
    assert_eq!(blue.group_of(&weighted.members()[0]).await, None);
    assert_refused(blue.increase(&weighted, 1).await, FAILED_PRECONDITION, "different weights (1 and 8)");
}
