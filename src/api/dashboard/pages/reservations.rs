//! The reservation ledger: the gateway's count, how it follows from the cloud's, and who has claimed what.

use askama::Template;
use chrono::{DateTime, Utc};

use super::filter::{Filter, matches_search, when_empty};
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Frame, Notice, PAGE, Page, Row, Table, Tone, words};
use crate::model::reservation::{Adjustments, Availability, Claim};
use crate::service::Cloud;
use crate::service::reservations::FailedRead;
use crate::status::Dataset;

pub const COLUMNS: &[&str] =
    &["Reservation", "State", "Type", "Available, our count", "Cloud's count", "Held", "Claimed", "Ends", "Synced"];
const CLAIM_COLUMNS: &[&str] = &["Claim", "Client", "Slots left", "Made", "Expires"];
const CLAIMS_PAGE: &str = "claims";

#[derive(Template)]
#[template(path = "reservations.html")]
struct ReservationsPage {
    frame: Frame,
    failures: Vec<Notice>,
    filter: Filter,
    reservations: Table,
    claims: Table,
}

struct Listed<'a> {
    cloud: &'a Cloud,
    availability: Availability,
    claims: Vec<Claim>,
}

pub async fn list(request: ReadPage) -> PageResult {
    let mut ledger = Vec::new();
    let mut failures = Vec::new();
    for cloud in request.chosen_clouds()? {
        let Ok(aws) = cloud.aws() else { continue };
        failures.extend(aws.reservations.failed_read().map(|failed| failure(cloud, &failed, request.now())));
        let known = aws.reservations.known_with_claims();
        ledger.extend(known.into_iter().map(|(availability, claims)| Listed { cloud, availability, claims }));
    }
    ledger.retain(|Listed { availability: Availability { reservation, .. }, claims, .. }| {
        let fields = [reservation.id.as_str(), &reservation.instance_type, &reservation.state];
        let clients = claims.iter().map(|claim| claim.client.as_str());
        matches_search(&request, fields.into_iter().chain(reservation.zone.as_deref()).chain(clients))
    });
    let advice = "No reservation has been read yet. The ledger fills when a client first reads or reports one of an \
                  AWS cloud, as with GET /v1/clouds/{cloud}/reservations.";
    let when_empty = if failures.is_empty() {
        when_empty(&request, &["q", "cloud"], advice)
    } else {
        "Unknown, since the reservations could not be read."
    };
    let key = |listed: &Listed| format!("{} {}", listed.cloud.name(), listed.availability.reservation.id);
    // Other reservations have other claims, so turning this page begins those anew.
    let page = Page::by_key(&request.address.with_view(CLAIMS_PAGE, ""), PAGE, ledger, key);
    let row = |listed: &Listed| row(listed.cloud, &listed.availability, request.now());
    render(&ReservationsPage {
        frame: Frame::live(&request, "Reservations"),
        failures,
        filter: Filter::new(&request).text(&request, "q", "Id, type, zone, state or client").clouds(&request),
        claims: claims(&request, &page.items),
        reservations: Table::paged(COLUMNS, page, row, when_empty),
    })
}

fn failure(cloud: &Cloud, FailedRead { at, cause }: &FailedRead, now: DateTime<Utc>) -> Notice {
    let when = words::from_now(*at, now);
    let text =
        format!("Reservations of {} may be missing or outdated. The latest read failed {when}: {cause}.", cloud.name());
    Notice::new(Tone::Warn, text)
}

/// The oldest first.
fn claims(request: &PageRequest, shown: &[Listed]) -> Table {
    let now = request.now();
    let claims = shown.iter().flat_map(|it| it.claims.iter().map(move |claim| (it, claim))).collect();
    let key = |(_, claim): &(_, &Claim)| format!("{:019} {}", claim.created_at.timestamp_micros(), claim.id.as_str());
    let row = |(listed, claim): &(&Listed, &Claim)| {
        let reservation = format!("{} in {}", listed.availability.reservation.id, listed.cloud.name());
        let cells = [
            Cell::text(claim.id.as_str()).code().note(reservation),
            Cell::text(if claim.client.is_empty() { "Unknown" } else { &claim.client }),
            Cell::text(format!("{} of {}", words::count(claim.remaining), words::count(claim.count))),
            Cell::time(Some(claim.created_at), now),
            Cell::time(Some(claim.expires_at), now),
        ];
        Row::new(claim.id.as_str(), cells)
    };
    let page = Page::by_key(&request.address, CLAIMS_PAGE, claims, key);
    Table::paged(CLAIM_COLUMNS, page, row, "No claim holds a slot of a reservation that is listed above.")
}

pub fn row(cloud: &Cloud, availability: &Availability, now: DateTime<Utc>) -> Row {
    let reservation = &availability.reservation;
    let is_stale = Dataset::Reservations.is_overdue(cloud, (now - availability.synced_at).to_std().unwrap_or_default());
    let held_for = availability.held_until.map(|until| format!("ends {}", words::from_now(until, now)));
    let claimed = match availability.claimed {
        0 => Cell::count(0),
        slots => Cell::count(slots)
            .link(&Address::of("/reservations").with("cloud", cloud.name()).with("q", &reservation.id)),
    };
    let cells = [
        Cell::text(reservation.id.as_str()).code().note(cloud.name()),
        state(availability),
        Cell::text(&reservation.instance_type).note(reservation.zone.as_deref().unwrap_or_default()),
        Cell::text(format!("{} of {}", words::count(availability.available), words::count(reservation.total)))
            .meter(availability.available.into(), reservation.total.into(), Tone::Accent)
            .note(arithmetic(availability).unwrap_or_default()),
        Cell::count(reservation.cloud_available)
            .toned_if(reservation.cloud_available != availability.available, Tone::Info),
        Cell::count(availability.held_for_launches).note(held_for.unwrap_or_default()),
        claimed,
        Cell::time(reservation.end_date, now),
        Cell::time(Some(availability.synced_at), now).toned_if(is_stale, Tone::Warn).note_if(is_stale, "stale"),
    ];
    Row::new(format!("{}/{}", cloud.name(), reservation.id), cells)
}

fn state(availability: &Availability) -> Cell {
    let reservation = &availability.reservation;
    if !availability.active {
        // EC2 may still call a reservation active after its end date.
        let state = if reservation.state == "active" { "ended" } else { &reservation.state };
        return Cell::badge(state, Tone::Plain);
    }
    if availability.expiring {
        return Cell::badge("expiring", Tone::Warn);
    }
    match reservation.blocking_launch_status() {
        Some(status) => Cell::badge(status, Tone::Warn),
        None if availability.marked_unavailable => Cell::badge("unavailable", Tone::Warn).note("marked, until a sync"),
        None => Cell::badge("active", Tone::Good),
    }
}

/// The sum that leads from the cloud's count to the gateway's. `None` if it has no other term.
fn arithmetic(availability: &Availability) -> Option<String> {
    let Adjustments { set_by_hand, out_of_range, overcommitted, unusable } = availability.adjustments;
    let terms = [
        (-(availability.launches_since_sync as i64), "launched since"),
        (availability.terminations_since_sync as i64, "terminated since"),
        (out_of_range, "to stay between 0 and the total"),
        (set_by_hand, "set by hand"),
        (-i64::from(availability.held_for_launches), "held for recent launches"),
        (-i64::from(availability.claimed), "claimed"),
        (overcommitted, "overcommitted"),
        (unusable, "unusable"),
    ];
    let term = |(slots, cause): (i64, &str)| {
        format!(" {} {} {cause}", if slots < 0 { '−' } else { '+' }, words::count(slots.abs()))
    };
    let terms: String = terms.into_iter().filter(|(slots, _)| *slots != 0).map(term).collect();
    (!terms.is_empty())
        .then(|| format!("{} at the sync{terms}", words::count(availability.reservation.cloud_available)))
}
