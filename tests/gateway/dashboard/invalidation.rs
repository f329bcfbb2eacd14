//! Invalidating makes the next read ask the cloud, and says what it dropped.

use fleetgate::sim::{ImageSpec, ReservationSpec};
use serde_json::json;

use super::browsing::{heading_over_message, message};
use super::{Form, start_with_workers};
use crate::harness::{Setup, TestApp, eventually};

const NOTHING: &str = "Nothing was dropped";
const UNKNOWN_INSTANCE: &str = "i-0000000000000abcd";

async fn invalidate(app: &TestApp, kind: &str, id: &str) -> String {
    let form = Form::on(app, "/caches", "Invalidate").await;
    form.with("cloud", "aws").with("kind", kind).with("id", id).submit(app).await
}

#[tokio::test]
async fn invalidating_makes_the_next_read_of_that_entry_ask_the_cloud() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(2);
    let calls_after_reading = async || {
        for id in &ids {
            app.get(format!("instances/{id}")).await.ok();
        }
        app.sim.total_calls()
    };
    assert_eq!(calls_after_reading().await, 2);
    for (kind, id, says, calls) in [
        ("images", "", NOTHING, 2),
        ("instances", UNKNOWN_INSTANCE, NOTHING, 2),
        ("instances", ids[0].as_str(), ": 1 entry of instances.", 3),
        ("", "", "Invalidated on aws: 2 entries of instances.", 5),
    ] {
        let said = message(&invalidate(&app, kind, id).await);
        assert!(said.contains(says), "{kind} {id}: {said}");
        assert_eq!(calls_after_reading().await, calls);
    }
}

#[tokio::test]
async fn each_cache_tells_an_id_that_it_held_from_one_that_it_did_not() {
    let app = start_with_workers().await;
    let instance = app.sim.ec2().seed(1).remove(0);
    let image = app.sim.ec2().add_image(ImageSpec::named("golden"));
    let reservation = app.sim.ec2().add_reservation(ReservationSpec::sized(2, 2));
    app.get(format!("instances/{instance}")).await.ok();
    app.post("images/resolve", json!({"terms": [{"id": image}]})).await.ok();
    app.get("reservations").await.ok();
    for (kind, held, other) in [
        ("instances", instance.as_str(), instance.as_str()),
        ("images", &image, "ami-0000000000000abcd"),
        ("reservations", &reservation, "cr-0000000000000abcd"),
        ("node-groups", " workers ", "workers"),
    ] {
        let said = message(&invalidate(&app, kind, held).await);
        assert!(said.starts_with("Invalidated") && said.contains(&format!(" of {kind}.")), "{said}");
        assert!(message(&invalidate(&app, kind, other).await).starts_with(NOTHING), "{kind}");
    }
}

#[tokio::test]
async fn the_parts_of_a_template_are_counted_for_its_group_and_for_all() {
    let app = start_with_workers().await;
    for id in ["workers", ""] {
        app.get("node-groups/workers/template").await.ok();
        let said = message(&invalidate(&app, "templates", id).await);
        assert!(said.contains("2 entries of templates"), "{said}");
    }
}

#[tokio::test]
async fn an_inventory_holds_only_the_instances_that_it_found() {
    let setup = Setup::new().await.aws("inventory = \"1h\"");
    let instance = setup.sim.ec2().seed(1).remove(0);
    let app = setup.start().await;
    eventually(async || app.get("/caches").await.text, |html| html.contains("inventory: 1 entry")).await;
    assert!(message(&invalidate(&app, "instances", UNKNOWN_INSTANCE).await).starts_with(NOTHING));
    assert!(message(&invalidate(&app, "instances", &instance).await).contains("1 entry of instances"));
}

#[tokio::test]
async fn an_id_without_its_cache_is_refused_beside_the_form_which_keeps_it() {
    let app = TestApp::start("").await;
    let refused = invalidate(&app, "", UNKNOWN_INSTANCE).await;
    assert!(message(&refused).starts_with("Choose the cache"));
    assert_eq!(heading_over_message(&refused), "Ask the cloud again");
    assert!(refused.contains(&format!("value=\"{UNKNOWN_INSTANCE}\"")));
    assert!(invalidate(&app, "images", "nonsense").await.contains("value=\"images\" selected"));
}
