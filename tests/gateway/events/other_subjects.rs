//! Events about node groups, reservations and images, and about things that nobody holds.

use fleetgate::sim::{GroupSpec, ImageSpec, Provider, ReservationSpec};

use super::*;
use crate::reservations::ids;

const DESCRIBE_GROUPS: &str = "DescribeAutoScalingGroups";
const DESCRIBE_RESERVATIONS: &str = "DescribeCapacityReservations";
const DESCRIBE_IMAGES: &str = "DescribeImages";

fn group_event(name: &str) -> Value {
    let detail = json!({ "AutoScalingGroupName": name, "EC2InstanceId": "" });
    event("aws.autoscaling", "EC2 Instance Launch Unsuccessful", detail)
}

fn reservation_event(id: &str) -> Value {
    event("aws.ec2", "EC2 Capacity Reservation Active", json!({ "capacity-reservation-id": id }))
}

fn image_event(id: &str) -> Value {
    event("aws.ec2", "EC2 AMI State Change", json!({ "ImageId": id, "State": "available" }))
}

/// `a` and `b` are served and have been read; `other` is not served.
async fn with_groups() -> TestApp {
    let setup = with_queue("node_groups = [{ id = \"a\" }, { id = \"b\" }]").await;
    for name in ["a", "b", "other"] {
        setup.sim.groups().create(Provider::Aws, GroupSpec::sized(1).named(name));
    }
    let app = setup.start().await;
    app.get("node-groups").await.ok();
    app.sim.reset_calls();
    app
}

async fn until_size(app: &TestApp, group: &str, size: u32) {
    let path = format!("node-groups/{group}/target-size");
    eventually(async || app.get(&path).await.ok()["target_size"].clone(), |seen| *seen == size).await;
}

#[tokio::test]
async fn served_groups_are_read_together_now_and_after_the_lag_window() {
    let app = with_groups().await;
    app.sim.groups().set_desired("a", 3);
    send(&app, ["a", "b", "other", "a"].map(group_event));
    until_size(&app, "a", 3).await;
    app.sim.groups().set_desired("b", 2);
    app.advance(LAG_WINDOW);
    until_size(&app, "b", 2).await;
    let log = app.sim.log(DESCRIBE_GROUPS);
    assert_eq!(log.len(), 2);
    assert!(log.iter().all(|call| !call.params.contains("other")));
    assert_eq!(counts(&app).await, [3, 1, 0]);
}

#[tokio::test]
async fn readers_of_a_group_neither_wait_for_an_events_read_nor_fail_with_it() {
    let app = with_groups().await;
    app.sim.fail(DESCRIBE_GROUPS, Fault::Unavailable);
    let gate = app.sim.hold_next(DESCRIBE_GROUPS);
    send(&app, [group_event("a")]);
    gate.arrived().await;
    let during = app.get("node-groups/a/target-size").await;
    gate.release();
    let is_unreadable = |text: &String| text.contains("fleetgate_node_groups_unreadable{cloud=\"aws\"} 1");
    eventually(async || app.get("/metrics").await.text, is_unreadable).await;
    for reply in [during, app.get("node-groups/a/target-size").await] {
        assert_eq!((&reply.ok()["target_size"], reply.is_stale()), (&json!(1), false));
    }
}

#[tokio::test]
async fn what_is_neither_held_nor_listed_costs_no_call() {
    let app = with_groups().await;
    let instance = app.sim.ec2().launch(InstanceSpec::default());
    let unheld = [state_change(&instance, "stopped"), reservation_event("cr-01234567"), image_event("ami-01234567")];
    // A group's round comes no sooner than the others', so it shows that they are over.
    send(&app, unheld.into_iter().chain([group_event("a")]));
    until_calls(&app, DESCRIBE_GROUPS, 1).await;
    app.advance(LAG_WINDOW);
    until_calls(&app, DESCRIBE_GROUPS, 2).await;
    assert_eq!([DESCRIBE, DESCRIBE_RESERVATIONS, DESCRIBE_IMAGES].map(|action| app.sim.calls(action)), [0; 3]);
}

#[tokio::test]
async fn reservations_are_synced_in_one_call_and_searched_again_only_when_more_than_a_count_changes() {
    let app = with_queue("").await.start().await;
    let add = || app.sim.ec2().add_reservation(ReservationSpec::sized(5, 5).tag("team", "web"));
    let terms = json!({ "terms": [{ "tags": { "team": "web" } }] });
    let search = async || app.post("reservations/search", terms.clone()).await.ok()["items"].clone();
    let first = add();
    search().await;
    app.sim.reset_calls();

    send(&app, vec![reservation_event(&add()); 10]);
    eventually(search, |found| ids(found).len() == 2).await;
    assert_eq!(app.sim.calls(DESCRIBE_RESERVATIONS), 2);

    app.sim.ec2().update_reservation(&first, |spec| spec.available = 1);
    app.advance(5);
    send(&app, [reservation_event(&first)]);
    eventually(search, |found| found.as_array().unwrap().iter().any(|one| one["available"] == 1)).await;
    assert_eq!(app.sim.calls(DESCRIBE_RESERVATIONS), 3);
}

#[tokio::test]
async fn a_new_image_reaches_a_node_class_in_one_call_and_an_outage_leaves_searches_stale() {
    let app = with_queue("").await.start().await;
    let terms = json!([{ "name": "node-*" }]);
    let older = app.sim.ec2().add_image(ImageSpec::named("node-1"));
    app.put("node-classes/web", json!({ "ami_selector_terms": terms })).await.expect(201);
    let images = async || app.get("node-classes/web").await.ok()["status"]["amis"].clone();
    eventually(images, |images| ids(images) == [&older]).await;
    app.sim.reset_calls();

    let newer = app.sim.ec2().add_image(ImageSpec { created_at: app.setup.clock.now(), ..ImageSpec::named("node-2") });
    send(&app, vec![image_event(&newer); 10]);
    eventually(images, |images| ids(images) == [&newer]).await;
    assert_eq!(app.sim.calls(DESCRIBE_IMAGES), 1);

    app.sim.fail(DESCRIBE_IMAGES, Fault::Unavailable);
    app.advance(30);
    send(&app, [image_event(&older)]);
    until_calls(&app, DESCRIBE_IMAGES, 2).await;
    let resolved = app.post("images/resolve", json!({ "terms": terms })).await;
    assert_eq!((ids(&resolved.ok()["items"]), resolved.is_stale()), (vec![newer.as_str()], true));
}
