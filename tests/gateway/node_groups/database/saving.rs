//! A refresh saves only the groups that changed, and every group still has its true age after a
//! restart.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;

use crate::harness::{Reply, eventually};
use crate::node_groups::fixture::{Group, LAG_WINDOW, prepare, start};
use crate::reservations::RowWrites;

on_every_provider!(a_refresh_saves_only_the_groups_that_changed, an_unchanged_group_is_as_old_as_its_last_read);

/// So long that only the test's own refreshes happen.
const NO_REFRESH: &str = "refresh = \"1000h\"\nmax_attempts = 1";

fn age(reply: &Reply) -> u64 {
    assert!(reply.is_stale(), "{reply:?}");
    reply.header("age").parse().unwrap()
}

async fn a_refresh_saves_only_the_groups_that_changed(provider: Provider) {
    let (app, groups) = start(provider, [2; 5].map(GroupSpec::sized), NO_REFRESH).await;
    let refresh = async || groups[0].api.request("POST", "refresh").await.expect(204);
    refresh().await;
    let writes = RowWrites::watch(&app.setup, "node_groups").await;
    refresh().await;
    groups[1].api.get("node-groups").no_cache().await.ok();
    refresh().await;
    assert_eq!(writes.count().await, 0);

    app.sim.groups().set_desired(&groups[0].id, 3);
    refresh().await;
    assert_eq!(groups[0].stored_size(&app.setup).await, 3);
    // The background save may write the changed group as well.
    assert!((1..=2).contains(&writes.count().await));
}

async fn an_unchanged_group_is_as_old_as_its_last_read(provider: Provider) {
    let (app, [refreshed, read_since]) = start(provider, [2; 2].map(GroupSpec::sized), NO_REFRESH).await;
    app.advance(5000);
    refreshed.api.request("POST", "refresh").await.expect(204);
    app.advance(1000);
    read_since.fresh_size().await;
    app.advance(200);
    app.sim.fail(provider.read_action(), Fault::Unavailable);

    let app = app.restart().await.restart().await;
    assert!((1200..1300).contains(&age(&refreshed.at(&app).get("").await)));
    assert!((200..300).contains(&age(&read_since.at(&app).get("").await)));
}

#[tokio::test]
async fn the_time_of_the_last_refresh_survives_a_kill() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(2)], NO_REFRESH).await;
    let gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, Provider::Aws, &id);
    gateway.request("POST", "refresh").await.expect(204);
    let observed_at = async |group: &Group| {
        let shown = group.get("").await.ok()["observed_at"].clone();
        shown.as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap()
    };
    let before_the_last_refresh = setup.clock.now();
    gateway.request("POST", "refresh").await.expect(204);
    let last_read = observed_at(&group).await;
    setup.sim.fail(Provider::Aws.read_action(), Fault::Unavailable);
    gateway.kill().await;

    let gateway = setup.spawn().await;
    let restored = observed_at(&group.at(&gateway)).await;
    assert!((before_the_last_refresh..=last_read).contains(&restored), "{restored} for {last_read}");
}

#[tokio::test]
async fn an_unregistered_group_is_deleted_once_the_cloud_shows_its_last_write() {
    let (app, []) = start(Provider::Aws, [], "discover_tags = { absent = \"*\" }").await;
    let id = app.sim.groups().create(Provider::Aws, GroupSpec::sized(2));
    let group = Group::new(&app, &app.sim, Provider::Aws, &id);
    let rows = async || super::count(&app.setup, "SELECT count(*) FROM node_groups").await;
    group.put("/registration", json!({})).await.expect(201);
    group.increase(1).await.ok();
    app.request("DELETE", group.path("/registration")).await.expect(204);
    assert_eq!(rows().await, 1);

    app.advance(LAG_WINDOW + 1);
    eventually(rows, |rows| *rows == 0).await;
    group.put("/registration", json!({})).await.expect(201);
    assert_eq!(group.increase(1).await.ok()["target_size"], 4);
}
