//! The table with a row for each cloud that keeps an inventory.

use crate::api::dashboard::view::{Address, Cell, Row, Table, Tone, words};
use crate::service::instances::InventoryStatus;
use crate::status::CloudStatus;

/// `None` if no cloud keeps one.
pub fn table(clouds: &[CloudStatus]) -> Option<Table> {
    let rows = Vec::from_iter(clouds.iter().filter_map(|cloud| Some(row(cloud, cloud.summary.inventory.as_ref()?))));
    (!rows.is_empty()).then(|| Table::new(&["Cloud", "Instances", "Age", "Crawl", "Database"], rows, ""))
}

fn row(cloud: &CloudStatus, inventory: &InventoryStatus) -> Row {
    let cells = [
        Cell::text(cloud.name()).link(&Address::of("/instances").with("cloud", cloud.name())),
        Cell::optional(inventory.instances.map(words::count)).aligned(),
        Cell::optional(inventory.age.map(words::age)).aligned(),
        crawl(inventory),
        database(cloud, inventory),
    ];
    Row::new(cloud.name(), cells)
}

fn crawl(inventory: &InventoryStatus) -> Cell {
    let Some((progress, running_for)) = &inventory.crawl else { return Cell::text("Not running") };
    let read = words::count(progress.instances);
    let cell = match inventory.instances.filter(|expected| *expected >= progress.instances) {
        Some(expected) => {
            let text = format!("{read} of about {}", words::count(expected));
            Cell::text(text).meter(progress.instances as f64, expected as f64, Tone::Info)
        }
        None => Cell::text(format!("{read} so far")),
    };
    let pages = format!("{} in {}", words::counted(progress.pages, "page", "pages"), words::age(*running_for));
    match &progress.error {
        Some(error) => {
            cell.note(format!("{pages}; the next will be asked for again: {error}")).toned_if(true, Tone::Warn)
        }
        None => cell.note(pages),
    }
}

fn database(cloud: &CloudStatus, inventory: &InventoryStatus) -> Cell {
    match &inventory.save_error {
        Some(error) => Cell::badge("failing", Tone::Bad).note(error),
        None if !cloud.cloud.settings().stores_inventory() => Cell::badge("not stored", Tone::Plain),
        None if inventory.is_loading => Cell::badge("loading", Tone::Info),
        None if inventory.is_saved => Cell::badge("saved", Tone::Good),
        None if inventory.instances.is_some() => Cell::badge("saving", Tone::Info),
        None => Cell::text(words::NONE),
    }
}
