use futures::future::join_all;

use super::*;

#[tokio::test]
async fn fifty_claims_at_once_get_exactly_the_ten_free_slots() {
    let app = setup(10, 10, QUIET).await.start().await;
    let replies = join_all((0..50).map(|_| claim(&app, 1, 30))).await;
    let (granted, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert_eq!(granted.len(), 10);
    for reply in refused {
        reply.problem(409, "insufficient-capacity");
    }
    assert_eq!(ids(&app.get(format!("{PATH}/claims")).await.ok()["items"]).len(), 10);
    assert_eq!(available(&app).await, 0);
    app.advance(30);
    assert_eq!(available(&app).await, 10, "abandoned claims come back");
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn no_sync_ends_a_claim_but_its_release_does() {
    let app = synced(10, 10).await;
    claim(&app, 11, 600).await.problem(409, "insufficient-capacity");
    let held = claim(&app, 10, 600).await.expect(201);
    assert_eq!(sync(&app).await, 0);
    launch(&app, json!({ "instance_id": "i-1", "claim_id": held["id"] })).await;

    let path = format!("{PATH}/claims/{}", held["id"].as_str().unwrap());
    app.delete(&path).await.expect(204);
    assert_eq!(available(&app).await, 9);
    app.delete(&path).await.problem(404, "not-found");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_claimed_launch_keeps_its_slot_while_ec2_is_slow_to_show_it() {
    let app = setup(2, 2, &format!("{QUIET}\nlag_window = \"30s\"")).await.start().await;
    let held = claim(&app, 2, 600).await.expect(201);
    let report = json!({ "instance_id": "i-1", "claim_id": held["id"] });
    for _ in 0..2 {
        let reply = launch(&app, report.clone()).await;
        assert_eq!((&reply["available"], &reply["claimed"]), (&json!(0), &json!(1)));
    }
    assert_eq!(sync(&app).await, 0, "EC2 still says 2");

    cloud_says(&app, 1);
    app.advance(30);
    claim(&app, 1, 60).await.problem(409, "insufficient-capacity");
    assert_eq!(app.get(PATH).await.ok()["cloud_available"], 1, "the end of the grace brought a new sync");
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn a_launch_counts_even_if_its_claim_is_used_up_or_gone() {
    let app = synced(5, 5).await;
    let held = claim(&app, 1, 30).await.expect(201);
    for (instance, took, left) in [("i-1", true, 4), ("i-2", false, 3)] {
        let reply = launch(&app, json!({ "instance_id": instance, "claim_id": held["id"] })).await;
        assert_eq!((&reply["took_claimed_slot"], &reply["available"]), (&json!(took), &json!(left)));
    }
    app.delete(format!("{PATH}/claims/{}", held["id"].as_str().unwrap())).await.expect(204);
    assert_eq!(launch(&app, json!({ "instance_id": "i-3", "claim_id": held["id"] })).await["available"], 2);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_key_gives_one_claim_however_often_it_is_sent() {
    let app = synced(10, 10).await;
    let keyed = |app: &TestApp, key: &str, count: u32| {
        app.post(format!("{PATH}/claims"), json!({ "count": count })).header("idempotency-key", key).into_future()
    };
    let replies = join_all((0..20).map(|_| keyed(&app, "one", 3))).await;
    let id = replies[0].expect(201)["id"].clone();
    assert!(replies.iter().all(|reply| reply.expect(201)["id"] == id));
    keyed(&app, "one", 4).await.problem(422, "idempotency-key-reused");
    keyed(&app, "two", 8).await.problem(409, "insufficient-capacity");
    keyed(&app, "two", 1).await.expect(201);

    launch(&app, json!({ "instance_id": "i-1", "claim_id": id })).await;
    let app = app.restart().await;
    let repeat = keyed(&app, "one", 3).await.expect(201);
    assert_eq!((&repeat["id"], &repeat["remaining"], &repeat["available"]), (&id, &json!(2), &json!(6)));
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_keyed_mark_is_not_made_again_after_a_sync_lifted_it() {
    let app = synced(5, 5).await;
    let mark = || app.post("reservations/unavailable", json!({ "ids": [ID] })).header("idempotency-key", "mark");
    assert_eq!(mark().await.ok()["items"][0]["available"], 0);
    assert_eq!(sync(&app).await, 5);
    assert_eq!(mark().await.ok()["items"][0]["available"], 5);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}
