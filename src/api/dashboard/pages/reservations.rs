//! The reservation ledger, with the cloud's count beside the gateway's.

use chrono::{DateTime, Utc};

use super::{Filter, Listed, matches, when_empty};
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Cell, Frame, Row, Table, Tone, words};
use crate::model::reservation::Availability;
use crate::service::Cloud;
use crate::status::Kept;

pub const COLUMNS: &[&str] =
    &["Reservation", "State", "Type", "Available, our count", "Cloud's count", "Claimed", "Ends", "Synced"];

pub async fn list(request: ReadPage) -> PageResult {
    let mut standings = Vec::new();
    for cloud in request.chosen_clouds()? {
        let known = cloud.aws().map(|aws| aws.reservations.known()).unwrap_or_default();
        standings.extend(known.into_iter().map(|standing| (cloud, standing)));
    }
    standings.retain(|(_, Availability { reservation, .. })| {
        let fields = [reservation.id.as_str(), &reservation.instance_type, &reservation.state];
        matches(&request, fields.into_iter().chain(reservation.zone.as_deref()))
    });
    let advice = "The ledger is empty. It fills when a client first reads or reports a capacity reservation of an AWS \
                  cloud, as with GET /v1/clouds/{cloud}/reservations.";
    let row = |(cloud, standing): &(&std::sync::Arc<Cloud>, Availability)| row(cloud, standing, request.now());
    render(&Listed {
        frame: Frame::live(&request, "Reservations"),
        filter: Filter::new(&request).text(&request, "q", "Id, type, zone or state").clouds(&request),
        table: Table::paged(COLUMNS, &request.address, &standings, row, when_empty(&request, &["q", "cloud"], advice)),
    })
}

pub fn row(cloud: &Cloud, standing: &Availability, now: DateTime<Utc>) -> Row {
    let reservation = &standing.reservation;
    let state = match (standing.active, standing.expiring) {
        (true, true) => Cell::badge("expiring", Tone::Warn),
        (true, false) => match reservation.blocking_launch_status() {
            Some(status) => Cell::badge(status, Tone::Warn),
            None => Cell::badge("active", Tone::Good),
        },
        (false, _) if reservation.state == "active" => Cell::badge("ended", Tone::Plain),
        (false, _) => Cell::badge(&reservation.state, Tone::Plain),
    };
    let reported = |count: u64, one: &str, many: &str| (count > 0).then(|| words::counted(count, one, many));
    let since_sync = [
        reported(standing.launches_since_sync, "launch", "launches"),
        reported(standing.terminations_since_sync, "termination", "terminations"),
        standing.marked_unavailable.then(|| "marked unavailable".to_owned()),
        standing.set_by_hand.then(|| "set by hand".to_owned()),
    ];
    let since_sync = since_sync.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let is_stale = Kept::Reservations.is_overdue(cloud, (now - standing.synced_at).to_std().unwrap_or_default());
    let cells = [
        Cell::text(reservation.id.as_str()).code().note(cloud.name()),
        state,
        Cell::text(&reservation.instance_type).note(reservation.zone.as_deref().unwrap_or_default()),
        Cell::text(format!("{} of {}", words::count(standing.available), words::count(reservation.total)))
            .meter(standing.available.into(), reservation.total.into(), Tone::Accent)
            .note(if since_sync.is_empty() { since_sync } else { format!("Since the sync: {since_sync}") }),
        Cell::count(reservation.cloud_available)
            .toned_if(reservation.cloud_available != standing.available, Tone::Info),
        Cell::count(standing.claimed),
        Cell::time(reservation.end_date, now),
        Cell::time(Some(standing.synced_at), now).toned_if(is_stale, Tone::Warn).note(if is_stale {
            "stale"
        } else {
            ""
        }),
    ];
    Row::new(format!("{}/{}", cloud.name(), reservation.id), cells)
}
