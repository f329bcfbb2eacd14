//! Instance search. It may call a cloud, so it never updates by itself.

use std::sync::Arc;

use askama::Template;
use chrono::{DateTime, Utc};

use super::history::{self, Section};
use super::instance::{properties, read_ago, stale_notice, state_badge};
use super::search::interpret;
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render, render_error};
use crate::api::dashboard::view::{Address, Cell, Choice, Frame, Notice, Properties, Row, Table, Tone, words};
use crate::error::Error;
use crate::flow::cache::{Freshness, Provenance};
use crate::model::instance::{Details, Listing};

const TAGS_IN_A_ROW: usize = 4;

#[derive(Template)]
#[template(path = "instances.html")]
struct Instances<'a> {
    frame: Frame,
    clouds: Vec<Choice>,
    typed: &'a str,
    notice: Option<Notice>,
    found: Option<Found>,
    /// Who had the address that was typed, or with nothing typed, the latest changes.
    history: Option<Section>,
}

struct Found {
    count: String,
    age: String,
    table: Table,
    /// When there is exactly one.
    only: Option<(String, Properties)>,
}

pub async fn search(request: ReadPage) -> PageResult {
    let names: Vec<_> = request.clouds().filter(|cloud| cloud.aws().is_ok()).map(|cloud| cloud.name()).collect();
    let cloud = request.address.query.non_empty("cloud").or(names.first().copied()).unwrap_or_default();
    let typed = request.param("q");
    let mut page = Instances {
        frame: Frame::fixed(&request, "Instances"),
        clouds: Choice::among(names.iter().copied(), cloud),
        typed,
        notice: None,
        found: None,
        history: history_of(&request, cloud, typed.trim()).await,
    };
    if typed.trim().is_empty() {
        return render(&page);
    }
    let (listing, provenance) = match find(&request, cloud, typed).await {
        Ok(result) => result,
        Err(error) => {
            page.notice = Some(Notice::new(Tone::Bad, explain(&error)));
            return render_error(&page, &error);
        }
    };
    page.notice = stale_notice(provenance);
    page.found = Some(found(&request, cloud, &listing, provenance));
    render(&page)
}

async fn history_of(request: &PageRequest, cloud: &str, typed: &str) -> Option<Section> {
    let cloud = request.find_cloud(cloud).ok().filter(|cloud| cloud.settings().records_history())?;
    if typed.is_empty() {
        return Some(history::latest(request, cloud).await);
    }
    Some(history::holders(request, cloud, typed.parse().ok()?).await)
}

/// The first listing that is not empty. It is as old as the oldest of those that were tried.
async fn find(request: &PageRequest, cloud: &str, typed: &str) -> Result<(Arc<Listing>, Option<Provenance>), Error> {
    let cloud = request.hold_cloud(cloud).await?;
    let instances = &cloud.aws()?.instances;
    let reader = request.reader_with(Freshness::ANY);
    let mut combined = None;
    for filters in interpret(typed)? {
        // Someone who looks for a node wants it found, whoever manages it.
        let (listing, provenance) = instances.list(&filters.including_managed(true), reader).await?;
        combined = combined.into_iter().chain(provenance).reduce(Provenance::and);
        if !listing.instances().is_empty() {
            return Ok((listing, combined));
        }
    }
    Ok((Listing::new(Vec::new()), combined))
}

fn found(request: &PageRequest, cloud: &str, listing: &Listing, provenance: Option<Provenance>) -> Found {
    let count = listing.instances().len();
    let (shown, pager) = Table::page_of(&request.address, count);
    let details = Vec::from_iter(shown.map(|index| listing.nth_by_id(index).details()));
    let columns = &["Instance", "State", "Type", "Zone", "Address", "Launched", "Tags"];
    let rows = details.iter().map(|instance| row(cloud, instance, request.now()));
    let advice = "No instance matches. Tags are case-sensitive, and a new instance can take a few seconds to appear.";
    Found {
        count: words::counted(count, "instance", "instances"),
        age: provenance.map(read_ago).unwrap_or_default(),
        table: Table::new(columns, rows, advice).with_pager(pager),
        only: details.first().filter(|_| count == 1).map(|only| (only.id.clone(), properties(only))),
    }
}

fn row(cloud: &str, instance: &Details, now: DateTime<Utc>) -> Row {
    let tags = instance.tags.iter().filter(|(key, _)| *key != "Name");
    let tags = tags.map(|(key, value)| words::shortened(&format!("{key}={value}"), 60));
    let link = Address::of_instance(cloud, &instance.id);
    let cells = [
        Cell::text(&instance.id).code().link(&link).note(instance.tags.get("Name").map_or("", String::as_str)),
        state_badge(&instance.state),
        Cell::optional(instance.instance_type.as_ref()).note(instance.lifecycle.as_deref().unwrap_or_default()),
        Cell::optional(instance.zone.as_ref()),
        Cell::optional(instance.private_ip.as_ref()).note(instance.public_ip.as_deref().unwrap_or_default()),
        Cell::time(instance.launch_time, now),
        Cell::first_chips(tags, TAGS_IN_A_ROW),
    ];
    Row::new(&instance.id, cells)
}
