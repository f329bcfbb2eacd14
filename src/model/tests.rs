//! The JSON in which reservations and node classes are stored. Databases hold it, so it must not change.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::image::{NodeClass, PassedOver, Win};
use super::reservation::{Claim, Receipt, Report, ReservationListing, Synced};

const AT: &str = "2026-01-02T03:04:05.678Z";

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(stored: Value) {
    let record: T = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(record).unwrap(), stored);
}

#[test]
fn the_stored_form_of_the_ledger_stays() {
    assert_round_trip::<Synced>(json!({
        "reservation": {
            "id": "cr-1", "total": 10, "cloud_available": 9, "state": "active", "instance_type": "m5.large",
            "zone": "us-east-1a", "owner_id": "123456789012", "instance_match_criteria": "open",
            "reservation_type": "default", "interruptible": false, "launch_status": "launchable", "end_date": AT,
            "tags": { "team": "web" }
        },
        "at": AT
    }));
    for event in [
        json!({ "launch": { "instance": "i-1", "launched_at": AT, "held_until": AT } }),
        json!({ "termination": { "instance": "i-1" } }),
        json!("unavailable"),
        json!({ "set_by_hand": { "available": 2 } }),
    ] {
        assert_round_trip::<Report>(json!({ "number": 7, "client": "ops", "received_at": AT, "event": event }));
    }
    let claim =
        json!({ "id": "claim-1", "client": "ops", "count": 3, "remaining": 2, "created_at": AT, "expires_at": AT });
    assert_round_trip::<Claim>(claim.clone());
    assert_round_trip::<Receipt>(json!({ "claimed": claim }));
    assert_round_trip::<Receipt>(json!("done"));
    for outcome in ["counted", "included", "repeated"] {
        assert_round_trip::<Receipt>(json!({ "reported": { "outcome": outcome, "took_claimed_slot": true } }));
    }
    let matching = json!({ "tags": { "team": "web" }, "owner_id": null, "instance_match_criteria": "open" });
    for query in [json!("all"), json!({ "id": "cr-1" }), json!({ "matching": matching })] {
        assert_round_trip::<ReservationListing>(json!({ "query": query, "ids": ["cr-1"], "at": AT }));
    }
}

#[test]
fn the_stored_form_of_a_node_class_stays() {
    let candidate = json!({
        "image": {
            "id": "ami-1", "name": "node-1", "owner_id": "123456789012", "architecture": "x86_64",
            "created_at": AT, "deprecated_at": null
        },
        "requirements": [
            { "key": "a", "operator": "In", "values": ["amd64"] },
            { "key": "b", "operator": "Exists", "values": [] },
            { "key": "c", "operator": "DoesNotExist", "values": [] }
        ],
        "deprecated": false,
        "pinned": true
    });
    let losers = ["unsupported-architecture", "deprecated", "older", "lesser-name", "greater-id"]
        .map(|reason| json!({ "candidate": candidate, "reason": reason, "lost_to": "ami-2" }));
    let conditions = [("AMIsReady", "True"), ("CapacityReservationsReady", "Unknown"), ("Degraded", "False")].map(
        |(kind, status)| json!({ "type": kind, "status": status, "reason": "r", "message": "m", "last_transition_time": AT }),
    );
    let spec = json!({
        "ami_selector_terms": [
            { "id": "ami-1" }, { "alias": "al2023@latest" }, { "ssm_parameter": "/images/web" },
            { "name": "node-*", "owner": "self", "tags": { "team": "web" } }
        ],
        "capacity_reservation_selector_terms": [
            { "id": "cr-1" },
            { "tags": { "team": "web" }, "owner_id": "123456789012", "instance_match_criteria": "open" }
        ],
        "kubernetes_version": "1.32"
    });
    let status = json!({
        "images": { "found": [candidate], "failure": null },
        "passed_over": { "skipped": ["why"], "losers": losers, "losers_omitted": 1 },
        "images_read_at": AT,
        "reservations": { "found": ["cr-1"], "failure": { "since": AT, "cause": "why" } },
        "conditions": conditions,
        "history": [{ "at": AT, "amis": ["ami-1"], "added": ["ami-1"], "removed": ["ami-2"] }]
    });
    assert_round_trip::<NodeClass>(json!({
        "name": "web", "spec": spec, "generation": 2, "created_by": "ops", "created_at": AT, "updated_at": AT,
        "status": status
    }));
}

#[test]
fn the_stored_form_of_wins_and_term_problems_stays() {
    for reason in ["pinned", "only-match", "not-deprecated", "newest", "greater-name", "lesser-id"] {
        assert_round_trip::<Win>(json!({ "reason": reason, "over": "ami-2" }));
    }
    let problems = [
        "image-not-found",
        "parameter-not-found",
        "parameter-not-an-image-id",
        "parameter-image-not-found",
        "alias-not-published",
        "unsupported-architecture",
        "no-match",
    ];
    let problems = problems.map(|reason| json!({ "reason": reason, "message": "why" }));
    assert_round_trip::<PassedOver>(
        json!({ "skipped": [], "term_problems": problems, "losers": [], "losers_omitted": 0 }),
    );
}
