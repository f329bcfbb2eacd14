//! Operations and freezes name groups as the other pages do, and say when a write changed nothing.

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::json;

use super::{between, page, rows, start_with_workers, unescaped};
use crate::harness::{Setup, TestApp};
use crate::node_groups::fixture::{Group, with_cloud};

/// A group named `workers` on each provider.
async fn start() -> (TestApp, Vec<Group>) {
    let mut setup = Setup::new().await;
    let mut ids = Vec::new();
    for provider in Provider::ALL {
        let own =
            ["workers", "others"].map(|name| setup.sim.groups().create(provider, GroupSpec::sized(1).named(name)));
        setup = with_cloud(setup, provider, &own, "");
        ids.push((provider, own[0].clone()));
    }
    let app = setup.start().await;
    let groups: Vec<_> = ids.iter().map(|(provider, id)| Group::new(&app, &app.sim, *provider, id)).collect();
    for group in &groups {
        group.get("").await.ok();
    }
    (app, groups)
}

#[tokio::test]
async fn a_groups_name_finds_its_operations_on_every_cloud_and_pages_hold_each_once() {
    let (app, groups) = start().await;
    app.post("/v1/freezes", json!({"cloud": "aws", "node_group": "others", "reason": "r"})).await.expect(201);
    let mut made = Vec::new();
    for group in groups.iter().cycle().take(54) {
        app.advance(1);
        made.insert(0, group.set(1).await.ok()["id"].as_str().unwrap().to_owned());
    }
    let calls = app.sim.total_calls();

    let newest = page(&app, "/operations?group=+Workers").await;
    let link =
        |html: &str, key: &str| between(html, &format!("data-key=\"{key}\" href=\""), "\"").next().map(unescaped);
    let older = page(&app, &link(&newest, "next").unwrap()).await;
    assert_eq!([rows(&newest), rows(&older)].concat(), made);
    assert_eq!(link(&older, "next"), None);
    assert_eq!(rows(&page(&app, &link(&older, "back").unwrap()).await), rows(&newest));

    for query in ["group=workers&cloud=oci".to_owned(), format!("group={}", groups[1].id)] {
        assert_eq!(rows(&page(&app, &format!("/operations?{query}")).await).len(), 18, "{query}");
    }
    assert_eq!(app.sim.total_calls(), calls);
}

#[tokio::test]
async fn a_freeze_banner_links_to_its_group_by_name() {
    let (app, groups) = start().await;
    let pool = &groups[2].id;
    app.post("/v1/freezes", json!({"cloud": "oci", "node_group": pool, "reason": "r"})).await.expect(201);
    app.post("/v1/freezes", json!({"node_group": groups[1].id, "reason": "r"})).await.expect(201);
    let html = unescaped(&page(&app, "/").await);
    for (cloud, id) in [("oci", pool), ("tencent", &groups[1].id)] {
        assert!(html.contains(&format!("for <a href=\"/node-group?cloud={cloud}&id={id}\">workers</a>")), "{cloud}");
    }
}

#[tokio::test]
async fn a_write_that_changed_nothing_says_so() {
    let app = start_with_workers().await;
    let replace = json!({"ids": [app.sim.groups().members("workers")[0]], "decrement": false});
    let replaced = app.post("node-groups/workers/remove-nodes", replace.clone()).await.ok();
    let again = app.post("node-groups/workers/remove-nodes", replace).await.ok();
    let same_size = app.put("node-groups/workers/target-size", json!({"target_size": 3})).await.ok();
    app.post("/v1/freezes", json!({"reason": "r"})).await.expect(201);
    for (operation, says) in [(replaced, "Applied"), (again, "Changed nothing"), (same_size, "Changed nothing")] {
        let html = page(&app, &format!("/operation?id={}", operation["id"].as_str().unwrap())).await;
        assert!(html.contains(&format!(">{says}: ")), "{operation}");
    }
    assert_eq!(page(&app, "/operations").await.matches("changed nothing").count(), 2);
}
