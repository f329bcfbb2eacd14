//! Every node group as last seen, and the cells that describe one wherever it is listed.

use askama::Template;
use chrono::{DateTime, Utc};

use super::filter::{Filter, matches_search, when_empty};
use super::freezes::{FreezeForm, Freezes};
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Frame, PAGE, Page, Row, Table, Tone, words};
use crate::error::Error;
use crate::service::Cloud;
use crate::service::node_groups::GroupView;
use crate::status::{Dataset, is_off_target};

#[derive(Template)]
#[template(path = "node_groups.html")]
struct NodeGroups {
    frame: Frame,
    freezes: Freezes,
    freeze_form: Option<FreezeForm>,
    filter: Filter,
    table: Table,
}

pub async fn list(request: ReadPage) -> PageResult {
    let is_frozen = |cloud: &Cloud, id: &str| request.state.fleet.freezes.require_unfrozen(cloud.name(), id).is_err();
    let mut groups = Vec::new();
    for cloud in request.chosen_clouds()? {
        groups.extend(request.groups_of(cloud).overview().into_iter().map(|group| (&**cloud, group)));
    }
    groups.retain(|(_, group)| {
        let names = [Some(&group.id), group.name.as_ref(), group.instance_type.as_ref()];
        matches_search(&request, names.into_iter().flatten().map(String::as_str))
    });
    groups.retain(|(cloud, group)| match request.param("state") {
        "off target" => is_off_target(group),
        "with errors" => group.error.is_some() || group.launch_error.is_some(),
        "frozen" => is_frozen(cloud, &group.id),
        _ => true,
    });
    let row = |(cloud, group): &(&Cloud, GroupView)| {
        let cells = [
            name(cloud, group),
            Cell::optional(group.instance_type.as_ref()),
            size(group),
            Cell::text(bounds(group)),
            observed(cloud, group, request.now()),
            condition(group).note(state_note(group, is_frozen(cloud, &group.id))),
        ];
        Row::new(format!("{}/{}", cloud.name(), group.id), cells)
    };
    let columns = &["Node group", "Type", "Running of target", "Bounds", "Read", "State"];
    let advice = if request.caller.groups.is_limited() {
        "No node group is known to match this client's tags or node_groups."
    } else {
        "No node group is known yet. Name some under node_groups in the settings, find them with \
         discover_tags, or register one on the API page."
    };
    let page = Page::by_key(&request.address, PAGE, groups, |(cloud, group)| format!("{} {}", cloud.name(), group.id));
    let filter = Filter::new(&request).text(&request, "q", "Name or instance type").clouds(&request);
    render(&NodeGroups {
        frame: Frame::live(&request, "Node groups"),
        freezes: Freezes::all(&request),
        freeze_form: FreezeForm::for_clouds(&request),
        filter: filter.list(&request, "state", "State", &["off target", "with errors", "frozen"]),
        table: Table::paged(columns, page, row, when_empty(&request, &["q", "cloud", "state"], advice)),
    })
}

fn state_note(group: &GroupView, is_frozen: bool) -> String {
    let read_error = group.error.as_ref().map(|error| error.detail.as_str());
    let launch_error = group.launch_error.as_ref().map(|error| error.message.as_str());
    let notes = [is_frozen.then_some("Frozen"), group.status.as_deref(), read_error.or(launch_error)];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    words::shortened(&notes.join(" · "), 160)
}

/// `typed` itself, and the ids of the groups that pages show under that name, in any case.
pub fn ids_meant_by(request: &PageRequest, typed: Option<&str>) -> Result<Vec<String>, Error> {
    let Some(typed) = typed else { return Ok(Vec::new()) };
    let name = typed.to_lowercase();
    let groups = request.chosen_clouds()?.into_iter().flat_map(|cloud| request.groups_of(cloud).overview());
    let named = groups.filter(|group| title_of(group).to_lowercase() == name).map(|group| group.id);
    Ok(named.chain([typed.to_owned()]).collect())
}

pub fn title_of(group: &GroupView) -> &str {
    group.name.as_ref().unwrap_or(&group.id)
}

pub fn name(cloud: &Cloud, group: &GroupView) -> Cell {
    Cell::text(title_of(group)).link(&Address::of_group(cloud.name(), &group.id)).note(cloud.name())
}

pub fn size(group: &GroupView) -> Cell {
    let Some((counts, target)) = group.node_counts.zip(group.target_size) else { return Cell::text(words::NONE) };
    let text = format!("{} of {}", words::count(counts.running), words::count(target));
    // On target the bar is full, even if weighted nodes meet the target with fewer of them.
    if is_off_target(group) {
        Cell::text(text).meter(counts.running.into(), target.into(), Tone::Warn)
    } else {
        Cell::text(text).meter(target.into(), target.into(), Tone::Good)
    }
}

pub fn condition(group: &GroupView) -> Cell {
    match group.node_counts {
        _ if group.error.is_some() => Cell::badge("unreadable", Tone::Bad),
        None => Cell::badge("not read yet", Tone::Plain),
        Some(counts) if counts.failed > 0 => Cell::badge(format!("{} failed", words::count(counts.failed)), Tone::Bad),
        Some(_) if is_off_target(group) => Cell::badge("growing", Tone::Info),
        Some(counts) if counts.deleting > 0 => Cell::badge("shrinking", Tone::Info),
        Some(_) => Cell::badge("on target", Tone::Good),
    }
}

pub fn bounds(group: &GroupView) -> String {
    match (group.min_size, group.max_size) {
        (Some(min), Some(max)) => format!("{} to {}", words::count(min), words::count(max)),
        (Some(min), None) => format!("{}, no maximum", words::count(min)),
        (None, _) => words::NONE.to_owned(),
    }
}

pub fn observed(cloud: &Cloud, group: &GroupView, now: DateTime<Utc>) -> Cell {
    let age = group.observed_at.and_then(|at| (now - at).to_std().ok());
    Cell::time(group.observed_at, now)
        .toned_if(age.is_some_and(|age| Dataset::NodeGroups.is_overdue(cloud, age)), Tone::Warn)
}
