use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::model::selection::SelectorError;

const GRACE: TimeDelta = TimeDelta::seconds(10);

fn at(seconds: i64) -> Time {
    Time::UNIX_EPOCH + TimeDelta::seconds(seconds)
}

fn id() -> ReservationId {
    ReservationId::parse("cr-1").unwrap()
}

fn instance(number: u32) -> ReportedInstance {
    ReportedInstance::parse(&format!("i-{number}")).unwrap()
}

fn launch(number: u32) -> Request {
    Request::Launch { instance: instance(number), launched_at: None, claim: None }
}

fn described(total: u32, cloud_available: u32) -> Reservation {
    Reservation {
        id: id(),
        total,
        cloud_available,
        state: "active".into(),
        instance_type: "m5.large".into(),
        zone: None,
        owner_id: None,
        instance_match_criteria: "open".into(),
        reservation_type: "default".into(),
        interruptible: false,
        launch_status: None,
        end_date: None,
        tags: Tags::new(),
    }
}

fn sync(ledger: &mut LedgerState, reservation: Reservation, began: i64, now: i64) {
    let found = vec![Synced { reservation: Arc::new(reservation), at: at(began) }];
    let changes = ledger.decide_sync(found, None, at(began), at(now)).unwrap();
    changes.into_iter().for_each(|change| ledger.apply(change, at(now)));
}

fn synced(reservation: Reservation) -> LedgerState {
    let mut ledger = LedgerState::new(GRACE);
    sync(&mut ledger, reservation, 0, 0);
    ledger
}

fn ask(ledger: &mut LedgerState, request: &Request, now: i64) -> Result<Receipt, LedgerError> {
    let (changes, receipt) = ledger.decide("launcher", &[id()], request, at(now))?;
    changes.into_iter().for_each(|change| ledger.apply(change, at(now)));
    Ok(receipt)
}

fn prune(ledger: &mut LedgerState, now: i64) {
    ledger.decide_pruning(at(now)).into_iter().for_each(|change| ledger.apply(change, at(now)));
}

fn available(ledger: &LedgerState, now: i64) -> u32 {
    ledger.availability(&id(), at(now)).unwrap().available
}

fn is_repeat(receipt: Result<Receipt, LedgerError>) -> bool {
    matches!(receipt, Ok(Receipt::Reported { outcome: ReportOutcome::Repeated, .. }))
}

#[test]
fn a_client_that_fills_the_ledger_leaves_room_for_others() {
    let mut ledger = synced(described(5, 5));
    let claim = Request::Claim { id: ClaimId::new(at(1), 1), count: 1, ttl: TimeDelta::seconds(5) };
    ask(&mut ledger, &claim, 1).unwrap();
    for _ in 1..ledger::MAX_ENTRIES_PER_CLIENT {
        ask(&mut ledger, &Request::Unavailable, 1).unwrap();
    }
    assert!(matches!(ask(&mut ledger, &launch(1), 1), Err(LedgerError::TooManyEntries { .. })));
    let (changes, _) = ledger.decide("other", &[id()], &launch(2), at(1)).unwrap();
    changes.into_iter().for_each(|change| ledger.apply(change, at(1)));

    ledger.drop_expired(at(6));
    assert!(ask(&mut ledger, &launch(1), 6).is_ok(), "the expired claim made room");
    assert!(ask(&mut ledger, &launch(3), 6).is_err());
    ledger.apply(Change::DropReports { reservation: id(), through: 0 }, at(6));
    assert!(ask(&mut ledger, &launch(3), 6).is_ok(), "the dropped report made room");
}

#[test]
fn a_sync_that_arrives_after_a_newer_one_is_ignored() {
    let mut ledger = synced(described(5, 5));
    sync(&mut ledger, described(5, 1), 20, 21);
    sync(&mut ledger, described(5, 4), 10, 22);
    assert_eq!(available(&ledger, 22), 1);
    assert_eq!(ledger.decide_sync(Vec::new(), Some(&id()), at(10), at(22)), Ok(Vec::new()));
}

#[test]
fn syncs_go_on_after_the_clock_is_set_back() {
    let mut ledger = synced(described(5, 5));
    sync(&mut ledger, described(5, 1), 1000, 1000);
    sync(&mut ledger, described(5, 3), 10, 11);
    assert_eq!(available(&ledger, 11), 3);
}

#[test]
fn a_report_that_would_cross_a_bound_does_not_cancel_a_later_one() {
    let mut full = synced(described(2, 0));
    ask(&mut full, &launch(1), 1).unwrap();
    ask(&mut full, &Request::Termination { instance: instance(1) }, 2).unwrap();
    assert_eq!(available(&full, 2), 1);

    let mut empty = synced(described(2, 2));
    ask(&mut empty, &Request::Termination { instance: instance(1) }, 1).unwrap();
    ask(&mut empty, &launch(2), 2).unwrap();
    assert_eq!(available(&empty, 2), 1);
}

#[test]
fn a_capacity_block_takes_no_launch_in_its_last_forty_minutes() {
    let ending = Reservation { end_date: Some(at(3600)), ..described(4, 4) };
    let block = synced(Reservation { reservation_type: "capacity-block".into(), ..ending.clone() });
    assert_eq!([1199, 1200].map(|now| available(&block, now)), [4, 0]);
    assert_eq!([3599, 3600].map(|now| available(&synced(ending.clone()), now)), [4, 0]);
}

#[test]
fn a_repeat_is_recognised_for_a_day_and_a_reservation_is_kept_for_a_week() {
    const DAY: i64 = 24 * 3600;
    let mut ledger = synced(described(5, 5));
    ask(&mut ledger, &launch(1), 1).unwrap();
    sync(&mut ledger, described(5, 4), 2, 2);
    prune(&mut ledger, DAY);
    assert!(is_repeat(ask(&mut ledger, &launch(1), DAY)));
    prune(&mut ledger, DAY + 1);
    assert!(!is_repeat(ask(&mut ledger, &launch(1), DAY + 1)));

    prune(&mut ledger, 7 * DAY + 1);
    assert_eq!(available(&ledger, 7 * DAY + 1), 3);
    prune(&mut ledger, 7 * DAY + 2);
    assert_eq!(ledger.availability(&id(), at(7 * DAY + 2)), None);
}

#[test]
fn a_full_ledger_refuses_until_a_sync_lets_it_drop_reports() {
    let mut ledger = synced(described(5, 5));
    let accepted = (0..).take_while(|_| ask(&mut ledger, &Request::Unavailable, 1).is_ok()).count();
    assert_eq!(accepted, 500_000);
    prune(&mut ledger, 2);
    assert_eq!(ask(&mut ledger, &launch(1), 2), Err(LedgerError::TooManyEntries { limit: 500_000 }));
    sync(&mut ledger, described(5, 5), 3, 3);
    prune(&mut ledger, 4);
    ask(&mut ledger, &launch(1), 4).unwrap();
    assert_eq!(available(&ledger, 4), 4);
}

fn selector(terms: serde_json::Value) -> Result<ReservationSelector, SelectorError> {
    ReservationSelector::parse("terms", &serde_json::from_value::<Vec<_>>(terms).unwrap())
}

#[test]
fn order_repeats_spelling_and_spaces_do_not_change_a_selector() {
    let plain = json!([{ "id": "cr-1" }, { "tags": { "a": "1", "b": "*" }, "owner_id": "123456789012" }]);
    let other = json!([
        { "ownerID": " 123456789012", "tags": { "b": "* ", " a": "1" } }, { "id": "cr-1\r\n" }, { "id": "cr-1", "tags": {} }
    ]);
    assert_eq!(selector(plain).unwrap(), selector(other).unwrap());
    assert_ne!(selector(json!([{ "tags": { "a": "a" } }])), selector(json!([{ "tags": { "b": "b" } }])));
}

fn request(kind: u8, number: u32, now: i64) -> Request {
    let claim = ClaimId::new(at(0), number.into());
    match kind {
        0 => launch(number),
        1 => Request::Launch { instance: instance(number), launched_at: Some(at(now - 7)), claim: Some(claim) },
        2 => Request::Termination { instance: instance(number) },
        3 => Request::Unavailable,
        4 => Request::SetByHand { available: number, precondition: Default::default() },
        5 => Request::Claim { id: claim, count: 1 + number % 2, ttl: TimeDelta::seconds(40) },
        _ => Request::Release { claim },
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// The database keeps only the last sync, the reports not yet dropped, and the last state of
    /// each claim.
    #[test]
    fn what_is_stored_rebuilds_the_same_count(steps in prop::collection::vec((0..9u8, 0..6u32, 0..40usize), 0..60)) {
        let mut ledger = synced(described(5, 5));
        let mut reports = Vec::new();
        let mut claims = std::collections::BTreeMap::new();
        let mut now = 0;
        for (kind, number, pause) in steps {
            now += if pause == 0 { 24 * 3600 } else { pause as i64 / 8 };
            let changes = match kind {
                7 => {
                    sync(&mut ledger, described(5, number), now - 3, now);
                    continue;
                }
                8 => ledger.decide_pruning(at(now)),
                _ => ledger.decide("launcher", &[id()], &request(kind, number, now), at(now)).map_or(Vec::new(), |decided| decided.0),
            };
            for change in changes {
                match &change {
                    Change::Report(_, report) => reports.push((report.number, change.clone())),
                    Change::Claim(_, claim) => drop(claims.insert(claim.id.clone(), change.clone())),
                    Change::DropReports { through, .. } => reports.retain(|(number, _)| number > through),
                    Change::Forget(_) | Change::Sync(_) => return Ok(()),
                }
                ledger.apply(change, at(now));
            }
            let mut rebuilt = LedgerState::new(GRACE);
            let reports = reports.iter().map(|(_, change)| change).chain(claims.values()).cloned();
            ledger.syncs().cloned().map(Change::Sync).chain(reports).for_each(|change| rebuilt.apply(change, at(now)));
            prop_assert_eq!(rebuilt.availability(&id(), at(now)), ledger.availability(&id(), at(now)));
            prop_assert!(available(&ledger, now) <= 5);
        }
    }

    #[test]
    fn the_figures_add_up_after_any_history(steps in prop::collection::vec((0..12u8, 0..8u32, 0..4i64), 0..120)) {
        let mut ledger = synced(described(5, 5));
        let mut now = 0;
        for (kind, number, pause) in steps {
            now += pause;
            match kind {
                7 => sync(&mut ledger, described(5, number), now - 1, now),
                8 => sync(&mut ledger, described(number, 3), now, now),
                9 => sync(&mut ledger, Reservation { end_date: Some(at(now + 5)), ..described(5, 5) }, now, now),
                10 | 11 => {
                    let claim = ClaimId::new(at(now), number.into());
                    let instance = instance(100 + now as u32);
                    let _ = ask(&mut ledger, &Request::Claim { id: claim.clone(), count: 1, ttl: GRACE }, now);
                    ask(&mut ledger, &Request::Launch { instance, launched_at: None, claim: Some(claim) }, now).unwrap();
                }
                _ => drop(ask(&mut ledger, &request(kind, number, now), now)),
            }
            // Also later, when holds and claims have expired and nothing has dropped them yet.
            for read_at in [now, now + 6, now + 45].map(at) {
                let found = ledger.availability(&id(), read_at).unwrap();
                let Adjustments { set_by_hand, out_of_range, overcommitted, unusable } = found.adjustments;
                let reported = found.terminations_since_sync as i64 - found.launches_since_sync as i64;
                let promised = i64::from(found.held_for_launches + found.claimed);
                let adjusted = set_by_hand + out_of_range + overcommitted + unusable;
                let sum = i64::from(found.reservation.cloud_available) + reported - promised + adjusted;
                prop_assert_eq!(sum, i64::from(found.available), "{:?}", found);

                let in_claims: u32 = ledger.open_claims(&id(), read_at).map(|claim| claim.remaining).sum();
                prop_assert_eq!(in_claims, found.claimed);
                prop_assert_eq!(found.held_until.is_some(), found.held_for_launches > 0);
                prop_assert!(set_by_hand == 0 || found.set_by_hand);
                prop_assert!(unusable == 0 || found.marked_unavailable || !found.active);
                prop_assert!(overcommitted == 0 || (found.available == 0 && overcommitted <= promised));
            }
        }
    }

    #[test]
    fn an_id_is_accepted_exactly_when_it_is_plain(text in r"\s?(cr-|c|CR-)?[0-9a-z*?\\é -]{0,4}\s?") {
        let rest = text.trim().strip_prefix("cr-").unwrap_or_default();
        let plain = !rest.is_empty() && !rest.contains(['*', '?', '\\', 'é', ' ', '-']);
        let parsed = ReservationId::parse(&text).ok().map(|id| id.to_string());
        prop_assert_eq!(parsed, plain.then(|| text.trim().to_owned()));
    }

    #[test]
    fn any_term_is_one_query_or_an_error_that_names_its_place(
        id in prop::option::of("cr-[0-9]|.{0,4}"),
        tags in prop::option::of(prop::collection::btree_map(".{0,3}", ".{0,3}", 0..3)),
        owner_id in prop::option::of("[0-9]{11,12}"),
        instance_match_criteria in prop::option::of("open|targeted|.{0,4}"),
    ) {
        let has_id = id.is_some();
        match ReservationSelector::parse("terms", &[ReservationTerm { id, tags, owner_id, instance_match_criteria }]) {
            Ok(selector) => {
                let by_id: Vec<_> = selector.queries().map(|query| matches!(query, ReservationQuery::Id(_))).collect();
                prop_assert_eq!(by_id, [has_id]);
            }
            Err(cause) => {
                let message = cause.to_string();
                prop_assert!(message.starts_with("in `terms[0]`: ") && !message.contains(char::is_control));
            }
        }
    }
}
