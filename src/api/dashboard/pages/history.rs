//! The history of instances as parts of other pages, which a failing database must not take down with it.

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use chrono::{DateTime, Utc};

use crate::api::change_cursor;
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::PageRequest;
use crate::api::dashboard::view::{Address, Cell, Page, Pager, Row, Table, Tone, words};
use crate::error::Error;
use crate::model::instance::InstanceId;
use crate::model::instance::change::{AddressHolder, Change, ChangeFilter, ChangeKind, ChangedFields, TextChange};
use crate::service::Cloud;
use crate::service::history::{History, HistoryPage, HistoryRequest};

const PER_PAGE: usize = 50;
/// For a list that is not about one instance.
const LATEST: usize = 20;
const FIELDS_IN_A_LIST: usize = 4;

#[derive(Template)]
#[template(path = "parts/history.html")]
pub struct Section {
    title: String,
    /// How far back it goes.
    reach: String,
    table: Table,
    pub has_rows: bool,
}

pub async fn timeline(request: &PageRequest, cloud: &Arc<Cloud>, id: InstanceId) -> Section {
    let filter = ChangeFilter { instance: Some(id), ..ChangeFilter::default() };
    let row = |change: &Change| {
        let cells = [when(change), kind(change), Cell::chips(differences(&change.fields))];
        Row::new(change.before.to_string(), cells)
    };
    let table = |page: &HistoryPage| {
        let table =
            Table::new(&["When", "Event", "What changed"], page.changes.iter().map(row), "No change is on record.");
        (table.with_pager(pager(request, page)), !page.changes.is_empty())
    };
    section("Timeline", list(request, std::slice::from_ref(cloud), filter, PER_PAGE).await, table)
}

pub async fn latest(request: &PageRequest, clouds: &[Arc<Cloud>]) -> Section {
    let row = |change: &Change| {
        let differences = Cell::first_chips(differences(&change.fields), FIELDS_IN_A_LIST);
        let cells = [link(&change.cloud, &change.instance), when(change), kind(change), differences];
        Row::new(format!("{} {}", change.instance, change.before), cells)
    };
    let table = |page: &HistoryPage| {
        let columns = &["Instance", "When", "Event", "What changed"];
        let table = Table::new(columns, page.changes.iter().map(row), "No change is on record.");
        (table.with_pager(pager(request, page)), !page.changes.is_empty())
    };
    let title = format!("Latest changes in {}", names(clouds));
    section(&title, list(request, clouds, ChangeFilter::default(), LATEST).await, table)
}

pub async fn holders(request: &PageRequest, clouds: &[Arc<Cloud>], address: IpAddr) -> Section {
    let filter = ChangeFilter { address: Some(address), ..ChangeFilter::default() };
    let row = |holder: &&AddressHolder| {
        let from = Cell::text(holder.from.map_or("Before the history".to_owned(), exact));
        let until = Cell::text(holder.until.map_or("Still has it".to_owned(), exact));
        Row::new(format!("{} {:?}", holder.instance, holder.from), [link(&holder.cloud, &holder.instance), from, until])
    };
    let table = |page: &HistoryPage| {
        let columns = &["Instance", "From, at the earliest", "Until, at the latest"];
        let holders = Page::numbered(&request.address, &page.holders);
        let table = Table::paged(columns, holders, row, "No instance is on record with it.");
        (table, !page.holders.is_empty())
    };
    section(&format!("Who had {address} in {}", names(clouds)), list(request, clouds, filter, 1).await, table)
}

async fn list(
    request: &PageRequest,
    clouds: &[Arc<Cloud>],
    filter: ChangeFilter,
    limit: usize,
) -> Result<HistoryPage, Error> {
    clouds.iter().try_for_each(|cloud| History::require_recorded(cloud))?;
    let after = change_cursor::parse(request.param("before"))?;
    let wanted = HistoryRequest { client: &request.caller.name, lane: request.caller.lane, filter, after, limit };
    request.state.fleet.history.list(clouds, wanted).await
}

fn section(title: &str, page: Result<HistoryPage, Error>, table: impl Fn(&HistoryPage) -> (Table, bool)) -> Section {
    let reach = match page.as_ref().map(complete_since) {
        Ok(Some(since)) => format!("Complete since {}", exact(since)),
        Ok(None) => "Incomplete until a crawl has ended".to_owned(),
        Err(_) => String::new(),
    };
    let (table, has_rows) =
        page.map_or_else(|error| (Table::new(&[], [], &explain(&error)), false), |page| table(&page));
    Section { title: title.to_owned(), reach, table, has_rows }
}

/// In all of the page's clouds.
fn complete_since(page: &HistoryPage) -> Option<DateTime<Utc>> {
    let each: Option<Vec<_>> = page.clouds.iter().map(|cloud| cloud.complete_since).collect();
    each?.into_iter().max()
}

fn names(clouds: &[Arc<Cloud>]) -> String {
    Vec::from_iter(clouds.iter().map(|cloud| cloud.name())).join(", ")
}

fn pager(request: &PageRequest, page: &HistoryPage) -> Pager {
    Pager::newest_first(&request.address, change_cursor::after(page))
}

fn link(cloud: &str, instance: &str) -> Cell {
    Cell::text(instance).code().link(&Address::of_instance(cloud, instance)).note(cloud)
}

fn exact(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn when(change: &Change) -> Cell {
    let width = (change.before - change.after).to_std().unwrap_or_default();
    Cell::text(exact(change.before)).note(format!("or up to {} earlier", words::seconds(width.as_secs_f64())))
}

fn kind(change: &Change) -> Cell {
    let tone = match change.kind {
        ChangeKind::Arrived => Tone::Good,
        ChangeKind::Changed => Tone::Info,
        ChangeKind::Departed => Tone::Plain,
    };
    Cell::badge(<&str>::from(change.kind), tone)
}

fn differences(fields: &ChangedFields) -> Vec<String> {
    let text = |name: &str, change: &TextChange| match (&change.old, &change.new) {
        (Some(old), Some(new)) => format!("{name}: {old} → {new}"),
        (Some(old), None) => format!("− {name}: {old}"),
        (None, new) => format!("+ {name}: {}", new.as_deref().unwrap_or_default()),
    };
    let texts = [
        ("state", &fields.state),
        ("type", &fields.instance_type),
        ("image", &fields.image_id),
        ("profile", &fields.instance_profile),
    ];
    let lists = [
        ("address", &fields.addresses),
        ("interface", &fields.network_interfaces),
        ("security group", &fields.security_groups),
        ("volume", &fields.volumes),
    ];
    let mut lines = Vec::from_iter(texts.iter().filter_map(|(name, change)| Some(text(name, change.as_ref()?))));
    for (name, change) in lists.iter().filter_map(|(name, change)| Some((name, change.as_ref()?))) {
        lines.extend(change.removed().map(|value| format!("− {name}: {value}")));
        lines.extend(change.added().map(|value| format!("+ {name}: {value}")));
    }
    lines.extend(fields.tags.iter().map(|(key, change)| text(&format!("tag {key}"), change)));
    lines
}
