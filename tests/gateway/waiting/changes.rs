//! What ends a wait with a new answer, and what does not.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::future::join_all;
use serde_json::json;

use super::{until_waiting, wait_on, waiting_read};
use crate::harness::eventually;
use crate::node_groups::fixture::{LAG_WINDOW, REFRESH, one, prepare, refused};

const PARTS: [&str; 3] = ["", "/target-size", "/nodes"];

#[tokio::test]
async fn one_read_of_the_cloud_answers_every_waiter() {
    for provider in [Provider::Aws, Provider::Tencent, Provider::Oci] {
        let (app, group) = one(provider, GroupSpec::sized(2)).await;
        let mut waiters = Vec::new();
        for part in PARTS {
            let read = waiting_read(&group.api, &group.path(part)).await;
            waiters.extend((0..10).map(|_| read().spawn()));
        }
        until_waiting(&app, 30).await;
        app.sim.groups().set_desired(&group.id, 3);
        assert_eq!(group.fresh_size().await, 3);

        for reply in join_all(waiters).await.into_iter().map(Result::unwrap) {
            let size = reply.ok()["items"].as_array().map_or(reply.json["target_size"].clone(), |it| it.len().into());
            assert_eq!((size, reply.header("preference-applied")), (json!(3), "wait=60"));
        }
        assert_eq!((group.reads(), app.waiting_reads()), (1, 0));
    }
}

#[tokio::test]
async fn a_write_answers_a_waiter_and_an_outdated_tag_does_not_wait() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let read = waiting_read(&app, &group.path("/target-size")).await;
    let waiter = read().spawn();
    until_waiting(&app, 1).await;
    group.increase(1).await.ok();
    assert_eq!([&waiter.await.unwrap().ok()["target_size"], &read().await.ok()["target_size"]], [3, 3]);
    assert_eq!(group.reads(), 1, "the write's own");
}

#[tokio::test]
async fn a_wait_ends_with_304_and_no_call_even_if_the_group_was_invalidated() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let mut waiters = Vec::new();
    for part in PARTS {
        waiters.push(wait_on(&app, &app, &group.path(part)).await);
    }
    app.delete("cache?kind=node-groups").await.expect(204);
    app.advance(60);
    for reply in join_all(waiters).await.into_iter().map(Result::unwrap) {
        assert_eq!((reply.status, reply.header("preference-applied")), (304, "wait=60"));
        assert!(reply.header("age").parse::<u64>().unwrap() >= 60);
    }
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn a_tag_outlasts_reads_that_find_the_same_and_failures_that_repeat() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let mut paths = Vec::from(PARTS.map(|part| group.path(part)));
    paths.extend(["node-groups".to_owned(), format!("instances/{}/node-group", group.members()[0])]);
    let tags = async || join_all(paths.iter().map(async |path| app.get(path).await.header("etag").to_owned())).await;
    let before = tags().await;
    let observed_at = group.get("").await.ok()["observed_at"].clone();
    app.advance(REFRESH);
    eventually(async || group.get("").await.ok(), |group| group["observed_at"] != observed_at).await;
    assert_eq!(tags().await, before);

    app.sim.fail(Provider::Aws.read_action(), Fault::Denied);
    let after_a_failure = async || {
        app.advance(60);
        group.get("").no_cache().await.problem(502, "cloud-denied");
        group.get("").await
    };
    let [first, second] = [after_a_failure().await, after_a_failure().await];
    assert_ne!(first.ok()["error"]["cloud_request_id"], second.ok()["error"]["cloud_request_id"]);
    assert!(first.header("etag") != before[0] && first.header("etag") == second.header("etag"));
}

#[tokio::test]
async fn a_waiter_is_told_that_its_group_is_gone() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(0)).await;
    let waiter = wait_on(&app, &app, &group.path("/nodes")).await;
    app.sim.groups().delete(&group.id);
    group.get("").no_cache().await.problem(404, "not-found");
    waiter.await.unwrap().problem(404, "not-found");
    assert_eq!(group.reads(), 1);
}

#[tokio::test]
async fn an_unknown_outcome_says_when_and_where_to_look_and_can_be_waited_for() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(5)).await;
    app.sim.fail_next(Provider::Aws.resize_action(), 1, Fault::DropRequest);
    let lost = group.increase(1).await;
    let path = format!("/v1/operations/{}", refused(&lost, 504, "outcome-unknown")["id"].as_str().unwrap());
    let detail = lost.problem(504, "outcome-unknown");
    assert!(detail.contains(&path) && detail.contains("except with the same idempotency key"), "{detail}");
    assert_eq!(lost.header("retry-after"), "2");

    app.advance(LAG_WINDOW - 50);
    let waiter = wait_on(&app, &app, &path).await;
    // Far enough to settle the write, and not to end the wait.
    let visible_in = group.increase(1).await.header("retry-after").parse().unwrap();
    app.advance(visible_in);
    assert_eq!((waiter.await.unwrap().ok()["state"].as_str(), group.writes()), (Some("rejected"), 1));
}

#[tokio::test]
async fn a_client_has_a_share_of_the_waiters_and_gets_back_what_it_leaves() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(1)], "").await;
    let app = setup.client("greedy", "").client("modest", "").start().await;
    let path = format!("node-groups/{id}/target-size");
    let read = waiting_read(&app.as_client("greedy"), &path).await;
    let waiters = Vec::from_iter((0..256).map(|_| read().spawn()));
    until_waiting(&app, 256).await;

    let refusal = read().await;
    assert!(refusal.problem(503, "overloaded").contains("256") && refusal.header("retry-after") == "2");
    app.as_client("greedy").get(&path).await.ok();
    let _modest = wait_on(&app, &app.as_client("modest"), &path).await;
    waiters.iter().for_each(|waiter| waiter.abort());
    until_waiting(&app, 1).await;
    wait_on(&app, &app.as_client("greedy"), &path).await;
}

#[tokio::test]
async fn nodes_have_their_zone_and_their_type_where_the_cloud_lists_it() {
    for provider in [Provider::Aws, Provider::Tencent, Provider::Oci] {
        let (app, group) = one(provider, GroupSpec::sized(1)).await;
        let node = &group.get("/nodes").await.ok()["items"][0];
        let zone = node["zone"].as_str().unwrap();
        assert!(provider.zones().iter().any(|known| known.ends_with(zone)), "{node}");
        let listed = (provider != Provider::Oci).then(|| provider.default_instance_type());
        assert_eq!((node["instance_type"].as_str(), app.sim.total_calls()), (listed, 0));
    }
}
