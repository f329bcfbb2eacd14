//! An id that is known to have changed is read again, and its record is laid over whatever was read before.

use fleetgate::sim::Fault;

use super::*;
use crate::harness::Setup;

const LASTING: &str = "lag_window = \"100s\"\nmax_attempts = 1\ncache = { ttl = \"1000s\" }\n";
const RUNNING: &str = "instances?filter=instance-state-name=running";

/// Three running instances, with or without an inventory.
async fn fleet(inventory: bool) -> (TestApp, Vec<String>) {
    let setup = Setup::new().await.aws(&format!("{LASTING}{}", if inventory { "inventory = \"1000s\"" } else { "" }));
    let ids = sorted((0..3).map(|_| setup.sim.ec2().launch(InstanceSpec::default())).collect());
    let app = setup.start().await;
    if inventory {
        await_inventory(&app).await;
    }
    (app, ids)
}

async fn invalidate(app: &TestApp, id: &str) {
    app.delete(format!("cache?kind=instances&id={id}")).await.expect(204);
}

async fn list(app: &TestApp, path: &str) -> Vec<String> {
    ids_of(&app.get(path).header("cache-control", "max-age=900").await.ok())
}

/// The ids that each call named.
fn ids_asked(app: &TestApp) -> Vec<Vec<String>> {
    let log = app.sim.log(DESCRIBE);
    log.iter().map(|call| call.params.list("InstanceId").into_iter().map(str::to_owned).collect()).collect()
}

#[tokio::test]
async fn invalidating_an_id_costs_one_lookup_and_moves_it_between_listings() {
    const STOPPED: &str = "instances?filter=instance-state-name=stop*";
    for inventory in [false, true] {
        let (app, ids) = fleet(inventory).await;
        for path in ["instances", RUNNING, STOPPED] {
            list(&app, path).await;
        }
        app.sim.reset_calls();
        stop(&app, &ids[0]);
        invalidate(&app, &ids[0]).await;
        for _ in 0..2 {
            assert_eq!(list(&app, RUNNING).await, ids[1..]);
            assert_eq!(list(&app, STOPPED).await, ids[..1]);
            assert_eq!(app.get("instances").await.ok()["items"][0]["state"], "stopped");
            assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["state"], "stopped");
        }
        assert_eq!(ids_asked(&app), [&ids[..1]]);
    }
}

#[tokio::test]
async fn a_changed_id_is_read_unasked_and_once_more_when_ec2_has_had_time_to_show_the_change() {
    for inventory in [false, true] {
        let (app, ids) = fleet(inventory).await;
        list(&app, RUNNING).await;
        app.sim.reset_calls();
        invalidate(&app, &ids[0]).await;
        eventually(async || app.sim.calls(DESCRIBE), |calls| *calls == 1).await;
        assert_eq!(list(&app, RUNNING).await, ids);

        stop(&app, &ids[0]);
        app.advance(100);
        eventually(async || app.sim.calls(DESCRIBE), |calls| *calls == 2).await;
        assert_eq!(list(&app, RUNNING).await, ids[1..]);
        app.advance(200);
        assert_eq!(list(&app, RUNNING).await, ids[1..]);
        assert_eq!(ids_asked(&app), [&ids[..1]; 2]);
    }
}

#[tokio::test]
async fn ec2_judges_a_changed_id_again_by_the_filters_that_only_it_knows() {
    const SHARED: &str = "filter=tenancy=default";
    let (app, ids) = fleet(false).await;
    let one = format!("instances/{}?{SHARED}", ids[0]);
    app.get(&one).await.ok();
    assert_eq!(list(&app, &format!("instances?{SHARED}")).await, ids);
    app.sim.reset_calls();
    app.sim.ec2().update(&ids[0], |spec| spec.tenancy = "dedicated".into());
    invalidate(&app, &ids[0]).await;
    assert_eq!(list(&app, &format!("instances?{SHARED}")).await, ids[1..]);
    app.get(&one).await.problem(404, "no-match");
    assert_eq!(ids_asked(&app), [&ids[..1]; 2]);
}

#[tokio::test]
async fn a_listing_that_was_under_way_does_not_undo_a_change() {
    let (app, ids) = fleet(false).await;
    let gate = app.sim.hold_next(DESCRIBE);
    let earlier = app.get(RUNNING).spawn();
    gate.arrived().await;
    stop(&app, &ids[0]);
    invalidate(&app, &ids[0]).await;
    gate.release();
    earlier.await.unwrap().ok();
    assert_eq!(list(&app, RUNNING).await, ids[1..]);
    assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["state"], "stopped");
    assert_eq!(ids_asked(&app), [&[], &ids[..1]]);
}

#[tokio::test]
async fn while_a_changed_id_cannot_be_read_a_listing_is_stale_or_an_error() {
    let (app, ids) = fleet(true).await;
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    invalidate(&app, &ids[0]).await;
    let reply = app.get(RUNNING).await;
    assert_eq!((ids_of(&reply.ok()), reply.is_stale()), (ids.clone(), true));
    assert_eq!(app.get("/ec2/aws?Action=DescribeInstances").await.status, 503);
    app.get(format!("instances/{}", ids[0])).await.problem(503, "cloud-unavailable");
    assert!(!app.get(format!("instances/{}", ids[1])).await.is_stale());
}

#[tokio::test]
async fn an_id_that_is_gone_stays_gone_after_its_own_entry_is_freed() {
    let (app, ids) = fleet(true).await;
    let path = format!("instances/{}", ids[0]);
    app.sim.ec2().remove(&ids[0]);
    app.get(&path).no_cache().await.problem(404, "not-found");
    app.advance(60);
    eventually(async || entries(&app, "instances").await, |entries| *entries == 0).await;
    app.get(&path).await.problem(404, "not-found");
}
