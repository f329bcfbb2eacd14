//! What an instance search found. All of its pages come from one snapshot.

use chrono::{DateTime, Utc};

use super::instance::{properties, read_ago, stale_notice, state_badge};
use crate::api::cursors::CursorScope;
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::PageRequest;
use crate::api::dashboard::view::{Address, Cell, Notice, PAGE, Pager, Properties, Row, Table, Tone, words};
use crate::api::snapshot::{Rows, Snapshot};
use crate::error::Error;
use crate::flow::cache::Freshness;
use crate::model::instance::{Details, InstanceId};
use crate::service::search::{Query, SearchResult};

const TAGS_IN_A_ROW: usize = 4;
const EXPIRED: &str = "The earlier results are no longer kept, so this is the first page of a new search.";

pub struct Found {
    pub notices: Vec<Notice>,
    pub count: String,
    pub age: String,
    pub table: Table,
    /// When there is exactly one.
    pub only: Option<(String, Properties)>,
}

pub async fn find(request: &PageRequest, clouds: &[String], typed: &str) -> Result<Found, Error> {
    let cursors = &request.state.searches;
    let clock = &request.state.fleet.shared.clock;
    let scope = CursorScope::new(request.caller.lane, &format!("{clouds:?} {typed}"));
    let cursor = request.address.query.non_empty("cursor");
    let resumed = cursor.and_then(|cursor| Snapshot::resume(cursors, &scope, cursor, clock).ok());
    let has_expired = cursor.is_some() && resumed.is_none();
    let snapshot = match resumed {
        Some((snapshot, _)) => snapshot,
        None => request.search(clouds, Query::parse(typed)?, request.reader_with(Freshness::ANY)).await?,
    };

    let mut address = request.address.clone();
    if has_expired {
        address = address.with(PAGE, "");
    }
    let count = snapshot.rows.count();
    let (shown, _) = Pager::numbered(&address, count);
    if shown.len() < count {
        address = address.with("cursor", cursors.pin(&scope, snapshot.rows.fingerprint(), &snapshot, 0, clock));
    }
    let mut found = page_of(&snapshot, &address, request.now());
    found.notices.extend(has_expired.then(|| Notice::new(Tone::Info, EXPIRED)));
    let unsearched = request.visible_clouds().into_iter().filter(|cloud| cloud.connection.aws.is_none());
    let unsearched = Vec::from_iter(unsearched.map(|cloud| cloud.name().to_owned())).join(", ");
    if count == 0 && !unsearched.is_empty() {
        let text = format!("Only AWS clouds can be searched. For a node of {unsearched}, open its group.");
        found.notices.push(Notice::new(Tone::Info, text));
    }
    Ok(found)
}

fn page_of(snapshot: &Snapshot<SearchResult>, address: &Address, now: DateTime<Utc>) -> Found {
    let result = &*snapshot.rows;
    let count = result.count();
    let (shown, pager) = Pager::numbered(address, count);
    let shown = Vec::from_iter(shown.filter_map(|index| result.get(index)).map(|(cloud, it)| (cloud, it.details())));
    let columns = &["Instance", "Cloud", "State", "Type", "Zone", "Address", "Launched", "Tags"];
    let rows = shown.iter().map(|(cloud, instance)| row(cloud, instance, now));
    let partly = if result.unanswered.is_empty() { "" } else { " in the clouds that answered" };
    Found {
        notices: notices(result),
        count: format!("{}{partly}", words::counted(count, "instance", "instances")),
        age: snapshot.provenance.map(read_ago).unwrap_or_default(),
        table: Table::new(columns, rows, &why_empty(result)).with_pager(pager),
        only: shown.first().filter(|_| count == 1).map(|(_, only)| (only.id.clone(), properties(only))),
    }
}

fn notices(result: &SearchResult) -> Vec<Notice> {
    let unanswered = result.unanswered.iter().map(|(cloud, error)| {
        Notice::new(Tone::Bad, format!("{cloud} could not be searched, and may have matches. {}", explain(error)))
    });
    let stale = result.answered.iter().filter(|matches| matches.is_stale()).map(|it| stale_notice(&it.cloud));
    let mut notices = Vec::from_iter(unanswered.chain(stale));
    let unfound = result.unfound_ids();
    if !unfound.is_empty() {
        let ids = Vec::from_iter(unfound.iter().map(InstanceId::as_str)).join(", ");
        notices.push(Notice::new(Tone::Warn, format!("Not found in {}: {ids}.", answered_clouds(result))));
    }
    notices
}

fn why_empty(result: &SearchResult) -> String {
    let verdict = if result.unanswered.is_empty() { "No instance matches. " } else { "" };
    let advice = "Tags are case-sensitive, and a new instance can take a few seconds to appear.";
    format!("{verdict}There is none in {} with {}. {advice}", answered_clouds(result), result.query.meaning)
}

fn answered_clouds(result: &SearchResult) -> String {
    Vec::from_iter(result.answered.iter().map(|matches| matches.cloud.as_str())).join(", ")
}

fn row(cloud: &str, instance: &Details, now: DateTime<Utc>) -> Row {
    let tags = instance.tags.iter().filter(|(key, _)| *key != "Name");
    let tags = tags.map(|(key, value)| words::shortened(&format!("{key}={value}"), 60));
    let link = Address::of_instance(cloud, &instance.id);
    let cells = [
        Cell::text(&instance.id).code().link(&link).note(instance.tags.get("Name").map_or("", String::as_str)),
        Cell::text(cloud),
        state_badge(&instance.state),
        Cell::optional(instance.instance_type.as_ref()).note(instance.lifecycle.as_deref().unwrap_or_default()),
        Cell::optional(instance.zone.as_ref()),
        Cell::optional(instance.private_ip.as_ref()).note(instance.public_ip.as_deref().unwrap_or_default()),
        Cell::time(instance.launch_time, now),
        Cell::first_chips(tags, TAGS_IN_A_ROW),
    ];
    Row::new(&instance.id, cells)
}
