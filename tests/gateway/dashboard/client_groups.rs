//! A client that is limited to some groups finds no trace of another on any page.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider};
use serde_json::json;

use super::{Form, WORKERS, crawl, metrics, page, stats, submit};
use crate::harness::{Setup, TestApp};

/// The other group has `secret` in its name, and is off target. Also returns its operation and its freeze.
async fn start() -> (TestApp, String, String) {
    let groups = "node_groups = [{ id = \"workers\" }, { id = \"secret-group\" }]";
    let setup = Setup::new().await.aws(&format!("allow_writes = true\nrefresh = \"1h\"\n{groups}"));
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(3).named("workers").tag("cluster", "blue"));
    let stalled = GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(1) };
    setup.sim.groups().create(Provider::Aws, stalled.named("secret-group"));
    let setup = setup.client("all", "role = \"admin\"");
    let app = setup.client("blue", "role = \"admin\"\ntags = { cluster = \"blue\" }").start().await;

    let all = app.as_client("all");
    all.get("node-groups").await.ok();
    let operation = all.post("node-groups/secret-group/increase", json!({"delta": 1})).await.ok();
    let freeze = json!({"cloud": "aws", "node_group": "secret-group", "reason": "secret reason"});
    let freeze = all.post("/v1/freezes", freeze).await.expect(201);
    let [operation, freeze] = [operation, freeze].map(|made| made["id"].as_str().unwrap().to_owned());
    (app, operation, freeze)
}

#[tokio::test]
async fn pages_stats_and_metrics_hold_only_the_callers_groups() {
    let (app, ..) = start().await;
    let all = app.as_client("all");
    let blue = app.as_client("blue");
    app.sim.fail(Provider::Aws.read_action(), Fault::code(403, "AccessDenied", "not allowed to read secret-group"));
    all.post("node-groups/secret-group/refresh", json!({})).await.problem(502, "cloud-denied");

    for path in ["/", "/node-groups?q=group", "/operations", "/v1/clouds", "/v1/stats"] {
        assert!(page(&all, path).await.contains("secret"), "{path}");
        assert!(!page(&blue, path).await.contains("secret"), "{path}");
    }
    let pages = crawl(&blue).await;
    assert!(pages.keys().any(|path| path.contains("id=workers")));
    for (path, html) in pages {
        assert!(path == "/openapi.json" || !html.contains("secret"), "{path}");
    }
    let [of_all, of_blue] = [metrics(&all).await, metrics(&blue).await];
    for (name, counts) in [
        ("node_groups", [2.0, 1.0]),
        ("node_groups_off_target", [1.0, 0.0]),
        ("node_groups_unreadable", [1.0, 0.0]),
        ("freezes", [1.0, 0.0]),
    ] {
        let series = format!("{name}{{cloud=\"aws\"}}");
        assert_eq!([of_all[&series], of_blue[&series]], counts, "{name}");
    }
    let of_cloud = &stats(&blue).await["clouds"][0];
    assert_eq!(of_cloud["node_groups"], 1);
    assert_eq!(of_cloud["cloud"]["last_error"]["code"], "AccessDenied");
}

#[tokio::test]
async fn naming_anothers_group_finds_and_changes_nothing() {
    let (app, operation, freeze) = start().await;
    let blue = app.as_client("blue");
    for path in ["/node-group?cloud=aws&id=secret-group".to_owned(), format!("/operation?id={operation}")] {
        assert_eq!(blue.get(&path).await.status, 404, "{path}");
    }
    assert!(!page(&blue, "/operations?group=secret-group").await.contains("increase by"));

    let fields =
        [("cloud", "aws"), ("id", "secret-group"), ("change", "resize"), ("target_size", "5"), ("expected", "2")];
    let fields = [&fields[..], &[("reason", "mine"), ("freeze", &freeze), ("key", "k")]].concat();
    for form in
        ["node-group/preview", "node-group/apply", "node-group/refresh", "node-groups/freeze", "node-groups/unfreeze"]
    {
        assert_eq!(submit(&blue, &format!("/{form}"), &fields).await.status, 404, "{form}");
    }
    let whole_cloud = [("cloud", "aws"), ("reason", "everything"), ("key", "k")];
    assert_eq!(submit(&blue, "/node-groups/freeze", &whole_cloud).await.status, 403);
    assert_eq!(app.sim.groups().desired("secret-group"), 2);
    assert_eq!(app.as_client("all").get("/v1/freezes").await.ok()["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn only_the_freezes_of_its_own_groups_have_forms() {
    let (app, ..) = start().await;
    let blue = app.as_client("blue");
    app.as_client("all").post("/v1/freezes", json!({"cloud": "aws", "reason": "whole cloud"})).await.expect(201);
    let listing = page(&blue, "/node-groups").await;
    assert!(listing.contains("whole cloud") && !listing.contains("action=\"/node-groups/"));

    let frozen = Form::on(&blue, WORKERS, "Freeze").await.with("reason", "own reason").submit(&blue).await;
    let lifted = Form::with_button(&frozen, "Lift").submit(&blue).await;
    assert!(lifted.contains("whole cloud") && !lifted.contains("action=\"/node-groups/unfreeze"));
}
