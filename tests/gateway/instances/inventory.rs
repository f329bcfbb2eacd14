//! With an inventory, one crawl answers everybody.

use fleetgate::sim::{Fault, InstanceState, Rule};

use super::*;
use crate::harness::{Setup, eventually};

/// The crawl repeats only when a test moves the clock.
const INVENTORY: &str = "inventory = \"1000s\"\nmax_attempts = 1\n";

async fn crawled(instances: usize) -> (TestApp, Vec<String>) {
    let setup = Setup::new().await.aws(INVENTORY);
    let ids = setup.sim.ec2().seed(instances);
    setup.sim.ec2().configure(|ec2| ec2.short_pages = Some(100));
    let app = setup.start().await;
    app.get("instances?limit=1").await.ok();
    (app, ids)
}

#[tokio::test]
async fn two_hundred_different_filters_and_any_lookup_cost_only_the_crawl() {
    // With this timeout the crawl is a short one, however slow the machine.
    let setup = Setup::new().await.aws(&format!("{INVENTORY}timeout = \"300s\""));
    let ids: Vec<_> =
        (0..200).map(|n| setup.sim.ec2().launch(InstanceSpec::default().tag("n", &n.to_string()))).collect();
    setup.sim.ec2().configure(|ec2| ec2.short_pages = Some(100));
    let app = setup.start().await;
    let replies = join_all((0..200).map(|n| app.get(format!("instances?filter=tag:n={n}")).into_future())).await;
    assert_eq!(replies.iter().flat_map(|reply| ids_of(&reply.ok())).collect::<Vec<_>>(), ids);
    assert_eq!(ids_of(&search(&app, &ids).await.ok()).len(), 200);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_new_id_and_an_unknown_filter_go_to_ec2_and_are_cached() {
    let (app, _) = crawled(10).await;
    let new = [0, 1].map(|_| app.sim.ec2().launch(InstanceSpec { key_name: Some("new".into()), ..Default::default() }));
    for _ in 0..2 {
        app.get(format!("instances/{}", new[0])).await.ok();
        assert_eq!(ids_of(&app.get(format!("instances?filter=instance-id={}", new[1])).await.ok()), new[1..]);
        assert_eq!(ids_of(&app.get("instances?filter=key-name=new").await.ok()), sorted(new.to_vec()));
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1 + 3);
}

#[tokio::test]
async fn a_crawl_never_overwrites_a_newer_single_read() {
    let (app, _) = crawled(10).await;
    let id = launch(&app, "late");
    let gate = app.sim.hold_next(DESCRIBE);
    app.advance(1000);
    gate.arrived().await;
    app.sim.ec2().update(&id, |spec| spec.state = InstanceState::Stopped);
    app.get(format!("instances/{id}")).await.ok();
    gate.release();
    eventually(async || ids_of(&app.get("instances?filter=tag:team=late").await.ok()), |ids| ids.len() == 1).await;
    assert_eq!(app.get(format!("instances/{id}")).await.ok()["state"], "stopped");
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn a_newer_crawl_replaces_single_reads_and_forgets_what_is_gone() {
    let setup = Setup::new().await.aws(&format!("{INVENTORY}cache = {{ ttl = \"5000s\" }}"));
    let app = setup.start().await;
    app.get("instances").await.ok();
    let ids = [launch(&app, "web"), launch(&app, "web")];
    search(&app, &ids).await.ok();
    app.sim.ec2().update(&ids[0], |spec| spec.state = InstanceState::Stopped);
    app.sim.ec2().remove(&ids[1]);
    app.advance(1000);
    eventually(async || ids_of(&app.get("instances").await.ok()), |listed| listed.len() == 1).await;
    assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["state"], "stopped");
    assert_eq!(app.sim.calls(DESCRIBE), 3);
    app.get(format!("instances/{}", ids[1])).await.problem(404, "not-found");
}

#[tokio::test]
async fn a_tighter_bound_than_the_inventory_costs_its_own_call_and_not_a_crawl() {
    let (app, ids) = crawled(300).await;
    let new = launch(&app, "new");
    app.sim.ec2().update(&ids[0], |spec| spec.instance_type = "c7g.large".into());
    app.advance(100);
    let bounded = |path: &str| app.get(path).header("cache-control", "max-age=99");
    assert_eq!(ids_of(&bounded("instances?filter=tag:team=new").await.ok()), [new]);
    assert_eq!(bounded(&format!("instances/{}", ids[0])).await.ok()["instance_type"], "c7g.large");
    assert_eq!(app.sim.calls(DESCRIBE), 3 + 2);
}

#[tokio::test]
async fn a_failed_crawl_leaves_the_last_whole_one_which_ages_into_stale_and_then_an_error() {
    let (app, ids) = crawled(300).await;
    app.sim.inject(Rule::new(DESCRIBE, Fault::Unavailable).after(1));
    app.advance(1000);
    eventually(async || app.sim.calls(DESCRIBE), |calls| *calls == 3 + 2).await;
    let kept = app.get("instances").await;
    assert_eq!((ids_of(&kept.ok()).len(), kept.is_stale()), (300, false));
    app.advance(1001);
    for path in ["instances".to_owned(), format!("instances/{}", ids[7])] {
        let reply = app.get(path).await;
        assert_eq!((reply.status, reply.is_stale()), (200, true), "{}", reply.text);
    }
    app.advance(600);
    app.get("instances").await.problem(503, "cloud-unavailable");
    app.get(format!("instances/{}", ids[7])).await.problem(503, "cloud-unavailable");
}

#[tokio::test]
async fn invalidating_an_id_reaches_past_the_inventory() {
    let (app, ids) = crawled(10).await;
    app.sim.ec2().remove(&ids[0]);
    app.delete(format!("cache?kind=instances&id={}", ids[0])).await.expect(204);
    app.get(format!("instances/{}", ids[0])).await.problem(404, "not-found");
    assert_eq!(ids_of(&app.get("instances").await.ok()).len(), 9);
}

#[tokio::test]
async fn a_record_that_a_later_listing_disproves_is_not_served_again() {
    for read_singly in [false, true] {
        let setup = Setup::new().await.aws(INVENTORY);
        let id = setup.sim.ec2().launch(InstanceSpec::default().tag("team", "web"));
        let app = setup.start().await;
        let path = format!("instances/{id}");
        app.get("instances").await.ok();
        if read_singly {
            app.get(&path).no_cache().await.ok();
        }
        app.sim.ec2().remove(&id);
        assert_eq!(app.get("instances?filter=tag:team=web").no_cache().await.ok()["items"], json!([]));
        app.get(&path).await.problem(404, "not-found");
        assert_eq!(app.sim.calls(DESCRIBE), 3 + usize::from(read_singly));
    }
}

#[tokio::test]
async fn a_fleet_too_large_to_crawl_is_listed_by_each_callers_filters() {
    let setup = Setup::new().await.aws(&format!("{INVENTORY}cache = {{ max_instances = 5 }}"));
    let ids: Vec<_> =
        (0..6).map(|n| setup.sim.ec2().launch(InstanceSpec::default().tag("n", &n.to_string()))).collect();
    let app = setup.start().await;
    for n in 0..3 {
        assert_eq!(ids_of(&app.get(format!("instances?filter=tag:n={n}")).await.ok()), ids[n..=n]);
        app.advance(2);
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1 + 3);
}

#[tokio::test]
async fn a_filtered_listing_does_not_wait_for_a_long_crawl() {
    let setup = Setup::new().await.aws(INVENTORY);
    let id = setup.sim.ec2().launch(InstanceSpec::default().tag("team", "web"));
    let crawl = setup.sim.hold_next(DESCRIBE);
    let app = setup.start().await;
    crawl.arrived().await;
    assert_eq!(ids_of(&app.get("instances?filter=tag:team=web").await.ok()), [id]);
    assert_eq!(filtered_calls(&app), [false, true]);
}

#[tokio::test]
async fn without_a_crawl_to_answer_from_a_reader_lists_by_its_own_filters() {
    let (app, _) = crawled(300).await;
    let id = launch(&app, "new");
    app.delete("cache?kind=instances").await.expect(204);
    app.sim.reset_calls();
    assert_eq!(ids_of(&app.get("instances?filter=tag:team=new").await.ok()), [id]);
    assert_eq!(filtered_calls(&app), [true]);
}

/// Whether each call had a filter.
fn filtered_calls(app: &TestApp) -> Vec<bool> {
    app.sim.log(DESCRIBE).iter().map(|call| call.params.get("Filter.1.Name").is_some()).collect()
}

#[tokio::test]
async fn a_failed_crawl_is_tried_again_after_growing_pauses() {
    let setup = Setup::new().await.aws(INVENTORY);
    setup.sim.ec2().seed(10);
    setup.sim.fail_next(DESCRIBE, 2, Fault::Unavailable);
    let app = setup.start().await;
    for (calls, pause) in [(1, 30), (2, 60)] {
        eventually(async || app.sim.calls(DESCRIBE), |made| *made == calls).await;
        app.advance(pause);
    }
    eventually(async || app.sim.calls(DESCRIBE), |made| *made == 3).await;
    assert_eq!(ids_of(&app.get("instances").await.ok()).len(), 10);
    app.get("instances?filter=tag:team=web").await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn invalidations_of_everything_bring_one_early_crawl() {
    let (app, _) = crawled(10).await;
    for _ in 0..5 {
        app.delete("cache?kind=instances").await.expect(204);
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    app.advance(30);
    eventually(async || app.sim.calls(DESCRIBE), |made| *made == 2).await;
    assert_eq!(ids_of(&app.get("instances").await.ok()).len(), 10);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}
