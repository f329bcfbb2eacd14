//! The reservation ledger, with the cloud's count beside the gateway's.

use chrono::{DateTime, Utc};

use super::filter::{Filter, TablePage, matches_search, when_empty};
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Cell, Frame, Row, Table, Tone, words};
use crate::model::reservation::Availability;
use crate::service::Cloud;
use crate::status::Dataset;

pub const COLUMNS: &[&str] =
    &["Reservation", "State", "Type", "Available, our count", "Cloud's count", "Claimed", "Ends", "Synced"];

pub async fn list(request: ReadPage) -> PageResult {
    let mut ledger = Vec::new();
    for cloud in request.chosen_clouds()? {
        let known = cloud.aws().map(|aws| aws.reservations.known()).unwrap_or_default();
        ledger.extend(known.into_iter().map(|availability| (cloud, availability)));
    }
    ledger.retain(|(_, Availability { reservation, .. })| {
        let fields = [reservation.id.as_str(), &reservation.instance_type, &reservation.state];
        matches_search(&request, fields.into_iter().chain(reservation.zone.as_deref()))
    });
    let advice = "The ledger is empty. It fills when a client first reads or reports a capacity reservation of an AWS \
                  cloud, as with GET /v1/clouds/{cloud}/reservations.";
    let row = |(cloud, availability): &(&std::sync::Arc<Cloud>, Availability)| row(cloud, availability, request.now());
    render(&TablePage {
        frame: Frame::live(&request, "Reservations"),
        filter: Filter::new(&request).text(&request, "q", "Id, type, zone or state").clouds(&request),
        table: Table::paged(COLUMNS, &request.address, &ledger, row, when_empty(&request, &["q", "cloud"], advice)),
    })
}

pub fn row(cloud: &Cloud, availability: &Availability, now: DateTime<Utc>) -> Row {
    let reservation = &availability.reservation;
    let reports = reports_since_sync(availability);
    let is_stale = Dataset::Reservations.is_overdue(cloud, (now - availability.synced_at).to_std().unwrap_or_default());
    let cells = [
        Cell::text(reservation.id.as_str()).code().note(cloud.name()),
        state(availability),
        Cell::text(&reservation.instance_type).note(reservation.zone.as_deref().unwrap_or_default()),
        Cell::text(format!("{} of {}", words::count(availability.available), words::count(reservation.total)))
            .meter(availability.available.into(), reservation.total.into(), Tone::Accent)
            .note_if(!reports.is_empty(), format!("Since the sync: {reports}")),
        Cell::count(reservation.cloud_available)
            .toned_if(reservation.cloud_available != availability.available, Tone::Info),
        Cell::count(availability.claimed),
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
        None => Cell::badge("active", Tone::Good),
    }
}

/// What explains a difference between the gateway's count and the cloud's.
fn reports_since_sync(availability: &Availability) -> String {
    let counted = |count: u64, one: &str, many: &str| (count > 0).then(|| words::counted(count, one, many));
    let reports = [
        counted(availability.launches_since_sync, "launch", "launches"),
        counted(availability.terminations_since_sync, "termination", "terminations"),
        availability.marked_unavailable.then(|| "marked unavailable".to_owned()),
        availability.set_by_hand.then(|| "set by hand".to_owned()),
    ];
    reports.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
