//! The figures of a reservation add up, in the API and on the dashboard.

use super::*;
use crate::dashboard::pager_links;

const PAGE: &str = "/reservations";

/// Checks the sum in both places, and returns the reservation with the dashboard's cell of what is available.
async fn explained(api: &Api) -> (Value, String) {
    let found = api.get(PATH).await.ok();
    let figure = |name: &str| found[name].as_i64().unwrap();
    let adjusted: i64 = found["adjustments"].as_object().unwrap().values().map(|slots| slots.as_i64().unwrap()).sum();
    let reported = figure("terminations_since_sync") - figure("launches_since_sync");
    let promised = figure("held_for_launches") + figure("claimed");
    assert_eq!(figure("cloud_available") + reported - promised + adjusted, figure("available"), "{found}");

    let cell = page_rows(api, PAGE).await[0][3].clone();
    let words: Vec<_> = cell.split(' ').collect();
    let signed = |pair: &[&str]| match pair[0] {
        "+" => pair[1].parse::<i64>().unwrap(),
        "−" => -pair[1].parse::<i64>().unwrap(),
        _ => 0,
    };
    assert_eq!(figure("cloud_available") + words.windows(2).map(signed).sum::<i64>(), figure("available"), "{cell}");
    assert_eq!(words[0], figure("available").to_string());
    (found, cell)
}

#[tokio::test]
async fn slots_held_for_recent_launches_explain_the_gap_after_a_sync() {
    // Long enough that only the test moves the clock past it.
    let app = setup(200, 200, &format!("{QUIET}\nlag_window = \"50s\"")).await.start().await;
    for launched in 1..=17 {
        let held = claim(&app, 1, 30).await.expect(201);
        explained(&app).await;
        launch(&app, json!({ "instance_id": format!("i-{launched}"), "claim_id": held["id"] })).await;
        cloud_says(&app, 200 - launched);
        explained(&app).await;
        app.advance(if launched == 13 { 50 } else { 2 });
    }
    let calls = app.sim.calls(DESCRIBE);
    assert_eq!(sync(&app).await, 179);
    let (found, cell) = explained(&app).await;
    assert_eq!(["cloud_available", "held_for_launches", "claimed"].map(|name| &found[name]), [183, 4, 0]);
    assert_eq!(cell, "179 of 200 183 at the sync − 4 held for recent launches");
    assert!(found["held_until"].is_string() && page_rows(&app, PAGE).await[0][5].starts_with("4 ends in "));
    let refusal = claim(&app, 180, 30).await.problem(409, "insufficient-capacity");
    assert!(refusal.contains("recent launches hold 4 more"), "{refusal}");
    assert_eq!(app.sim.calls(DESCRIBE), calls + 1);

    app.advance(50);
    let (found, cell) = explained(&app).await;
    assert_eq!((cell.as_str(), &found["held_until"]), ("183 of 200", &Value::Null));
}

#[tokio::test]
async fn the_rarer_causes_of_a_gap_are_named_too() {
    let app = synced(10, 10).await;
    terminate(&app, "i-1").await;
    claim(&app, 4, 600).await.expect(201);
    let start = "10 at the sync + 1 terminated since − 1 to stay between 0 and the total";
    assert_eq!(explained(&app).await.1, format!("6 of 10 {start} − 4 claimed"));

    app.post("reservations/unavailable", json!({ "ids": [ID] })).await.ok();
    assert_eq!(explained(&app).await.1, format!("0 of 10 {start} − 4 claimed − 6 unusable"));
    assert_eq!(page_rows(&app, PAGE).await[0][1], "unavailable marked, until a sync");

    app.put(format!("{PATH}/availability"), json!({ "available": 1 })).await.ok();
    let (found, cell) = explained(&app).await;
    assert_eq!(cell, format!("0 of 10 {start} − 9 set by hand − 4 claimed + 3 overcommitted"));
    let adjustments = json!({ "set_by_hand": -9, "out_of_range": -1, "overcommitted": 3, "unusable": 0 });
    assert_eq!(found["adjustments"], adjustments);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn each_claim_is_shown_with_its_client_and_expiry_to_those_who_may_see_its_cloud() {
    let setup = setup(10, 10, QUIET).await.cloud("other", "provider = \"aws\"\nregion = \"us-east-1\"");
    let setup = setup.client("web", "role = \"write\"").client("batch", "role = \"write\"");
    let app = setup.client("outsider", "role = \"read\"\nclouds = [\"other\"]").start().await;
    let web = app.as_client("web");
    let held = claim(&web, 3, 3590).await.expect(201);
    launch(&web, json!({ "instance_id": "i-1", "claim_id": held["id"] })).await;
    claim(&app.as_client("batch"), 1, 590).await.expect(201);

    let rows = page_rows(&web, PAGE).await;
    assert_eq!((rows.len(), rows[0][6].as_str()), (3, "3"));
    assert_eq!(rows[1][0], format!("{} {ID} in aws", held["id"].as_str().unwrap()));
    assert_eq!([1, 2, 4].map(|column| &rows[1][column]), ["web", "2 of 3", "in 59 min"]);
    assert_eq!([1, 2, 4].map(|column| &rows[2][column]), ["batch", "1 of 1", "in 9 min"]);
    assert_eq!(page_rows(&web, "/reservations?q=batch").await.len(), 3);
    assert_eq!(page_rows(&app.as_client("outsider"), PAGE).await.len(), 0);

    app.advance(590);
    assert_eq!(page_rows(&web, PAGE).await.len(), 2);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn every_claim_can_be_reached_when_both_tables_are_long() {
    let app = setup(100, 100, QUIET).await.start().await;
    for number in 0..50 {
        let id = Some(format!("cr-f{number}"));
        app.sim.ec2().add_reservation(ReservationSpec { id, ..ReservationSpec::sized(1, 1) });
    }
    app.get("reservations").await.ok();
    for _ in 0..53 {
        claim(&app, 1, 600).await.expect(201);
    }
    let html = app.get(PAGE).await.text;
    assert!(html.contains(&format!("q={ID}\">53</a>")));
    assert_eq!(page_rows(&app, PAGE).await.len(), 50 + 50);
    let [more_reservations, more_claims] = &pager_links(&html, "next")[..] else { panic!("{html}") };
    assert_eq!(page_rows(&app, more_reservations).await.len(), 1);
    assert_eq!(page_rows(&app, more_claims).await.len(), 50 + 3);
    assert_eq!(page_rows(&app, "/reservations?page=2").await.len(), 1);
    assert_eq!(page_rows(&app, &format!("/reservations?cloud=aws&q={ID}&claims=2")).await.len(), 1 + 3);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}
