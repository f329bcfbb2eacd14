//! Node classes: what each resolves to, whether it is ready, and what changed.

use std::collections::BTreeSet;

use askama::Template;
use chrono::{DateTime, Utc};

use super::filter::{Filter, TablePage, matches_search, when_empty};
use super::reservations;
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Frame, Properties, Row, Table, Tone, words};
use crate::error::Error;
use crate::model::image::{
    Candidate, ClassName, ClassStatus, Condition, ConditionKind, Finding, ImageChange, ImageId, Truth,
};
use crate::service::node_classes::ClassView;

const IMAGES_IN_A_ROW: usize = 4;

pub async fn list(request: ReadPage) -> PageResult {
    let mut classes = Vec::new();
    for cloud in request.chosen_clouds()? {
        let known = cloud.aws().map(|aws| aws.node_classes.known()).unwrap_or_default();
        classes.extend(known.into_iter().map(|view| (cloud.name(), view)));
    }
    classes.retain(|(_, view)| {
        let images = view.class.status.images.items().iter().map(|winner| &winner.image);
        matches_search(
            &request,
            images.flat_map(|image| [image.id.as_str(), &image.name]).chain([view.class.name.as_str()]),
        )
    });
    let row = |(cloud, view): &(&str, ClassView)| {
        let name = view.class.name.as_str();
        let status = &view.class.status;
        let images = status.images.items().iter().map(|winner| winner.image.name.clone());
        let cells = [
            Cell::text(name).link(&Address::of("/node-class").with("cloud", cloud).with("name", name)).note(cloud),
            readiness(status),
            match status.images.items() {
                [] if view.images_known() => Cell::text("None"),
                [] => unknown(),
                _ => Cell::first_chips(images, IMAGES_IN_A_ROW),
            },
            if view.reservations_known { Cell::count(view.reservations.len()) } else { unknown().aligned() },
            Cell::time(status.images_read_at, request.now()),
            Cell::time(Some(view.next_reconcile_at), request.now()),
        ];
        Row::new(format!("{cloud}/{name}"), cells)
    };
    let columns = &["Node class", "State", "Images", "Reservations", "Resolved", "Next reconcile"];
    let advice = "There are no node classes yet. Create one with PUT /v1/clouds/{cloud}/node-classes/{name}, and the \
                  gateway keeps its images and reservations resolved.";
    render(&TablePage {
        frame: Frame::live(&request, "Node classes"),
        filter: Filter::new(&request).text(&request, "q", "Name or image").clouds(&request),
        table: Table::paged(columns, &request.address, &classes, row, when_empty(&request, &["q", "cloud"], advice)),
    })
}

fn unknown() -> Cell {
    Cell::text("Unknown").toned_if(true, Tone::Warn)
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

fn readiness(status: &ClassStatus) -> Cell {
    match status.conditions.iter().find(|condition| tone_of(condition) != Tone::Good) {
        Some(condition) if condition.kind == ConditionKind::Degraded => Cell::badge("Degraded", Tone::Warn),
        Some(condition) => Cell::badge(&condition.reason, tone_of(condition)),
        None if status.conditions.is_empty() => Cell::badge("Reconciling", Tone::Plain),
        None => match status.passed_over.skipped.len() {
            0 => Cell::badge("Ready", Tone::Good),
            skipped => Cell::badge("Ready", Tone::Warn).note(format!("{skipped} skipped")),
        },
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

#[derive(Template)]
#[template(path = "node_class.html")]
struct NodeClass {
    frame: Frame,
    properties: Properties,
    tables: [(&'static str, Table); 5],
}

pub async fn show(request: ReadPage) -> PageResult {
    let cloud = request.find_cloud(request.param("cloud"))?;
    let now = request.now();
    let view = cloud.aws()?.node_classes.peek(&ClassName::parse(request.param("name")).map_err(Error::invalid)?)?;
    let spec = &view.class.spec;
    let status = &view.class.status;
    let properties = Properties(vec![
        ("State", readiness(status)),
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
    let image_columns = &["Image", "Created", "Flags", "Requirements"];
    let images =
        Table::paged(image_columns, &request.address, status.images.items(), |winner| image(winner, now), &no_images);
    let selected = view.reservations.iter().map(|availability| reservations::row(cloud, availability, now));
    let changes = status.history.iter().map(|entry| change(entry, now));
    let tables = [
        ("Images", images),
        ("Not used", passed_over(&view)),
        ("Conditions", Table::new(&["Condition", "Status", "Changed", "Reason"], conditions, "Not reconciled yet.")),
        ("Reservations", Table::new(reservations::COLUMNS, selected, &no_reservations)),
        ("Changes of images", Table::new(&["When", "Added", "Removed"], changes, "Its images have not changed.")),
    ];
    render(&NodeClass { frame: Frame::live(&request, &format!("Node class {}", view.class.name)), properties, tables })
}

fn passed_over(view: &ClassView) -> Table {
    let ClassStatus { images, passed_over, .. } = &view.class.status;
    let skipped =
        passed_over.skipped.iter().map(|why| Row::new(why, [Cell::badge("skipped", Tone::Warn), Cell::text(why)]));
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
