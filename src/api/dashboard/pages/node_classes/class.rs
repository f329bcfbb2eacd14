//! One node class: whether it is ready, why its images won, and what changed.

use std::collections::BTreeSet;

use askama::Template;
use chrono::{DateTime, Utc};

use super::{NOT_READ, readiness_badge};
use crate::api::dashboard::pages::reservations;
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Frame, Notice, Page, Properties, Row, Table, Tone, words};
use crate::error::Error;
use crate::model::image::{
    Candidate, ClassName, ClassStatus, Condition, ConditionKind, Finding, ImageChange, ImageId, Readiness, Truth, Win,
};
use crate::service::Cloud;
use crate::service::node_classes::ClassView;

#[derive(Template)]
#[template(path = "node_class.html")]
struct ClassPage {
    frame: Frame,
    class: ClassDetails,
    changes: Address,
}

#[derive(Template)]
#[template(path = "parts/node_class.html")]
pub struct ClassDetails {
    notice: Option<Notice>,
    properties: Properties,
    tables: [(&'static str, Table); 5],
}

pub async fn show(request: ReadPage) -> PageResult {
    let cloud = request.find_cloud(request.param("cloud"))?;
    let view = cloud.aws()?.node_classes.peek(&ClassName::parse(request.param("name")).map_err(Error::invalid)?)?;
    let name = &view.class.name;
    render(&ClassPage {
        frame: Frame::live(&request, &format!("Node class {name}")),
        class: details(&request, cloud, &view),
        changes: Address::of("/audit").with("cloud", cloud.name()).with("topic", "node-classes").with("about", name),
    })
}

pub fn details(request: &PageRequest, cloud: &Cloud, view: &ClassView) -> ClassDetails {
    let now = request.now();
    let spec = &view.class.spec;
    let status = &view.class.status;
    let properties = Properties(vec![
        ("Readiness", readiness_badge(view)),
        ("Cloud", Cell::text(cloud.name())),
        ("Kubernetes version", Cell::optional(spec.kubernetes_version.as_ref())),
        ("Resolved", Cell::time(status.images_read_at, now)),
        ("Next reconcile", Cell::time(Some(view.next_reconcile_at), now)),
        ("Image terms", terms(&spec.ami_selector_terms)),
        ("Reservation terms", terms(&spec.capacity_reservation_selector_terms)),
    ]);
    let conditions = status.conditions.iter().map(|condition| {
        let kind = words::name_of(&condition.kind);
        let cells = [
            Cell::text(&kind),
            Cell::badge(words::name_of(&condition.status), tone_of(condition)),
            Cell::time(Some(condition.last_transition_time), now),
            Cell::text(&condition.reason).note(&condition.message),
        ];
        Row::new(kind, cells)
    });
    let no_images = when_none(&status.images, view.images_known(), "The terms match no usable image.");
    let no_reservations = when_none(&status.reservations, view.reservations_known, "It selects no active reservation.");
    let image_columns = &["Image", "Why it won", "Created", "Flags", "Requirements"];
    let winners = Page::numbered(&request.address, status.images.items());
    let images = Table::paged(image_columns, winners, |winner| image(winner, now), &no_images);
    let selected = view.reservations.iter().map(|availability| reservations::row(cloud, availability, now));
    let changes = status.history.iter().map(|entry| change(entry, now));
    let tables = [
        ("Images", images),
        ("Not used", passed_over(view)),
        ("Conditions", Table::new(&["Condition", "Status", "Changed", "Reason"], conditions, "Not reconciled yet.")),
        ("Reservations", Table::new(reservations::COLUMNS, selected, &no_reservations)),
        ("Changes of images", Table::new(&["When", "Added", "Removed"], changes, "Its images have not changed.")),
    ];
    ClassDetails { notice: cause(view), properties, tables }
}

/// What keeps the class from being ready.
fn cause(view: &ClassView) -> Option<Notice> {
    let (readiness, condition) = view.readiness();
    let Some(Condition { kind, message, .. }) = condition else {
        return (readiness == Readiness::Unknown).then(|| Notice::new(Tone::Warn, words::sentence(NOT_READ)));
    };
    let text = match (readiness, kind) {
        (Readiness::NotReady, _) => return Some(Notice::new(Tone::Bad, format!("Not ready, since {message}."))),
        (_, ConditionKind::AMIsReady) => format!("Its images are unknown: {message}."),
        (_, ConditionKind::CapacityReservationsReady) => format!("Its reservations are unknown: {message}."),
        (_, ConditionKind::Degraded) => words::sentence(message),
    };
    Some(Notice::new(Tone::Warn, text))
}

/// What an empty table says: `none`, unless nothing is known or the latest read has failed.
fn when_none<T>(finding: &Finding<T>, is_known: bool, none: &str) -> String {
    match (&finding.failure, is_known) {
        (None, true) => none.to_owned(),
        (None, false) => "Unknown: it has not been read yet.".to_owned(),
        (Some(failure), true) => {
            format!("{none} That was at the last good read; the latest failed: {}.", failure.cause)
        }
        (Some(failure), false) => format!("Unknown: {}.", failure.cause),
    }
}

fn tone_of(condition: &Condition) -> Tone {
    let is_degraded = condition.kind == ConditionKind::Degraded;
    match condition.status {
        Truth::Unknown => Tone::Warn,
        // `Degraded` is the one condition that should be false.
        Truth::True if is_degraded => Tone::Warn,
        Truth::False if is_degraded => Tone::Good,
        Truth::True => Tone::Good,
        Truth::False => Tone::Bad,
    }
}

fn passed_over(view: &ClassView) -> Table {
    let ClassStatus { images, passed_over, .. } = &view.class.status;
    let skipped = passed_over
        .causes()
        .into_iter()
        .map(|why| Row::new(why, [Cell::badge("skipped", Tone::Warn), Cell::text(why)]));
    let losers = passed_over.losers.iter().map(|loser| {
        let image = &loser.candidate.image;
        let key = format!("{} {:?}", image.id, loser.lost_to);
        Row::new(key, [Cell::text(image.id.as_str()).code().note(&image.name), Cell::text(loser.explanation())])
    });
    let omitted = (passed_over.losers_omitted > 0).then(|| {
        let count = Cell::text(format!("{} more", words::count(passed_over.losers_omitted)));
        Row::new("omitted", [count, Cell::text("older images that also lost")])
    });
    let none = when_none(images, view.images_known(), "No term was skipped, and no image lost.");
    Table::new(&["Image", "Why"], skipped.chain(losers).chain(omitted), &none)
}

fn terms(terms: &[impl serde::Serialize]) -> Cell {
    Cell::chips(terms.iter().filter_map(|term| serde_json::to_string(term).ok()))
}

fn image(winner: &Candidate, now: DateTime<Utc>) -> Row {
    let requirements = winner.requirements.iter().map(|requirement| {
        format!("{} {} {}", requirement.key, words::name_of(&requirement.operator), requirement.values.join(", "))
    });
    let flags = match (winner.deprecated, winner.pinned) {
        (true, true) => Cell::badge("pinned, deprecated", Tone::Warn),
        (true, false) => Cell::badge("deprecated", Tone::Warn),
        (false, true) => Cell::badge("pinned", Tone::Info),
        (false, false) => Cell::text(words::NONE),
    };
    let id = winner.image.id.as_str();
    Row::new(
        id,
        [
            Cell::text(id).code().note(&winner.image.name),
            Cell::optional(winner.win.as_ref().map(Win::explanation)),
            Cell::time(winner.image.created_at, now),
            flags,
            Cell::chips(requirements),
        ],
    )
}

fn change(change: &ImageChange, now: DateTime<Utc>) -> Row {
    let ids = |ids: &BTreeSet<ImageId>| Cell::chips(ids.iter().map(ToString::to_string));
    Row::new(change.at.to_rfc3339(), [Cell::time(Some(change.at), now), ids(&change.added), ids(&change.removed)])
}
