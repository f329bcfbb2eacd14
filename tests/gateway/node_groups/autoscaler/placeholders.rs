//! Capacity that has not arrived.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider};
use futures::future::join_all;
use serde_json::json;

use super::super::fixture::{Group, LAG_WINDOW};
use super::{Autoscaler, CREATING, Instance, one, stalled};
use crate::harness::{TestApp, eventually};

on_every_provider!(
    they_are_listed_after_a_minute_and_survive_a_restart,
    a_deleted_one_shrinks_once_and_never_returns,
    deleting_them_spares_nodes_that_have_arrived_unseen,
    a_deletion_whose_reply_was_lost_shrinks_once,
    one_deletion_may_mix_them_with_instances,
    a_failed_launch_is_reported_without_waiting_for_a_refresh,
    a_failure_below_the_minimum_is_reported_once,
    a_refused_deletion_keeps_their_ids,
);

/// One node, and three placeholders that are listed.
async fn awaiting_three(provider: Provider) -> (TestApp, Autoscaler, Group, Vec<String>) {
    let (app, blue, group) = stalled(provider, 1).await;
    blue.increase(&group, 3).await.unwrap();
    assert_eq!(blue.placeholders(&group).await, [""; 0]);
    app.advance(60);
    let ids = blue.placeholders(&group).await;
    assert_eq!(ids.len(), 3);
    (app, blue, group, ids)
}

fn out_of_capacity(provider: Provider) -> Launches {
    Launches::Fail(if provider == Provider::Aws { "Insufficient capacity." } else { "None are left." }.into())
}

/// Moves the clock a second at a time, far short of a refresh, until failures are listed.
async fn failures(app: &TestApp, blue: &Autoscaler, group: &Group) -> Vec<Instance> {
    let mut seconds = 0..200;
    let look = async || {
        app.advance(seconds.next().map_or(0, |_| 1));
        let mut instances = blue.instances(group).await;
        instances.retain(|instance| instance.error.is_some());
        instances
    };
    eventually(look, |failed| !failed.is_empty()).await
}

async fn they_are_listed_after_a_minute_and_survive_a_restart(provider: Provider) {
    let (app, blue, group, ids) = awaiting_three(provider).await;
    assert!(blue.instances(&group).await[1..].iter().all(|it| it.state == CREATING && it.error.is_none()));
    assert_eq!(blue.group_of(&ids[0]).await, Some(group.id.clone()));

    let app = app.restart().await;
    let group = group.at(&app);
    let blue = Autoscaler::connect(&app, "blue").await;
    assert_eq!(blue.placeholders(&group).await, ids);
    app.sim.groups().deliver(&group.id, 1);
    group.refresh().await.ok();
    assert_eq!(blue.placeholders(&group).await, ids[1..]);
}

async fn a_deleted_one_shrinks_once_and_never_returns(provider: Provider) {
    let (app, blue, group, ids) = awaiting_three(provider).await;
    for result in join_all((0..3).map(|_| blue.delete(&group, &ids[1..2]))).await {
        result.unwrap();
    }
    assert_eq!((blue.size(&group).await, group.desired(), group.writes()), (3, 3, 2));
    assert_eq!(blue.placeholders(&group).await, [ids[0].clone(), ids[2].clone()]);
    assert_eq!(blue.group_of(&ids[1]).await, Some(group.id.clone()));

    let app = app.restart().await;
    let blue = Autoscaler::connect(&app, "blue").await;
    blue.increase(&group, 1).await.unwrap();
    app.advance(60);
    blue.delete(&group, &ids[1..2]).await.unwrap();
    let later = blue.placeholders(&group).await;
    assert!(later.len() == 3 && !later.contains(&ids[1]), "{later:?}");
    assert_eq!(group.desired(), 4);
}

async fn deleting_them_spares_nodes_that_have_arrived_unseen(provider: Provider) {
    let (app, blue, group, ids) = awaiting_three(provider).await;
    app.sim.groups().deliver(&group.id, 2);
    blue.delete(&group, &ids).await.unwrap();
    assert_eq!((group.desired(), group.members().len(), group.victims()), (3, 3, 0));
    assert_eq!(blue.placeholders(&group).await, [""; 0]);
}

async fn a_deletion_whose_reply_was_lost_shrinks_once(provider: Provider) {
    let (app, blue, group, ids) = awaiting_three(provider).await;
    app.sim.groups().freeze_reads(&group.id);
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropReply);
    blue.delete(&group, &ids[2..]).await.unwrap_err();

    let app = app.restart().await;
    let blue = Autoscaler::connect(&app, "blue").await;
    assert_eq!(blue.placeholders(&group).await, ids);
    app.sim.groups().thaw_reads(&group.id);
    app.advance(LAG_WINDOW + 1);
    blue.delete(&group, &ids[2..]).await.unwrap();
    assert_eq!((group.desired(), group.writes()), (3, 2));
    assert_eq!(blue.placeholders(&group).await, ids[..2]);
}

async fn one_deletion_may_mix_them_with_instances(provider: Provider) {
    let (_app, blue, group, _) = awaiting_three(provider).await;
    blue.delete(&group, &blue.ids(&group).await[..3]).await.unwrap();
    assert_eq!((group.desired(), group.members().len(), group.victims()), (1, 0, 0));
}

async fn a_failed_launch_is_reported_without_waiting_for_a_refresh(provider: Provider) {
    let (app, blue, group) =
        one(provider, GroupSpec { launches: out_of_capacity(provider), ..GroupSpec::sized(0) }).await;
    blue.increase(&group, 2).await.unwrap();
    let failed = failures(&app, &blue, &group).await;
    assert_eq!(failed.len(), 2);
    assert!(failed.iter().all(|it| it.state == CREATING && it.error.as_ref().unwrap().0 == 1), "{failed:?}");
    blue.delete(&group, &blue.ids(&group).await).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired(), blue.ids(&group).await.len()), (0, 0, 0));

    app.advance(3600);
    app.sim.groups().update(&group.id, |spec| {
        spec.launches = Launches::Fail("The image is not valid.".into());
        spec.launch_failure_code = Some("InvalidImage".into());
    });
    blue.increase(&group, 1).await.unwrap();
    let again = failures(&app, &blue, &group).await.remove(0);
    assert_eq!(again.error, Some((99, "The image is not valid.".into())));
    assert!(failed.iter().all(|earlier| earlier.id != again.id));
}

async fn a_failure_below_the_minimum_is_reported_once(provider: Provider) {
    let (app, blue, group) =
        one(provider, GroupSpec { launches: out_of_capacity(provider), ..GroupSpec::sized(0) }).await;
    blue.increase(&group, 3).await.unwrap();
    group.put("/registration", json!({"min_size": 1})).await.expect(201);
    failures(&app, &blue, &group).await;
    let ids = blue.ids(&group).await;
    blue.delete(&group, &ids).await.unwrap();
    assert_eq!(group.desired(), 1);

    app.advance(60);
    group.refresh().await.ok();
    let left = blue.instances(&group).await;
    assert!(left.len() == 1 && left[0].error.is_none() && !ids.contains(&left[0].id), "{left:?}");
}

async fn a_refused_deletion_keeps_their_ids(provider: Provider) {
    let (app, blue, group, ids) = awaiting_three(provider).await;
    app.sim.fail_next(provider.resize_action(), 1, Fault::Denied);
    blue.delete(&group, &ids[..1]).await.unwrap_err();
    assert_eq!((blue.placeholders(&group).await, group.desired()), (ids.clone(), 4));
    blue.delete(&group, &ids[2..]).await.unwrap();
    assert_eq!((blue.placeholders(&group).await, group.desired()), (ids[..2].to_vec(), 3));
}

#[tokio::test]
async fn a_failure_that_cannot_be_deleted_is_not_reported() {
    let provider = Provider::Aws;
    let (app, blue, group) =
        one(provider, GroupSpec { launches: out_of_capacity(provider), ..GroupSpec::sized(0) }).await;
    blue.increase(&group, 1).await.unwrap();
    let failed = failures(&app, &blue, &group).await.remove(0);
    app.post("/v1/freezes", json!({"reason": "incident"})).await.expect(201);
    assert_eq!(blue.instances(&group).await, [Instance { error: None, ..failed }]);
}

#[tokio::test]
async fn an_old_failure_is_not_put_on_new_capacity() {
    let provider = Provider::Aws;
    let (app, blue, group) =
        one(provider, GroupSpec { launches: out_of_capacity(provider), ..GroupSpec::sized(0) }).await;
    blue.increase(&group, 1).await.unwrap();
    let failed = failures(&app, &blue, &group).await;
    app.advance(30);
    app.sim.groups().set_launches(&group.id, Launches::Stall);
    blue.increase(&group, 2).await.unwrap();
    group.refresh().await.ok();
    assert_eq!(blue.instances(&group).await, failed);

    app.sim.groups().set_launches(&group.id, out_of_capacity(provider));
    group.refresh().await.ok();
    assert_eq!(blue.instances(&group).await.iter().filter(|it| it.error.is_some()).count(), 3);
}

#[tokio::test]
async fn a_deletion_that_the_cloud_keeps_refusing_is_paused() {
    let provider = Provider::Aws;
    let (app, blue, group) =
        one(provider, GroupSpec { launches: out_of_capacity(provider), ..GroupSpec::sized(0) }).await;
    blue.increase(&group, 1).await.unwrap();
    let failed = failures(&app, &blue, &group).await;
    let ids = blue.ids(&group).await;
    app.sim.fail(provider.resize_action(), Fault::Denied);
    app.sim.reset_calls();
    for _ in 0..10 {
        blue.delete(&group, &ids).await.unwrap_err();
    }
    assert_eq!(group.writes(), 3);
    assert_eq!(blue.instances(&group).await, [Instance { error: None, ..failed[0].clone() }]);

    app.sim.heal();
    app.advance(180);
    assert_eq!(blue.instances(&group).await, failed);
    blue.delete(&group, &ids).await.unwrap();
    assert_eq!(group.desired(), 0);
}
