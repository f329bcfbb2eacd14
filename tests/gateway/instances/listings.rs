//! Listings are whole, shared, and page over one snapshot.

use fleetgate::sim::{Fault, InstanceState, Rule};

use super::*;

#[tokio::test]
async fn filters_share_a_listing_exactly_when_they_mean_the_same() {
    let app = TestApp::start("").await;
    let running = launch(&app, "web");
    let stopped =
        app.sim.ec2().launch(InstanceSpec { state: InstanceState::Stopped, ..Default::default() }.tag("team", "web"));
    let list = async |query: &str| ids_of(&app.get(format!("instances?{query}")).await.ok());
    assert_eq!(list("filter=instance-state-name=running,running").await, [running]);
    assert_eq!(list("filter=instance-state-name=stopped,stopped").await, [stopped]);
    assert_eq!(list("filter=tag:team=web,api&filter=instance-type=m5.*").await.len(), 2);
    assert_eq!(list("filter=instance-type=m5.*&filter=tag:team=api,web").await.len(), 2);
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn short_and_empty_pages_are_read_to_the_last_token() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(25);
    app.sim.ec2().configure(|ec2| (ec2.short_pages, ec2.empty_pages) = (Some(10), true));
    assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(ids));
    assert_eq!(app.sim.calls(DESCRIBE), 6);
}

#[tokio::test]
async fn a_failed_page_is_retried_alone_and_part_of_a_listing_is_never_published() {
    let app = TestApp::start("max_attempts = 2").await;
    let ids = app.sim.ec2().seed(25);
    app.sim.ec2().configure(|ec2| ec2.short_pages = Some(10));
    app.sim.inject(Rule::new(DESCRIBE, Fault::Unavailable).containing("NextToken").times(3));
    app.get("instances").await.problem(503, "cloud-unavailable");
    assert_eq!(app.sim.calls(DESCRIBE), 1 + 2);
    app.advance(1);
    assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(ids));
    assert_eq!(app.sim.calls(DESCRIBE), 3 + 3 + 1);
}

#[tokio::test]
async fn two_hundred_identical_listings_after_a_restart_read_the_pages_once() {
    let app = TestApp::start("").await.restart().await;
    app.sim.ec2().seed(30);
    app.sim.ec2().configure(|ec2| ec2.short_pages = Some(10));
    for reply in join_all((0..200).map(|_| app.get("instances").into_future())).await {
        assert_eq!(ids_of(&reply.ok()).len(), 30);
    }
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn pages_come_from_one_snapshot_until_the_cursor_expires() {
    let app = TestApp::start("").await;
    let ids = sorted(app.sim.ec2().seed(250));
    let first = app.get("instances?limit=100").await.ok();
    let cursor = first["next_cursor"].as_str().unwrap();
    app.sim.ec2().remove(&ids[0]);
    app.sim.ec2().remove(&ids[200]);
    assert_eq!(ids_of(&app.get("instances").no_cache().await.ok()).len(), 248);

    let rest = app.get(format!("instances?cursor={cursor}")).await.ok();
    assert_eq!(([ids_of(&first), ids_of(&rest)].concat(), &rest["next_cursor"]), (ids, &Value::Null));
    app.get(format!("instances?filter=tag:team=web&cursor={cursor}")).await.problem(400, "cursor-expired");
    app.get("instances?cursor=nonsense").await.problem(400, "invalid-request");
    app.advance(301);
    app.get(format!("instances?cursor={cursor}")).await.problem(400, "cursor-expired");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_listing_updates_or_evicts_the_entries_that_it_proves_outdated() {
    let app = TestApp::start("").await;
    let ids = [launch(&app, "web"), launch(&app, "web"), launch(&app, "api")];
    search(&app, &ids).await.ok();
    app.sim.ec2().update(&ids[0], |spec| spec.state = InstanceState::Stopped);
    app.sim.ec2().remove(&ids[1]);
    app.get("instances?filter=tag:team=web").await.ok();

    assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["state"], "stopped");
    app.get(format!("instances/{}", ids[2])).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 2);
    app.get(format!("instances/{}", ids[1])).await.problem(404, "not-found");
}

#[tokio::test]
async fn a_listing_past_max_instances_is_refused_by_name() {
    let app = TestApp::start("cache = { max_instances = 10 }").await;
    app.sim.ec2().seed(10);
    for _ in 0..2 {
        assert_eq!(ids_of(&app.get("instances").await.ok()).len(), 10);
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    launch(&app, "web");
    assert!(app.get("instances").no_cache().await.problem(422, "unsupported").contains("cache.max_instances"));
}
