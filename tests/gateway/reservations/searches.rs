use fleetgate::sim::{Fault, Rule};
use futures::future::join_all;

use super::*;

fn add(app: &TestApp, id: &str, spec: ReservationSpec) {
    app.sim.ec2().add_reservation(ReservationSpec { id: Some(id.into()), ..spec });
}

#[tokio::test]
async fn terms_are_ored_merged_and_each_cached_for_a_minute() {
    let app = TestApp::start(QUIET).await;
    let web = || ReservationSpec::default().tag("team", "web");
    add(&app, "cr-1", web().tag("gpu", ""));
    add(&app, "cr-2", ReservationSpec { owner_id: "999999999999".into(), ..web() });
    add(&app, "cr-3", ReservationSpec { instance_match_criteria: "targeted".into(), ..ReservationSpec::default() });
    add(&app, "cr-4", ReservationSpec { state: "expired".into(), ..web() });
    let by_owner = json!({ "tags": { "team": "web" }, "ownerID": "123456789012" });
    let by_keys = json!({ "tags": { "team": "*", "gpu": "*" } });
    let targeted = json!({ "instanceMatchCriteria": "targeted" });

    let terms = json!([targeted, by_owner, by_keys, { "id": "cr-4" }]);
    for reply in join_all((0..20).map(|_| search(&app, terms.clone()))).await {
        assert_eq!(ids(&reply.ok()["items"]), ["cr-1", "cr-3"]);
    }
    assert_eq!(ids(&search(&app, json!([by_keys, by_keys, { "id": "cr-3" }])).await.ok()["items"]), ["cr-1", "cr-3"]);
    assert_eq!(app.sim.calls(DESCRIBE), 4);

    app.post("reservations/cr-1/launches", json!({ "instance_id": "i-1" })).await.ok();
    assert_eq!(search(&app, json!([by_keys])).await.ok()["items"][0]["available"], 9, "a hit does not reset the count");
    app.advance(60);
    assert_eq!(search(&app, json!([by_keys, { "id": "cr-5" }])).await.ok()["items"][0]["available"], 10);
    assert_eq!(app.sim.calls(DESCRIBE), 6);
}

#[tokio::test]
async fn a_listing_is_read_to_its_last_page_or_not_at_all() {
    let app = TestApp::start(QUIET).await;
    (0..5).for_each(|number| add(&app, &format!("cr-{number}"), ReservationSpec::default()));
    app.sim.ec2().configure(|ec2| (ec2.short_pages, ec2.empty_pages) = (Some(2), true));
    app.sim.inject(Rule::new(DESCRIBE, Fault::Unavailable).after(3).times(1));
    app.get("reservations").await.problem(503, "cloud-unavailable");
    assert_eq!(ids(&app.get("reservations").no_cache().await.ok()["items"]).len(), 5);
    assert_eq!(app.sim.calls(DESCRIBE), 4 + 6);
}

#[tokio::test]
async fn a_failure_is_never_an_empty_list_a_zero_or_not_found() {
    for fault in [Fault::Unavailable, Fault::Truncated, Fault::Garbled] {
        let app = setup(5, 5, QUIET).await.start().await;
        app.sim.inject(Rule::new(DESCRIBE, fault).containing(ID));
        app.get(PATH).await.problem(503, "cloud-unavailable");
        app.advance(2);
        search(&app, json!([{ "tags": { "team": "api" } }, { "id": ID }])).await.problem(503, "cloud-unavailable");
        assert!(app.sim.calls(DESCRIBE) <= 3);
    }
}

#[tokio::test]
async fn bad_terms_name_their_cause_and_reach_nothing() {
    let app = TestApp::start(QUIET).await;
    for (terms, cause) in [
        (json!([]), "1 to 30 terms"),
        (json!(vec![json!({ "id": ID }); 31]), "has 31"),
        (json!([{ "id": ID, "tags": { "a": "b" } }, { "id": ID }]), "`terms[0]`: `id` must stand alone"),
        (json!([{ "id": ID }, { "owner_id": "123456789012" }]), "`terms[1]`: the term needs"),
        (json!([{ "id": "cr-*" }]), "not a reservation id"),
        (json!([{ "tags": { "a": "" } }]), "is empty"),
        (json!([{ "tags": { "a": "b", "a ": "c" } }]), "given twice"),
        (json!([{ "tags": { "a": "b" }, "owner_id": "self" }]), "12-digit"),
        (json!([{ "instance_match_criteria": "any" }]), "`open` or `targeted`"),
    ] {
        let detail = search(&app, terms).await.problem(400, "invalid-request");
        assert!(detail.contains(cause), "{detail}");
    }
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}
