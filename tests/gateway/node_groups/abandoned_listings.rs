//! A listing that nobody has awaited for a `timeout` stops, whichever pager reads it.

use std::time::Duration;

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::json;

use super::fixture::{start, stranger};
use crate::harness::{Request, TestApp};

const TIMEOUT: Duration = Duration::from_secs(1);
const PAGE_LATENCY: Duration = Duration::from_millis(100);
const IMPATIENT: &str = "timeout = \"1s\"\n";

/// The reader waits one timeout and the load one more, which is time for twenty pages at most.
async fn assert_pages_stop(app: &TestApp, request: Request) {
    app.sim.reset_calls();
    request.await.problem(504, "timeout");
    let mut before = 0;
    while app.sim.total_calls() > before {
        before = app.sim.total_calls();
        assert!(before <= 40, "{} went on for {before} pages", app.sim.log("*")[0].action);
        tokio::time::sleep(TIMEOUT).await;
    }
    assert!(before > 1);
}

async fn with_endless_pages(request: impl FnOnce(&TestApp, &str) -> Request) {
    let (app, [group]) = start(Provider::Aws, [GroupSpec::sized(1)], IMPATIENT).await;
    app.sim.ec2().configure(|ec2| ec2.short_pages = Some(0));
    app.sim.groups().configure(|groups| groups.short_pages = Some(0));
    app.sim.set_latency("*", PAGE_LATENCY);
    assert_pages_stop(&app, request(&app, &group.path(""))).await;
}

#[tokio::test]
async fn of_instances() {
    with_endless_pages(|app, _| app.get("instances")).await;
}

#[tokio::test]
async fn of_images() {
    with_endless_pages(|app, _| app.post("images/resolve", json!({ "terms": [{ "name": "node-*" }] }))).await;
}

#[tokio::test]
async fn of_reservations() {
    with_endless_pages(|app, _| app.get("reservations")).await;
}

#[tokio::test]
async fn of_a_batch_of_groups() {
    with_endless_pages(|app, group| app.get(group).no_cache()).await;
}

#[tokio::test]
async fn of_the_groups_that_hold_instances() {
    with_endless_pages(|app, _| app.get(format!("instances/{}/node-group", stranger(Provider::Aws, 1)))).await;
}

#[tokio::test]
async fn of_discovered_groups() {
    // Tencent Cloud pages by offset, so its listing can only be long.
    for (provider, page_size) in [(Provider::Aws, 0), (Provider::Oci, 0), (Provider::Tencent, 2)] {
        let (app, []) = start(provider, [], &format!("{IMPATIENT}discover_tags = {{ scale = \"*\" }}")).await;
        let api = app.on_cloud(provider.name());
        api.get("node-groups").await.ok();
        for _ in 0..100 {
            app.sim.groups().create(provider, GroupSpec::sized(0).tag("scale", "on"));
        }
        app.sim.groups().configure(|groups| groups.short_pages = Some(page_size));
        app.sim.set_latency("*", PAGE_LATENCY);
        assert_pages_stop(&app, api.get("node-groups").no_cache()).await;
    }
}
