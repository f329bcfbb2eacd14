//! Stored state belongs to one provider, region and account, whatever the settings call it.

use fleetgate::sim::{Fault, GroupSpec, ImageSpec, Provider, ReservationSpec};
use serde_json::{Value, json};

use super::audit_trail::path_of;
use crate::harness::{Setup, TestApp, eventually};
use crate::node_groups::fixture::{Group, LAG_WINDOW, database, prepare, refused};

on_every_provider!(a_renamed_cloud_keeps_its_guards, another_account_closes_the_cloud_until_it_is_carried_over);

const IDENTITY: &str = "GetCallerIdentity";

/// A gateway that has learnt its account, and whose group has been read.
async fn started(provider: Provider) -> (TestApp, Group) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(3)], "").await;
    let app = setup.start().await;
    let group = Group::new(&app, &app.sim, provider, &id);
    assert_eq!(group.size().await, 3);
    let known = "SELECT count(account) FROM cloud_identities";
    let accounts = async || sqlx::query_scalar::<_, u32>(known).fetch_one(&mut database(&app.setup).await).await;
    eventually(accounts, |accounts| !matches!(accounts, Ok(0))).await.ok();
    (app, group)
}

/// Leaves limits, a write in doubt and a freeze. Returns that write's operation.
async fn guard(app: &TestApp, group: &Group, provider: Provider) -> Value {
    group.api.put("resource-limits", json!({"nodes": {"max": 9}})).await.ok();
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropRequest);
    let lost = refused(&group.increase(1).header("Idempotency-Key", "k").await, 504, "outcome-unknown");
    app.post("/v1/freezes", json!({"cloud": provider.name(), "reason": "incident"})).await.expect(201);
    lost
}

/// Whether the command succeeded, and all that it printed.
async fn run(setup: &Setup, command: &str) -> (bool, String) {
    let mut words = command.split(' ');
    let output = setup.command(words.next().unwrap()).args(words).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in: {text}");
    }
}

/// Asserts that the start is refused and `check` fails, both with these words.
async fn assert_refused(setup: &Setup, phrases: &[&str]) {
    assert_says(&setup.gateway().await.err().expect("it started"), phrases);
    let (passed, said) = run(setup, "check").await;
    assert!(!passed, "{said}");
    assert_says(&said, phrases);
}

async fn a_renamed_cloud_keeps_its_guards(provider: Provider) {
    let (app, group) = started(provider).await;
    let lost = guard(&app, &group, provider).await;
    let rename = format!("state rename {} prod", provider.name());
    assert_says(&run(&app.setup, &rename).await.1, &["another gateway"]);
    let mut setup = app.stop().await;
    setup.settings = setup.settings.replace(&format!("[clouds.{}]", provider.name()), "[clouds.prod]");
    assert_refused(&setup, &["1 freeze, resource limits, 1 write in doubt", &rename]).await;

    assert!(run(&setup, &rename).await.0);
    assert!(run(&setup, "check").await.0);
    let app = setup.start().await;
    let mut group = group.at(&app);
    group.api = app.on_cloud("prod");
    refused(&group.increase(1).await, 409, "frozen");
    assert_eq!(group.api.get("resource-limits").await.ok()["nodes"]["max"], 9);
    app.advance(LAG_WINDOW + 1);
    assert_eq!(group.becomes(&lost, "rejected").await["cloud"], "prod");
    assert_eq!(group.writes(), 1);
}

async fn another_account_closes_the_cloud_until_it_is_carried_over(provider: Provider) {
    let (app, group) = started(provider).await;
    let lost = guard(&app, &group, provider).await;
    let setup = app.stop().await;
    setup.sim.set_account("999999999999");
    setup.sim.write_oci_config(setup.folder.path()).unwrap();
    setup.clock.advance(std::time::Duration::from_secs(LAG_WINDOW + 1));
    setup.sim.reset_calls();

    let app = setup.start().await;
    let way_out = format!("state carry-over {}", provider.name());
    let phrases = ["999999999999", "1 freeze", &way_out];
    assert_says(&group.at(&app).get("").no_cache().await.problem(422, "unsupported"), &phrases);
    group.at(&app).get("").await.problem(422, "unsupported");
    let health = app.get("/v1/stats").await.ok()["health"].clone();
    assert_eq!(health["status"], "failing");
    assert_says(health["summary"].as_str().unwrap(), &phrases);
    assert_eq!((app.get(path_of(&lost)).await.ok()["state"].as_str(), group.reads()), (Some("unknown"), 0));
    let setup = app.stop().await;
    let (passed, said) = run(&setup, "check").await;
    assert!(!passed);
    assert_says(&said, &phrases);

    assert!(run(&setup, &format!("{way_out} --yes")).await.0);
    let app = setup.start().await;
    assert_eq!(group.at(&app).size().await, 3);
    refused(&group.at(&app).increase(1).await, 409, "frozen");
}

#[tokio::test]
async fn the_start_waits_for_no_account_and_a_late_answer_still_counts() {
    let (app, group) = started(Provider::Aws).await;
    let reservation = format!("reservations/{}", app.sim.ec2().add_reservation(ReservationSpec::default()));
    app.get(&reservation).await.ok();
    let setup = app.stop().await;
    setup.sim.set_account("999999999999");
    setup.sim.fail(IDENTITY, Fault::Unavailable);
    let gate = setup.sim.hold_next_request(IDENTITY);

    let app = setup.start().await;
    gate.arrived().await;
    app.get("/readyz").await.ok();
    gate.release();
    assert_eq!(group.at(&app).fresh_size().await, 3);
    app.sim.heal();
    app.advance(60);
    eventually(async || app.get(&reservation).await.status, |status| *status == 422).await;
}

#[tokio::test]
async fn another_region_is_refused_until_the_state_is_carried_over() {
    let (app, group) = started(Provider::Aws).await;
    app.sim.ec2().add_image(ImageSpec::named("node"));
    app.put("node-classes/web", json!({"ami_selector_terms": [{"name": "node"}]})).await.expect(201);
    app.get("node-classes/web").no_cache().await.ok();
    let reservation = format!("reservations/{}", app.sim.ec2().add_reservation(ReservationSpec::default()));
    app.post(format!("{reservation}/claims"), json!({"count": 1})).await.expect(201);
    let lost = guard(&app, &group, Provider::Aws).await;
    let mut setup = app.stop().await;
    setup.settings = setup.settings.replace("us-east-1", "eu-west-1");
    let refusal = ["`aws` is now aws eu-west-1", "from aws us-east-1", "1 freeze", "state carry-over aws"];
    assert_refused(&setup, &refusal).await;

    let (changed, preview) = run(&setup, "state carry-over aws").await;
    assert!(!changed);
    assert_says(&preview, &["Keeps: 1 freeze, resource limits, 1 node class", "Drops: 1 write in doubt, 1 claim"]);
    assert_refused(&setup, &refusal).await;
    assert!(run(&setup, "state carry-over aws --yes").await.0);

    // With the new region down, whatever is left of the old one would be served.
    for action in [Provider::Aws.read_action(), "DescribeImages", "DescribeCapacityReservations"] {
        setup.sim.fail(action, Fault::Unavailable);
    }
    let app = setup.start().await;
    let group = group.at(&app);
    group.get("/target-size").await.problem(503, "cloud-unavailable");
    app.get(&reservation).await.problem(503, "cloud-unavailable");
    assert_eq!(app.get("node-classes/web").await.ok()["status"]["amis"], json!([]));
    assert_eq!(app.get("resource-limits").await.ok()["nodes"]["max"], 9);
    refused(&group.increase(1).await, 409, "frozen");
    let repeat = refused(&group.increase(1).header("Idempotency-Key", "k").await, 504, "outcome-unknown");
    assert_eq!((&repeat["id"], group.writes()), (&lost["id"], 1));
}

#[tokio::test]
async fn another_region_only_drops_the_cached_reads_when_nothing_else_is_stored() {
    let (app, group) = started(Provider::Aws).await;
    let mut setup = app.stop().await;
    setup.settings = setup.settings.replace("us-east-1", "eu-west-1");
    setup.sim.fail(Provider::Aws.read_action(), Fault::Unavailable);
    let gateway = setup.spawn().await;
    group.at(&gateway).get("/target-size").await.problem(503, "cloud-unavailable");
    assert_says(&gateway.log(), &["`aws` is now aws eu-west-1", "cached reads from aws us-east-1"]);
}

#[tokio::test]
async fn a_cloud_that_left_the_settings_is_warned_of_until_it_is_forgotten() {
    let (app, group) = started(Provider::Aws).await;
    let lost = guard(&app, &group, Provider::Aws).await;
    let mut setup = app.stop().await;
    setup.settings.clear();
    let setup = setup.cloud("europe", "provider = \"aws\"\nregion = \"eu-west-1\"");
    let (passed, said) = run(&setup, "check").await;
    assert!(passed, "{said}");
    assert_says(&said, &["`aws` is not in the settings", "1 freeze", "state forget aws"]);
    let app = setup.start().await;
    let health = app.get("/v1/stats").await.ok()["health"].clone();
    assert!(health["status"] == "degraded" && health["summary"].as_str().unwrap().contains("`aws`"), "{health}");
    app.post("/v1/freezes", json!({"cloud": "europe", "reason": "its own"})).await.expect(201);

    let setup = app.stop().await;
    assert_says(&run(&setup, "state rename aws europe").await.1, &["`europe` has 1 freeze of its own"]);
    assert_says(&run(&setup, "state forget asw --yes").await.1, &["holds nothing for a cloud"]);
    assert_says(&run(&setup, "state forget aws").await.1, &["Drops: 1 freeze, resource limits", "--yes"]);
    assert!(run(&setup, "state forget aws --yes").await.0);
    let app = setup.start().await;
    assert_eq!(app.get("/v1/stats").await.ok()["health"]["status"], "ok");
    let freezes = app.get("/v1/freezes").await.ok();
    assert_eq!((freezes["items"].as_array().unwrap().len(), &freezes["items"][0]["cloud"]), (1, &json!("europe")));
    assert_eq!(app.get(path_of(&lost)).await.ok()["state"], "unknown");
}
