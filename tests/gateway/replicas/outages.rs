//! PostgreSQL is down, or loses a reply.

use serde_json::json;

use super::{Estate, sign_in};
use crate::harness::{LostCommit, SHORT_LEASE, eventually, token_of};

#[tokio::test]
async fn reads_go_on_writes_are_refused_and_the_active_replica_keeps_its_caches() {
    let mut estate = Estate::new(SHORT_LEASE).await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    estate.claim_at(&standby, "before").await.expect(201);
    estate.setup.postgres.as_mut().unwrap().crash();

    // The outage outlasts the lease, which passes on the database's real clock.
    tokio::time::sleep(std::time::Duration::from_secs(4)).await;
    for replica in [&active, &standby] {
        let group = estate.group_at(replica);
        assert_eq!((group.fresh_size().await, estate.free_slots_at(replica).await), (json!(5), 9));
        replica.get(format!("instances/{}", group.members()[0])).await.ok();
        replica.get("/readyz").await.ok();
        assert!(replica.get("/").await.text.contains("the database cannot be reached"));
        group.increase(1).await.problem(503, "storage-unavailable");
        estate.claim_at(replica, "during").await.problem(503, "storage-unavailable");
        replica.post("/v1/freezes", json!({"reason": "x"})).await.problem(503, "storage-unavailable");
    }

    estate.setup.postgres.as_mut().unwrap().resume().await;
    for replica in [&active, &standby] {
        replica.until_metric("database_up", 1.0).await;
    }
    estate.claim_at(&standby, "during").await.expect(201);
    let group = estate.group_at(&standby);
    assert_eq!((group.increase(1).await.ok()["target_size"].clone(), group.writes()), (json!(6), 1));
    assert_eq!([active.metric("lease_epoch").await, active.metric("replica_active").await], [1.0, 1.0]);
}

#[tokio::test]
async fn without_the_database_the_active_replica_answers_unless_the_others_are_silent() {
    let mut estate = Estate::new(SHORT_LEASE).await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    active.until_metric("replicas", 2.0).await;
    estate.setup.postgres.as_mut().unwrap().crash();
    standby.signal("STOP").await;
    active.until_metric("replica_active", 0.0).await;
    standby.process.kill().await;
    assert_eq!(estate.free_slots_at(&active).await, 10, "one that has stopped cannot be its successor");
}

#[tokio::test]
async fn a_claim_whose_commit_was_in_doubt_counts_once_the_database_is_back() {
    let estate = Estate::new("").await;
    let active = estate.setup.replica().await;
    assert_eq!(estate.free_slots_at(&active).await, 10);
    active.wire.lose(LostCommit { after: "claim-", reaches_server: true, then_refuse: true });
    estate.claim_at(&active, "k").await.problem(504, "outcome-unknown");
    active.wire.mend();
    eventually(async || estate.free_slots_at(&active).await, |free| *free == 9).await;
    estate.claim_at(&active, "k").await.expect(201);
    assert_eq!(estate.free_slots_at(&active).await, 9);
}

#[tokio::test]
async fn an_intent_whose_commit_was_in_doubt_is_not_sent() {
    let estate = Estate::new("").await;
    let active = estate.setup.replica().await;
    let group = estate.group_at(&active);
    active.wire.lose(LostCommit { after: "increase by", reaches_server: true, then_refuse: true });
    group.increase(1).await.problem(503, "storage-unavailable");
    active.wire.mend();
    active.until_metric("lease_epoch", 2.0).await;
    assert_eq!((group.size().await, group.writes()), (json!(5), 0));
}

#[tokio::test]
async fn people_sign_in_and_tokens_are_revoked_without_the_database() {
    let mut estate = Estate::new("").await;
    let file = estate.setup.folder.path().join("ci.token");
    std::fs::write(&file, token_of("ci")).unwrap();
    estate.setup.settings += &format!("[clients.ci]\ntoken_file = {file:?}\n");
    let active = estate.setup.replica().await;
    estate.setup.postgres.as_mut().unwrap().crash();
    let cookie = sign_in(&active, "ci").await;
    active.get("/v1/clouds").header("cookie", &cookie).await.ok();

    std::fs::write(&file, token_of("next")).unwrap();
    eventually(async || active.as_client("ci").get("/v1/clouds").await.status, |status| *status == 401).await;
    active.get("/v1/clouds").header("cookie", &cookie).await.problem(401, "unauthenticated");
}

#[tokio::test]
async fn without_an_active_replica_each_door_refuses_in_its_own_format() {
    let mut estate = Estate::new(SHORT_LEASE).await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    estate.setup.postgres.as_mut().unwrap().crash();
    active.process.kill().await;
    let detail = standby.get("/v1/clouds").await.problem(503, "storage-unavailable");
    assert!(detail.contains("no active replica"), "{detail}");
    assert!(standby.get("/ec2").await.text.contains("<Code>Unavailable</Code>"));
    let page = standby.get("/node-groups").header("accept", "text/html").await;
    assert!(page.status == 503 && page.text.contains("<html"), "{}", page.text);
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    eventually(async || standby.get("/readyz").await.status, |status| *status == 503).await;
    standby.get("/healthz").await.ok();

    estate.setup.postgres.as_mut().unwrap().resume().await;
    standby.until_ready().await;
    assert_eq!(estate.free_slots_at(&standby).await, 10);
}
