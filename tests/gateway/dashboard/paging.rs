//! A row that goes from one page of a live table pushes none off the next.

use fleetgate::sim::{GroupSpec, Provider, ReservationSpec};
use serde_json::json;

use super::{page, pager_links, rows, with_roles};
use crate::harness::{Api, Setup, TestApp};

/// The table at `path` has 52 rows in all, among which `is_row` picks. `remove` takes away the first.
async fn check(api: &Api, path: &str, is_row: impl Fn(&str) -> bool, remove: impl AsyncFnOnce(&str)) {
    let rows = |html: &str| Vec::from_iter(rows(html).into_iter().filter(|key| is_row(key)));
    let first = page(api, path).await;
    let shown = rows(&first);
    remove(shown[0].rsplit('/').next().unwrap()).await;

    let second = page(api, &pager_links(&first, "next")[0]).await;
    assert!(second.contains("50–51 of 51"), "{second}");
    assert!(shown.len() == 50 && rows(&second).len() == 2 && rows(&second).iter().all(|row| !shown.contains(row)));
    assert_eq!(rows(&page(api, &pager_links(&second, "back")[0]).await)[..49], shown[1..]);
}

#[tokio::test]
async fn node_groups() {
    let app = TestApp::start("budget = { rate = 500, burst = 500 }").await;
    for number in 0..52 {
        app.sim.groups().create(Provider::Aws, GroupSpec::sized(0).named(&format!("pool-{number}")));
        app.put(format!("node-groups/pool-{number}/registration"), json!({})).await.expect(201);
    }
    let unregister = async |id: &str| _ = app.delete(format!("node-groups/{id}/registration")).await.expect(204);
    check(&app, "/node-groups", |_| true, unregister).await;
}

#[tokio::test]
async fn nodes() {
    let setup = Setup::new().await.aws("allow_writes = true\nnode_groups = [{ id = \"pool\" }]");
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(52).named("pool"));
    let app = with_roles(setup).start().await;
    let admin = app.as_client("admin");
    admin.get("node-groups/pool").await.ok();
    let remove = async |id: &str| {
        admin.post("node-groups/pool/remove-nodes", json!({"ids": [id]})).await.ok();
        admin.post("node-groups/pool/refresh", json!({})).await.ok();
    };
    check(&app.as_client("read"), "/node-group?cloud=aws&id=pool", |key| key.starts_with("i-"), remove).await;
}

#[tokio::test]
async fn node_classes() {
    let app = TestApp::start("").await;
    for number in 0..52 {
        let spec = json!({"ami_selector_terms": [{"name": "node"}]});
        app.put(format!("node-classes/class-{number}"), spec).await.expect(201);
    }
    let delete = async |name: &str| _ = app.delete(format!("node-classes/{name}")).await.expect(204);
    check(&app, "/node-classes", |_| true, delete).await;
}

#[tokio::test]
async fn claims() {
    let app = TestApp::start("").await;
    let claims = format!("reservations/{}/claims", app.sim.ec2().add_reservation(ReservationSpec::sized(60, 60)));
    for _ in 0..52 {
        app.post(&claims, json!({"count": 1, "ttl_seconds": 3600})).await.expect(201);
    }
    let release = async |id: &str| _ = app.delete(format!("{claims}/{id}")).await.expect(204);
    check(&app, "/reservations", |key| key.starts_with("claim-"), release).await;
}
