//! A client sees no trace of a cloud outside its scope.

use fleetgate::sim::{Fault, GroupSpec, ImageSpec, Provider, ReservationSpec};
use serde_json::json;

use super::{AWS, crawl, metrics, page, stats, submit, with_workers};
use crate::harness::TestApp;

/// Everything that belongs to the other cloud has `secret` in its name. Also returns its operation and its freeze.
async fn start() -> (TestApp, String, String) {
    let setup = with_workers()
        .await
        .cloud("secret", &format!("{AWS}\nallow_writes = true\nnode_groups = [{{ id = \"secret-group\" }}]"));
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(1).named("secret-group"));
    setup
        .sim
        .ec2()
        .add_reservation(ReservationSpec { instance_type: "secret.large".into(), ..ReservationSpec::sized(2, 2) });
    let image = setup.sim.ec2().add_image(ImageSpec::named("secret-image"));
    let setup = setup.client("all", "role = \"admin\"").client("narrow", "role = \"admin\"\nclouds = [\"aws\"]");
    let app = setup.client("secret-client", "role = \"admin\"\nclouds = [\"secret\"]").start().await;
    app.as_client("narrow").get("node-groups/workers").await.ok();

    let secret = app.as_client("secret-client").on_cloud("secret");
    let operation = secret.post("node-groups/secret-group/increase", json!({"delta": 1})).await.ok();
    secret.get("reservations").await.ok();
    secret.put("node-classes/secret-class", json!({"ami_selector_terms": [{"id": image}]})).await.expect(201);
    let freeze = secret.post("/v1/freezes", json!({"cloud": "secret", "reason": "secret reason"})).await.expect(201);
    app.sim.fail("DescribeInstances", Fault::Denied);
    secret.get("instances").await.problem(502, "cloud-denied");
    let [operation, freeze] = [operation, freeze].map(|made| made["id"].as_str().unwrap().to_owned());
    (app, operation, freeze)
}

#[tokio::test]
async fn lists_stats_metrics_and_pages_hold_only_the_callers_clouds() {
    let (app, ..) = start().await;
    let all = app.as_client("all");
    let narrow = app.as_client("narrow");
    for path in ["/v1/clouds", "/v1/stats", "/v1/operations", "/v1/freezes", "/metrics"] {
        assert!(page(&all, path).await.contains("secret"), "{path}");
        assert!(!page(&narrow, path).await.contains("secret"), "{path}");
    }
    let whole: String = crawl(&all).await.into_values().collect();
    for trace in ["secret-group", "secret.large", "secret-class", "secret reason", "secret-client"] {
        assert!(whole.contains(trace), "{trace}");
    }
    for (path, html) in crawl(&narrow).await {
        assert!(path == "/openapi.json" || !html.contains("secret"), "{path}");
    }
    let of_all = stats(&all).await;
    let of_narrow = stats(&narrow).await;
    assert_eq!((&of_all["health"]["status"], &of_narrow["health"]["status"]), (&json!("failing"), &json!("ok")));
    assert_eq!((&of_all["totals"]["requests"], &of_narrow["totals"]["requests"]), (&json!(5), &json!(1)));
    assert_eq!(of_narrow["totals"], of_narrow["clouds"][0]["traffic"]);
    assert!(metrics(&narrow).await.keys().all(|series| !series.contains("cloud=") || series.contains("cloud=\"aws\"")));
}

#[tokio::test]
async fn naming_something_outside_the_scope_finds_and_changes_nothing() {
    let (app, operation, freeze) = start().await;
    let narrow = app.as_client("narrow");
    let pages = [
        "caches",
        "instances",
        "node-groups",
        "node-group",
        "reservations",
        "node-classes",
        "node-class",
        "operations",
    ];
    let pages = pages.map(|page| format!("/{page}?cloud=secret&id=secret-group&name=secret-class&q=*"));
    for path in pages.into_iter().chain([format!("/operation?id={operation}"), format!("/v1/operations/{operation}")]) {
        assert_eq!(narrow.get(&path).await.status, 404, "{path}");
    }

    let fields =
        [("cloud", "secret"), ("id", "secret-group"), ("change", "resize"), ("target_size", "5"), ("expected", "2")];
    let fields = [&fields[..], &[("reason", "mine"), ("freeze", &freeze), ("key", "k")]].concat();
    for form in [
        "node-group/preview",
        "node-group/apply",
        "node-group/refresh",
        "node-groups/freeze",
        "node-groups/unfreeze",
        "caches/invalidate",
        "caches/refresh",
    ] {
        assert_eq!(submit(&narrow, &format!("/{form}"), &fields).await.status, 404, "{form}");
    }
    assert_eq!(submit(&narrow, "/node-groups/freeze", &[("reason", "everything"), ("key", "k")]).await.status, 403);
    assert_eq!(app.sim.groups().desired("secret-group"), 2);
    assert_eq!(app.as_client("all").get("/v1/freezes").await.ok()["items"].as_array().unwrap().len(), 1);
}
