//! A failing cloud is never an empty answer, and never a reason to call it more.

use fleetgate::sim::Fault;

use super::*;
use crate::harness::Setup;

const ROOMY_BUDGET: &str = "budget = { rate = 1000, burst = 1000 }\n";

fn launch_in_zones(app: &TestApp, count: usize) -> Vec<String> {
    let spec = |n: usize| InstanceSpec { zone: format!("us-east-1{}", ["a", "b", "c"][n % 3]), ..Default::default() };
    (0..count).map(|n| app.sim.ec2().launch(spec(n))).collect()
}

#[track_caller]
fn assert_only_zone_b_failed(replies: &[Reply], ids: &[String]) {
    for (n, (reply, id)) in replies.iter().zip(ids).enumerate() {
        if n % 3 == 1 {
            reply.problem(503, "cloud-unavailable");
        } else {
            assert_eq!(&reply.ok()["id"], id);
        }
    }
}

#[tokio::test]
async fn an_impaired_zone_is_split_off_by_last_known_zone() {
    let app = TestApp::start(&(batches_of(300) + "cache = { stale_if_error = \"0s\" }")).await;
    let ids = launch_in_zones(&app, 300);
    app.get("instances").await.ok();
    app.advance(31);
    let replies =
        crowd(&app, &ids, || app.sim.ec2().configure(|ec2| ec2.impaired_zone = Some("us-east-1b".into()))).await;
    assert_only_zone_b_failed(&replies, &ids);
    assert_eq!(app.sim.calls(DESCRIBE), 2 + 3);
}

#[tokio::test]
async fn ids_of_no_known_zone_are_tried_singly_in_an_impaired_region() {
    let app = TestApp::start(&(batches_of(60) + ROOMY_BUDGET)).await;
    let ids = launch_in_zones(&app, 60);
    let replies =
        crowd(&app, &ids, || app.sim.ec2().configure(|ec2| ec2.impaired_zone = Some("us-east-1b".into()))).await;
    assert_only_zone_b_failed(&replies, &ids);
    assert!(app.sim.calls(DESCRIBE) <= 60 + 8, "{}", app.sim.calls(DESCRIBE));
}

#[tokio::test]
async fn an_outage_costs_a_few_probes_and_the_next_batch_fewer() {
    let app = TestApp::start(&batches_of(500)).await;
    let ids = app.sim.ec2().seed(1000);
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    search(&app, &ids[..500]).await.problem(503, "cloud-unavailable");
    assert_eq!(app.sim.calls(DESCRIBE), 2 + 8);
    search(&app, &ids[500..]).await.problem(503, "cloud-unavailable");
    assert_eq!(app.sim.calls(DESCRIBE), 2 + 8 + 1 + 3);

    app.sim.heal();
    app.advance(2);
    assert_eq!(ids_of(&search(&app, &ids).await.ok()).len(), 1000);
}

#[tokio::test]
async fn a_batch_wholly_in_an_impaired_zone_does_not_condemn_the_next() {
    let app = TestApp::start(ROOMY_BUDGET).await;
    let ids = launch_in_zones(&app, 30);
    app.sim.ec2().configure(|ec2| ec2.impaired_zone = Some("us-east-1b".into()));
    let in_zone = |zone: usize| Vec::from_iter(ids.iter().skip(zone).step_by(3).cloned());
    search(&app, &in_zone(1)[..4]).await.problem(503, "cloud-unavailable");
    assert_eq!(app.sim.calls(DESCRIBE), 2 + 4);

    // One more of that zone spoils the next batch too, which must still be probed.
    let mixed = [&ids[0], &ids[2], &ids[3], &ids[13]].map(String::clone);
    search(&app, &mixed).await.problem(503, "cloud-unavailable");
    crate::harness::eventually(async || app.sim.calls(DESCRIBE), |calls| *calls >= 2 + 4 + 1 + 4).await;
    assert_eq!(app.sim.log(DESCRIBE).iter().skip(7).filter(|call| call.params.list("InstanceId").len() > 1).count(), 0);
}

#[tokio::test]
async fn a_blip_that_ends_during_the_probes_does_not_fan_out() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(500);
    app.sim.fail_next(DESCRIBE, 4, Fault::Unavailable);
    assert_eq!(ids_of(&search(&app, &ids).await.ok()).len(), 500);
    assert_eq!(app.sim.calls(DESCRIBE), 2 + 8 + 2);
}

#[tokio::test]
async fn cached_instances_are_served_stale_until_the_limit_and_then_fail() {
    let app = TestApp::start("max_attempts = 1").await;
    let ids = app.sim.ec2().seed(300);
    app.get("instances").await.ok();
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.advance(100);
    let running = json!({ "ids": ids, "filters": [{ "name": "instance-state-name", "values": ["running"] }] });
    let filtered = app.post("instances/search", running).await;
    assert!(filtered.is_stale() && (1..300).contains(&ids_of(&filtered.ok()).len()));
    for reply in [app.get("instances").await, search(&app, &ids).await] {
        assert_eq!((ids_of(&reply.ok()).len(), reply.is_stale()), (300, true));
        assert!(reply.header("age").parse::<u32>().unwrap() >= 100);
    }
    app.advance(531);
    app.get("instances").await.problem(503, "cloud-unavailable");
    search(&app, &ids).await.problem(503, "cloud-unavailable");
    assert!(app.sim.calls(DESCRIBE) <= 6, "{}", app.sim.calls(DESCRIBE));
}

#[tokio::test]
async fn a_cold_start_with_the_cloud_unreachable_is_an_error_that_says_when_to_retry() {
    let mut setup = Setup::new().await;
    // Bound but not listening, so that connections are refused and nothing else can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    setup = setup.aws("max_attempts = 2");
    setup.settings = setup.settings.replace(&setup.sim.endpoint(), &format!("http://{}", closed.local_addr().unwrap()));
    let app = setup.start().await;
    for path in ["instances".to_owned(), format!("instances/{}", unknown_id(1))] {
        let reply = app.get(path).await;
        assert!(reply.problem(503, "cloud-unavailable").contains("check the endpoint"), "{}", reply.text);
        assert_eq!(reply.header("retry-after"), "2");
    }
    app.get("/readyz").await.ok();
}

#[tokio::test]
async fn a_hung_cloud_gives_stale_answers_from_one_call_and_recovers() {
    let app = TestApp::start("timeout = \"120s\"").await;
    let path = format!("instances/{}", launch(&app, "web"));
    app.get(&path).await.ok();
    app.advance(31);
    let gate = app.sim.hold_next(DESCRIBE);
    for _ in 0..20 {
        assert!(app.get(&path).await.is_stale());
    }
    gate.release();
    crate::harness::eventually(async || app.get(&path).await, |reply| !reply.is_stale()).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_404_is_never_served_stale() {
    let app = TestApp::start("max_attempts = 1").await;
    let absent = format!("instances/{}", unknown_id(1));
    let other_team = format!("instances/{}?filter=tag:team=api", launch(&app, "web"));
    app.get(&absent).await.problem(404, "not-found");
    app.get(&other_team).await.problem(404, "no-match");
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.advance(31);
    app.get(&absent).await.problem(503, "cloud-unavailable");
    app.get(&other_team).await.problem(503, "cloud-unavailable");
}

#[tokio::test]
async fn broken_replies_and_refused_credentials_are_errors_and_never_data() {
    for (fault, status, code) in [
        (Fault::Truncated, 503, "cloud-unavailable"),
        (Fault::Garbled, 503, "cloud-unavailable"),
        (Fault::DropReply, 503, "cloud-unavailable"),
        (Fault::Denied, 502, "cloud-denied"),
    ] {
        let app = TestApp::start("max_attempts = 1").await;
        let ids = app.sim.ec2().seed(20);
        app.sim.fail(DESCRIBE, fault);
        app.get("instances").await.problem(status, code);
        search(&app, &ids).await.problem(status, code);
        assert_eq!(app.sim.calls(DESCRIBE), 2);
    }
}

#[tokio::test]
async fn a_flood_of_misses_is_refused_at_once_while_hits_go_on() {
    let app = TestApp::start("timeout = \"60s\"\nbudget = { rate = 0.01, burst = 1 }").await;
    let cached = format!("instances/{}", launch(&app, "web"));
    app.get(&cached).await.ok();
    // The queue holds eight at this rate, and nothing leaves it within the test.
    let mut flood: futures::stream::FuturesUnordered<_> =
        (0..80).map(|n| app.get(format!("instances?filter=tag:n={n}")).spawn()).collect();
    for _ in 0..72 {
        futures::StreamExt::next(&mut flood).await.unwrap().unwrap().problem(503, "overloaded");
    }
    app.get(&cached).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}
