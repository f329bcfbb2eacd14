//! Who changed what.

use strum::VariantArray;

use super::filter::{Filter, TablePage, when_empty};
use super::node_groups::{ids_meant_by, title_of};
use super::operations::{changed_nothing, tone_of};
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::PageResult;
use crate::api::dashboard::view::{Address, Cell, Frame, Pager, ROWS_PER_PAGE, Row, Table, Tone};
use crate::error::Error;
use crate::model::audit::{AuditCursor, AuditEntry, AuditFilter, Topic};
use crate::service::audit;

const FILTERS: [&str; 6] = ["about", "client", "since", "until", "cloud", "topic"];
const NONE_YET: &str = "No change is on record. Writes, invalidations and reloads appear here.";

pub async fn list(request: ReadPage) -> PageResult {
    let topics = Vec::from_iter(Topic::VARIANTS.iter().map(|topic| topic.as_str()));
    let filter = Filter::new(&request)
        .text(&request, "about", "Instance, group, class or reservation")
        .short_text(&request, "client", "Client")
        .times(&request)
        .clouds(&request)
        .list(&request, "topic", "Topic", &topics);
    TablePage::render(Frame::live(&request, "Audit trail"), filter, table(&request).await)
}

async fn table(request: &PageRequest) -> Result<Table, Error> {
    let range = request.time_range()?;
    let about = request.given("about");
    let instance = about.and_then(|typed| request.instance_id(typed).ok());
    let filter = AuditFilter {
        cloud: request.chosen_cloud()?.map(str::to_owned),
        client: request.given("client").map(str::to_owned),
        topic: request.parsed("topic")?,
        subjects: ids_meant_by(request, about.filter(|_| instance.is_none()))?,
        instance,
        since: range.since,
        until: range.until,
    };
    let cursor = request.parsed("before")?.unwrap_or(AuditCursor::NEWEST);
    let shared = &request.state.fleet.shared;
    let page = audit::list(shared, &request.caller.name, &request.visibility(), &filter, cursor, ROWS_PER_PAGE).await?;
    let rows = page.entries.iter().map(|(key, entry)| {
        let cells = [
            Cell::time_of_day(entry.at, request.now()),
            Cell::optional(entry.client.as_ref()),
            summary(entry),
            subject(request, entry),
            state(entry),
        ];
        Row::new(key, cells)
    });
    let table =
        Table::new(&["When", "Client", "Change", "Where", "State"], rows, when_empty(request, &FILTERS, NONE_YET));
    Ok(table.with_pager(Pager::newest_first(&request.address, page.next)))
}

fn summary(entry: &AuditEntry) -> Cell {
    let cell = Cell::text(&entry.summary);
    match &entry.operation {
        Some(id) => cell.link(&Address::of("/operation").with("id", id)),
        None if entry.topic == Topic::Proxy.as_str() => cell.note(entry.instances.join(" ")),
        None => cell,
    }
}

fn subject(request: &PageRequest, entry: &AuditEntry) -> Cell {
    let Some((cloud, subject)) = entry.cloud.as_ref().zip(entry.subject.as_ref()) else {
        return Cell::text(entry.cloud.as_deref().unwrap_or("all clouds"));
    };
    let group = request.find_cloud(cloud).ok().and_then(|cloud| request.groups_of(cloud).last_seen(subject));
    let is_about_groups = matches!(entry.topic.parse(), Ok(Topic::NodeGroups | Topic::Caches));
    match group.filter(|_| is_about_groups) {
        Some(group) => Cell::text(title_of(&group)).link(&Address::of_group(cloud, subject)).note(cloud),
        None => Cell::text(subject).note(cloud),
    }
}

fn state(entry: &AuditEntry) -> Cell {
    if entry.changed_nothing {
        return changed_nothing(&entry.state);
    }
    let tone = serde_json::from_value(entry.state.as_str().into()).map_or(Tone::Plain, tone_of);
    Cell::badge(&entry.state, tone).note(entry.error_code.as_deref().unwrap_or_default())
}
