use chrono::Utc;
use fleetgate::sim::ReservationSpec;
use futures::StreamExt;

use super::*;
use crate::harness::{Api, eventually};
use crate::reservations::{self, set_broken};

const CLASS: &str = "node-classes/web";

fn named(pattern: &str) -> Value {
    json!({ "ami_selector_terms": [{ "name": pattern }] })
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"].as_array().unwrap().iter().find(|condition| condition["type"] == kind).unwrap()
}

fn verdict<'a>(status: &'a Value, kind: &str) -> (&'a str, &'a str) {
    let condition = condition(status, kind);
    (condition["status"].as_str().unwrap(), condition["reason"].as_str().unwrap())
}

fn seconds_to_next(app: &TestApp, status: &Value) -> f64 {
    let next: DateTime<Utc> = status["next_reconcile_at"].as_str().unwrap().parse().unwrap();
    (next - app.setup.clock.now()).as_seconds_f64()
}

/// The class's status once no reconcile is due or running.
async fn settled(app: &TestApp) -> Value {
    let status = async || {
        let status = app.get(CLASS).await.ok()["status"].clone();
        (seconds_to_next(app, &status) > 0.0, status)
    };
    eventually(status, |(settled, _)| *settled).await.1
}

async fn after(app: &TestApp, seconds: u64) -> Value {
    app.advance(seconds);
    settled(app).await
}

async fn declare(app: &TestApp, spec: Value) -> Value {
    assert!(matches!(app.put(CLASS, spec).await.status, 200 | 201));
    settled(app).await
}

#[track_caller]
fn assert_next_in(app: &TestApp, status: &Value, seconds: f64) {
    let next = seconds_to_next(app, status);
    assert!(next <= seconds && next > seconds / 2.0, "next in {next} s");
}

#[tokio::test]
async fn a_ready_class_is_reconciled_every_five_minutes_and_remembers_only_changes() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node-1", 1));
    let first = declare(&app, named("node-*")).await;
    assert_eq!((ids(&first["amis"]), verdict(&first, "AMIsReady")), (vec!["ami-1"], ("True", "Ready")));
    assert_next_in(&app, &first, 300.0);
    assert_eq!(after(&app, 300).await["history"], first["history"]);

    app.sim.ec2().add_image(image("ami-2", "node-2", 2));
    assert_eq!(ids(&after(&app, 200).await["amis"]), ["ami-1"]);
    let changed = after(&app, 100).await;
    assert_eq!((ids(&changed["amis"]), changed["history"].as_array().unwrap().len()), (vec!["ami-2"], 2));
    assert_eq!(
        (&changed["history"][0]["added"], &changed["history"][0]["removed"]),
        (&json!(["ami-2"]), &json!(["ami-1"]))
    );
    assert_eq!(changed["conditions"], first["conditions"], "no transition");

    for id in ["ami-1", "ami-2"] {
        app.sim.ec2().remove_image(id);
    }
    let emptied = after(&app, 300).await;
    assert_eq!((&emptied["amis"], verdict(&emptied, "AMIsReady")), (&json!([]), ("False", "AMINotFound")));
    assert_eq!(app.sim.calls(DESCRIBE), 4);
}

#[tokio::test]
async fn an_image_that_is_tagged_late_is_found_within_a_minute() {
    let app = TestApp::start(QUIET).await;
    let terms = json!([{ "tags": { "release": "next" } }]);
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    let missing = declare(&app, json!({ "amiSelectorTerms": terms })).await;
    assert_eq!((verdict(&missing, "AMIsReady"), verdict(&missing, "Degraded").0), (("False", "AMINotFound"), "False"));
    assert_next_in(&app, &missing, 60.0);

    // Caches the empty result anew, just before the reconcile.
    app.advance(40);
    assert_eq!(app.post("images/resolve", json!({ "terms": terms })).no_cache().await.ok()["items"], json!([]));
    app.sim.ec2().update_image("ami-1", |image| *image = image.clone().tag("release", "next"));
    assert_eq!(verdict(&after(&app, 20).await, "AMIsReady"), ("True", "Ready"));
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn a_partial_failure_keeps_the_last_good_list_and_says_so() {
    let app = TestApp::start(QUIET).await;
    publish_al2023(&app.sim);
    let good =
        declare(&app, json!({ "ami_selector_terms": [{ "alias": "al2023@latest" }], "kubernetes_version": "1.32" }))
            .await;
    app.sim.inject(Rule::new(GET_PARAMETER, Fault::Throttle).containing("arm64"));
    let degraded = after(&app, 300).await;
    assert_eq!(
        (ids(&degraded["amis"]).len(), &degraded["amis"], &degraded["history"]),
        (5, &good["amis"], &good["history"])
    );
    assert_eq!((verdict(&degraded, "Degraded"), verdict(&degraded, "AMIsReady").0), (("True", "ReadFailed"), "True"));
    assert!(condition(&degraded, "Degraded")["message"].as_str().unwrap().contains("throttling"));
    assert!(app.get(CLASS).await.is_stale());
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    assert!(app.sim.calls(GET_PARAMETER) <= 10);
}

#[tokio::test]
async fn failures_back_off_and_a_day_of_them_ends_readiness() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    declare(&app, named("node")).await;
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    for wait in [10.0, 20.0, 40.0, 80.0, 160.0, 300.0, 300.0] {
        assert_next_in(&app, &after(&app, 300).await, wait);
    }
    let outdated = after(&app, 24 * 3600).await;
    assert_eq!((ids(&outdated["amis"]), verdict(&outdated, "AMIsReady")), (vec!["ami-1"], ("Unknown", "Outdated")));

    app.sim.heal();
    let healed = after(&app, 300).await;
    assert_eq!((verdict(&healed, "AMIsReady").0, verdict(&healed, "Degraded").0), ("True", "False"));
    assert_eq!(app.sim.calls(DESCRIBE), 1 + 7 + 1 + 1);
}

#[tokio::test]
async fn new_terms_are_resolved_at_once_and_never_show_the_old_terms_images() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "one", 1));
    app.sim.ec2().add_image(image("ami-2", "two", 1));
    app.put(CLASS, named("one")).await.expect(201);
    assert_eq!(app.put(CLASS, named("one")).await.ok()["generation"], 1);
    assert_eq!(ids(&declare(&app, named("two")).await["amis"]), ["ami-2"]);

    // The reply for terms that have been replaced meanwhile lands last.
    let gate = app.sim.hold_next(DESCRIBE);
    let pending = app.put(CLASS, named("o*")).await.ok();
    assert_eq!((&pending["generation"], &pending["status"]["amis"]), (&json!(3), &json!([])));
    assert_eq!(verdict(&pending["status"], "AMIsReady"), ("Unknown", "Reconciling"));
    gate.arrived().await;
    app.sim.fail(DESCRIBE, Fault::Denied);
    declare(&app, named("three")).await;
    gate.release();
    app.post("images/resolve", json!({ "terms": [{ "name": "o*" }] })).await.ok();
    let failed = settled(&app).await;
    assert_eq!((&failed["amis"], verdict(&failed, "AMIsReady")), (&json!([]), ("Unknown", "ReadFailed")));
    assert_eq!(app.sim.calls(DESCRIBE), 4);
}

#[tokio::test]
async fn selected_reservations_show_their_present_counts_and_are_read_every_minute() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    let web = |id: &str| ReservationSpec { id: Some(id.into()), ..ReservationSpec::default().tag("team", "web") };
    let mut spec = named("node");
    spec["capacityReservationSelectorTerms"] = json!([{ "tags": { "team": "web" } }]);
    let none = declare(&app, spec).await;
    assert_eq!((&none["capacity_reservations"], verdict(&none, "CapacityReservationsReady").0), (&json!([]), "True"));

    app.sim.ec2().add_reservation(web("cr-1"));
    app.sim.ec2().add_reservation(ReservationSpec { reservation_type: Some("future-kind".into()), ..web("cr-2") });
    assert_eq!(ids(&after(&app, 60).await["capacity_reservations"]), ["cr-1"]);
    app.post("reservations/cr-1/launches", json!({ "instance_id": "i-1" })).await.ok();
    app.sim.fail(reservations::DESCRIBE, Fault::Unavailable);
    let degraded = after(&app, 60).await;
    assert_eq!(
        (&degraded["capacity_reservations"][0]["available"], verdict(&degraded, "Degraded").0),
        (&json!(9), "True")
    );

    let without = declare(&app, named("node")).await;
    assert_eq!((&without["capacity_reservations"], verdict(&without, "Degraded").0), (&json!([]), "False"));
    after(&app, 60).await;
    assert_eq!((app.sim.calls(reservations::DESCRIBE), app.sim.calls(DESCRIBE)), (3, 1));
}

#[tokio::test]
async fn a_reader_or_a_refresh_can_ask_for_a_newer_status() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    declare(&app, named("node")).await;
    app.sim.ec2().add_image(image("ami-2", "node", 2));
    assert_eq!(ids(&app.get(CLASS).header("cache-control", "max-age=100").await.ok()["status"]["amis"]), ["ami-1"]);
    assert_eq!(ids(&app.get(CLASS).no_cache().await.ok()["status"]["amis"]), ["ami-2"]);
    app.sim.ec2().add_image(image("ami-3", "node", 3));
    app.post("refresh", json!({})).await.expect(204);
    assert_eq!(ids(&settled(&app).await["amis"]), ["ami-3"]);
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.get("node-classes").no_cache().await.problem(503, "cloud-unavailable");
    assert_eq!(app.sim.calls(DESCRIBE), 4);
}

#[tokio::test]
async fn a_class_and_its_status_survive_a_restart_and_a_deleted_one_costs_nothing() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    let before = declare(&app, named("node")).await;
    // It waits its turn behind the storing of the status.
    app.put("node-classes/other", named("node")).await.expect(201);
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = app.restart().await;
    let restarted = settled(&app).await;
    assert_eq!((&restarted["amis"], &restarted["history"]), (&before["amis"], &before["history"]));
    assert_eq!(verdict(&restarted, "Degraded").0, "True");

    for _ in 0..2 {
        app.delete(CLASS).header("idempotency-key", "once").await.expect(204);
    }
    app.delete(CLASS).await.problem(404, "not-found");
    app.delete("node-classes/other").await.expect(204);
    app.advance(600);
    let app = app.restart().await;
    app.get(CLASS).await.problem(404, "not-found");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_broken_database_refuses_changes_and_reconciles_go_on() {
    let app = TestApp::start(QUIET).await;
    declare(&app, named("node")).await;
    set_broken(&app.setup, "node_classes", true).await;
    app.put(CLASS, named("other")).await.problem(503, "storage-unavailable");
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    assert_eq!(ids(&after(&app, 60).await["amis"]), ["ami-1"]);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn discovered_images_are_logged_only_when_the_set_changes() {
    let setup = Setup::new().await.aws(QUIET);
    setup.sim.ec2().add_image(image("ami-1", "node", 1));
    let gateway = setup.spawn().await;
    gateway.put(CLASS, named("node")).await.expect(201);
    for _ in 0..3 {
        gateway.get(CLASS).no_cache().await.ok();
    }
    setup.sim.ec2().add_image(image("ami-2", "node", 2));
    gateway.get(CLASS).no_cache().await.ok();
    let log = eventually(async || gateway.log(), |log| log.contains("ami-2")).await;
    assert_eq!(log.matches("discovered images").count(), 2);
}

async fn showing(api: &Api, name_suffix: &str) -> usize {
    let classes = api.get("node-classes").await.ok();
    let shows =
        |class: &&Value| class["status"]["amis"][0]["name"].as_str().is_some_and(|name| name.ends_with(name_suffix));
    classes["items"].as_array().unwrap().iter().filter(shows).count()
}

#[tokio::test]
async fn a_thousand_classes_over_ten_selectors_cost_the_calls_of_ten() {
    let app = TestApp::start(QUIET).await;
    // The tenth selector matches nothing.
    let publish = |release: i64| {
        for selector in 0..9 {
            app.sim.ec2().add_image(image(
                &format!("ami-{selector}{release}"),
                &format!("node-{selector}-r{release}"),
                release,
            ));
        }
    };
    publish(1);
    let put =
        |number: usize| app.put(format!("node-classes/class-{number}"), named(&format!("node-{}-*", number % 10)));
    futures::stream::iter(0..1000).for_each_concurrent(32, async |number| drop(put(number).await.expect(201))).await;
    eventually(async || showing(&app, "r1").await, |count| *count == 900).await;
    assert_eq!(app.sim.calls(DESCRIBE), 10);

    publish(2);
    app.advance(300);
    eventually(async || showing(&app, "r2").await, |count| *count == 900).await;
    assert_eq!(eventually(async || app.sim.calls(DESCRIBE), |calls| *calls >= 20).await, 20);

    publish(3);
    let app = app.restart().await;
    eventually(async || showing(&app, "r3").await, |count| *count == 900).await;
    assert_eq!(eventually(async || app.sim.calls(DESCRIBE), |calls| *calls >= 30).await, 30);
}
