//! Node classes: what each resolves to, and whether it is ready.

pub mod check;
mod class;

use askama::Template;

pub use self::class::show;
use super::filter::{Filter, matches_search, when_empty};
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Frame, PAGE, Page, Row, Table, Tone};
use crate::model::image::Readiness;
use crate::service::node_classes::ClassView;

const IMAGES_IN_A_ROW: usize = 4;
/// Why readiness is unknown, when no condition says.
const NOT_READ: &str = "not all that it selects has been read yet";

#[derive(Template)]
#[template(path = "node_classes.html")]
struct ClassesPage {
    frame: Frame,
    filter: Filter,
    table: Table,
}

pub async fn list(request: ReadPage) -> PageResult {
    let mut classes = Vec::new();
    for cloud in request.chosen_clouds()? {
        let known = cloud.aws().map(|aws| aws.node_classes.known()).unwrap_or_default();
        classes.extend(known.into_iter().map(|view| (cloud.name(), view)));
    }
    let wanted = request.param("readiness");
    classes.retain(|(_, view)| wanted.is_empty() || wanted == <&str>::from(view.readiness().0));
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
            readiness_with_cause(view),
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
    let columns = &["Node class", "Readiness", "Images", "Reservations", "Resolved", "Next reconcile"];
    let advice = "There are no node classes yet. Create one with PUT /v1/clouds/{cloud}/node-classes/{name}, and the \
                  gateway keeps its images and reservations resolved.";
    let page = Page::by_key(&request.address, PAGE, classes, |(cloud, view)| format!("{cloud} {}", view.class.name));
    render(&ClassesPage {
        frame: Frame::live(&request, "Node classes"),
        filter: Filter::new(&request)
            .text(&request, "q", "Name or image")
            .list(&request, "readiness", "Readiness", &Readiness::ALL.map(<&str>::from))
            .clouds(&request),
        table: Table::paged(columns, page, row, when_empty(&request, &["q", "readiness", "cloud"], advice)),
    })
}

fn unknown() -> Cell {
    Cell::text("Unknown").toned_if(true, Tone::Warn)
}

fn readiness_badge(view: &ClassView) -> Cell {
    match view.readiness().0 {
        Readiness::Ready => match view.class.status.passed_over.causes().len() {
            0 => Cell::badge("Ready", Tone::Good),
            skipped => Cell::badge("Ready", Tone::Warn).note(format!("{skipped} skipped")),
        },
        Readiness::Degraded => Cell::badge("Degraded", Tone::Warn),
        Readiness::NotReady => Cell::badge("Not ready", Tone::Bad),
        Readiness::Unknown => Cell::badge("Unknown", Tone::Warn),
    }
}

/// The badge, over the cause of anything but readiness.
fn readiness_with_cause(view: &ClassView) -> Cell {
    let badge = readiness_badge(view);
    match view.readiness() {
        (Readiness::NotReady, _) => badge.note(view.class.status.passed_over.causes().join("; ")),
        (_, Some(condition)) => badge.note(&condition.message),
        (readiness, None) => badge.note_if(readiness == Readiness::Unknown, NOT_READ),
    }
}
