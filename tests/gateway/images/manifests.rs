//! Karpenter's manifests, as people keep them, work like the terms inside them.

use fleetgate::sim::ReservationSpec;

use super::*;
use crate::harness::Reply;
use crate::reservations;

const KEPT: &str = include_str!("../../fixtures/manifests/kept.yaml");
const KUBECTL_GET: &str = include_str!("../../fixtures/manifests/kubectl_get.yaml");
const CLASS: &str = "node-classes/web";

/// With an image and a reservation that [`KEPT`] selects, and a newer image that it would if `1.30` were a number.
async fn start() -> TestApp {
    let app = TestApp::start(QUIET).await;
    for (id, day, version) in [("ami-1", 1, "1.30"), ("ami-2", 2, "1.3")] {
        let spec = ImageSpec { owner: "012345678901".into(), ..image(id, "node-a", day) };
        app.sim.ec2().add_image(spec.tag("team", "web").tag("kubernetes", version).tag("approved", "true"));
    }
    let reservation = ReservationSpec { id: Some("cr-1".into()), ..ReservationSpec::sized(2, 2) };
    app.sim.ec2().add_reservation(reservation.tag("team", "web"));
    app
}

/// With the content type that curl gives any body.
async fn send(app: &TestApp, path: &str, body: impl Into<Vec<u8>>) -> Reply {
    let method = if path.starts_with("images/") { "POST" } else { "PUT" };
    app.request(method, path).header("content-type", "application/x-www-form-urlencoded").body(body.into()).await
}

fn kept_terms() -> Value {
    let tags = json!({ "team": "web", "kubernetes": "1.30", "approved": "true" });
    json!({
        "amiSelectorTerms": [{ "name": "node-*", "owner": "012345678901", "tags": tags }],
        "capacityReservationSelectorTerms": [{ "tags": { "team": "web" }, "ownerID": "123456789012" }],
    })
}

#[tokio::test]
async fn a_manifest_is_the_same_class_as_its_terms_however_it_was_saved() {
    let app = start().await;
    let plain = stored_status(&app, "web", kept_terms()).await;
    assert_eq!((ids(&plain["amis"]), ids(&plain["capacity_reservations"])), (vec!["ami-1"], vec!["cr-1"]));

    let windows = format!("\u{feff}{}", KEPT.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let unused_fields = ["metadata.labels", "spec.amiFamily", "spec.role", "spec.subnetSelectorTerms", "spec.userData"];
    let report = json!({ "name": "web", "unused_fields": unused_fields, "unused_objects": ["NodePool/web"], "unused_omitted": 0 });
    for saved in [KEPT.into(), windows.into_bytes(), utf16] {
        let class = send(&app, CLASS, saved).await.ok();
        assert_eq!((&class["generation"], &class["manifest"]), (&json!(1), &report));
    }
    let as_json = json!({ "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "spec": kept_terms() });
    let unquoted = format!("{as_json:#}").replace("\"123456789012\"", "123456789012");
    assert_eq!(send(&app, CLASS, unquoted).await.ok()["generation"], 1);
    assert!(app.get(CLASS).await.ok().get("manifest").is_none());

    let resolved = send(&app, "images/resolve", KEPT).await.ok();
    assert_eq!(resolved["items"], plain["amis"]);
    assert_eq!(resolved["manifest"]["unused_fields"][2], "spec.capacityReservationSelectorTerms");
    assert_eq!((app.sim.calls(DESCRIBE), app.sim.calls(reservations::DESCRIBE)), (1, 1));
}

#[tokio::test]
async fn a_class_is_chosen_from_a_list_by_its_name() {
    let app = TestApp::start(QUIET).await;
    publish_al2023(&app.sim);
    for (path, cause) in [
        ("images/resolve", "choose one by `name`: \"default\", \"pinned\""),
        ("images/resolve?name=web", "no EC2NodeClass is named \"web\""),
        (CLASS, "no EC2NodeClass is named \"web\"; found: \"default\", \"pinned\""),
        ("node-classes/default", "as in ?kubernetes_version=1.33"),
        ("node-classes/default?kubernetes_version=new", "write it like"),
        ("node-classes/pinned?dry_run=yes", "`true` or `false`"),
    ] {
        let detail = send(&app, path, KUBECTL_GET).await.problem(400, "invalid-request");
        assert!(detail.contains(cause), "{detail}");
    }
    let twice = format!("{KEPT}{KEPT}");
    assert!(
        send(&app, CLASS, twice).await.problem(400, "invalid-request").contains("several EC2NodeClasses are named")
    );
    assert_eq!((app.get("node-classes").await.ok()["items"].clone(), app.sim.calls(DESCRIBE)), (json!([]), 0));

    let resolved = send(&app, "images/resolve?name=default&kubernetes_version=1.32", KUBECTL_GET).await.ok();
    assert_eq!(ids(&resolved["items"]), ["ami-a1", "ami-a2", "ami-a3", "ami-a4", "ami-a5"]);
    let class = send(&app, "node-classes/default?kubernetes_version=1.32", KUBECTL_GET).await.expect(201);
    assert_eq!((&class["kubernetes_version"], &class["manifest"]), (&json!("1.32"), &resolved["manifest"]));
    assert_eq!(class["manifest"]["unused_objects"], json!(["EC2NodeClass/pinned"]));
    assert_eq!(class["manifest"]["unused_fields"].as_array().unwrap().last().unwrap(), "status");

    let renamed = send(&app, "node-classes/other", KEPT).await.expect(201);
    assert_eq!([&renamed["name"], &renamed["manifest"]["unused_fields"][1]], ["other", "metadata.name"]);
    send(&app, "images/resolve?name=other", KEPT).await.problem(400, "invalid-request");
}

#[tokio::test]
async fn a_dry_run_shows_the_class_as_it_would_be_and_stores_nothing() {
    let app = start().await;
    let dry_run = async || {
        let request = app.request("PUT", "node-classes/web?dry_run=true").header("idempotency-key", "one");
        request.body(KEPT).await.ok()
    };
    let status = dry_run().await["status"].clone();
    assert_eq!((ids(&status["amis"]), ids(&status["capacity_reservations"])), (vec!["ami-1"], vec!["cr-1"]));
    assert_eq!(status["readiness"], "ready");
    app.get(CLASS).await.problem(404, "not-found");

    let stored = stored_status(&app, "web", json!({ "ami_selector_terms": [{ "id": "ami-2" }] })).await;
    let revised = dry_run().await;
    let change = &revised["status"]["history"][0];
    assert_eq!(json!([revised["generation"], change["added"], change["removed"]]), json!([2, ["ami-1"], ["ami-2"]]));
    assert_eq!(app.get(CLASS).await.ok()["status"], stored);
    let guarded = app.request("PUT", "node-classes/web?dry_run=true").header("if-none-match", "*").body(KEPT);
    assert_eq!(guarded.await.status, 412);
    assert_eq!((app.sim.calls(DESCRIBE), app.sim.calls(reservations::DESCRIBE)), (2, 1));

    app.sim.fail(reservations::DESCRIBE, Fault::Denied);
    let denied = KEPT.replace("123456789012", "999999999999");
    let status = send(&app, "node-classes/new?dry_run=True", denied).await.ok()["status"].clone();
    assert_eq!(json!([status["readiness"], status["capacity_reservations_known"]]), json!(["unknown", false]));
    assert_eq!(app.restart().await.get("node-classes").await.ok()["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn repeated_dry_runs_that_match_nothing_share_one_call() {
    let app = TestApp::start(QUIET).await;
    for _ in 0..5 {
        let class = send(&app, "node-classes/web?dry_run=true", KEPT).await.ok();
        assert_eq!(class["status"]["term_problems"][0]["reason"], "no-match");
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn the_routes_own_fields_may_be_yaml_and_stay_strict() {
    let app = TestApp::start(QUIET).await;
    let class = send(&app, CLASS, "amiSelectorTerms:\n- alias: al2023@latest\nkubernetesVersion: 1.30\n").await;
    assert_eq!((&class.expect(201)["kubernetes_version"], class.json.get("manifest")), (&json!("1.30"), None));
    for (path, body, cause) in [
        (CLASS, "amiSelectorTerms: [id: ami-1]\nrole: nodes", "unknown field `role`"),
        (CLASS, r#"{"amiSelectorTerms": [{"id": "ami-1"}], "role": "nodes"}"#, "unknown field `role`"),
        (CLASS, r#"{"kind": "EC2NodeClass", "spec": {"#, "not valid JSON"),
        (CLASS, "", "missing field `ami_selector_terms`"),
        (CLASS, &KEPT.replace('\n', ""), "--data-binary"),
        (CLASS, &KUBECTL_GET.replace('\n', ""), "--data-binary"),
        ("images/resolve?name=web", r#"{"terms": [{"id": "ami-1"}]}"#, "`name` chooses"),
        ("images/resolve?kubernetes_version=1.32", "terms: [id: ami-1]\nkubernetes_version: 1.31", "give it once"),
    ] {
        let detail = send(&app, path, body).await.problem(400, "invalid-request");
        assert!(detail.contains(cause), "{detail}");
    }
    assert_eq!(app.get(CLASS).await.ok()["generation"], 1);
}

#[tokio::test]
async fn yaml_past_a_limit_is_refused_before_any_call() {
    let app = TestApp::start(QUIET).await;
    let doubling: String = (0..40).map(|last| format!("- &a{} [*a{last}, *a{last}]\n", last + 1)).collect();
    for (excess, cause) in [(format!("- &a0 x\n{doubling}"), "aliases expanded"), ("- ".repeat(500), "64 levels")] {
        for path in [CLASS, "images/resolve"] {
            let detail = send(&app, path, format!("{KEPT}{excess}")).await.problem(413, "too-large");
            assert!(detail.contains(cause), "{detail}");
        }
    }
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}

#[tokio::test]
async fn the_dashboard_tries_a_pasted_manifest_and_stores_nothing() {
    let app = start().await;
    let check = async |manifest: &str| {
        let fields = [("cloud", "aws"), ("manifest", manifest)];
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let sent = app.request("POST", "/node-classes/check?form=manifest&from=/node-classes/check").body(body).await;
        app.get(sent.header("location")).await
    };
    assert!(app.get("/node-classes").await.text.contains("href=\"/node-classes/check\""));
    let page = check(KEPT).await.text;
    assert!(["ami-1", "cr-1", "spec.userData", "NodePool/web"].iter().all(|text| page.contains(text)), "{page}");
    let calls = app.sim.total_calls();

    let refused = check("kind: EC2NodeClass\nspec: [</textarea>").await;
    assert!(refused.status == 400 && refused.text.contains("at line"), "{}", refused.text);
    assert!(refused.text.contains("spec: [&#60;/textarea&#62;</textarea>"), "{}", refused.text);
    assert_eq!((check(KEPT).await.status, app.sim.total_calls()), (200, calls));
    assert_eq!(app.get("node-classes").await.ok()["items"], json!([]));
}
