//! One node group as last seen: its nodes, its past sizes and its errors.

use std::time::Duration;

use askama::Template;
use chrono::{DateTime, Utc};

use super::filter::{Filter, matches_search, when_empty};
use super::freezes::Freezes;
use super::node_groups::{bounds, condition, observed, title_of};
use super::{autoscalers, operations};
use crate::api::dashboard::request::{AdminPage, PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, redirect_to, render};
use crate::api::dashboard::view::{
    Address, Cell, Chart, FormData, Frame, Notice, Plot, Properties, Row, Table, Tile, Tone, words,
};
use crate::config::Role;
use crate::error::{Code, Error};
use crate::model::node_group::{Node, NodeState};
use crate::model::operation::OperationFilter;
use crate::service::Cloud;
use crate::service::node_groups::{GroupDetail, GroupView, SizeSample};
use crate::text::quoted;

const RECENT_OPERATIONS: u32 = 8;
const NODE_STATES: [&str; 5] = ["creating", "running", "deleting", "stopped", "failed"];

#[derive(Template)]
#[template(path = "node_group.html")]
struct NodeGroup<'a> {
    frame: Frame,
    cloud: &'a str,
    id: &'a str,
    notices: Vec<Notice>,
    freezes: Freezes,
    tiles: [Tile; 5],
    sizes: Chart,
    properties: Properties,
    autoscalers: Option<Table>,
    may_resize: bool,
    may_refresh: bool,
    filter: Filter,
    nodes: Table,
    operations: Table,
}

pub async fn show(request: ReadPage) -> PageResult {
    let cloud = request.find_cloud(request.param("cloud"))?;
    let id = request.param("id");
    let Some(GroupDetail { group, nodes, history }) = request.groups_of(cloud).detail(id) else {
        // Fails if the group may yet turn out to be the caller's.
        request.groups_of(cloud).may_have(id)?;
        let detail = format!("the gateway serves no node group {} here", quoted(id));
        return Err(Error::new(Code::NotFound, detail).into());
    };
    let may_resize = request.has_role(Role::Write) && cloud.settings().allow_writes;
    let mut filter =
        Filter::new(&request).text(&request, "q", "Id or zone").list(&request, "state", "State", &NODE_STATES);
    filter.hidden = vec![("cloud", cloud.name().to_owned()), ("id", id.to_owned())];
    let own_operations = OperationFilter {
        cloud: Some(cloud.name().to_owned()),
        node_group: Some(id.to_owned()),
        ..OperationFilter::default()
    };
    render(&NodeGroup {
        frame: Frame::with_charts(&request, &format!("Node group {}", title_of(&group))),
        cloud: cloud.name(),
        id,
        notices: notices(&request, &group).await,
        freezes: Freezes::of_group(&request, cloud.name(), id),
        tiles: tiles(&group),
        sizes: sizes(&history, request.now(), request.period().length()),
        properties: properties(cloud, &group, request.now()),
        autoscalers: autoscalers::of_group(&request, cloud.name(), id),
        may_resize,
        may_refresh: request.has_role(Role::Admin),
        filter,
        nodes: node_table(&request, &group, nodes, may_resize),
        operations: operations::recent(&request, own_operations, RECENT_OPERATIONS).await,
    })
}

fn properties(cloud: &Cloud, group: &GroupView, now: DateTime<Utc>) -> Properties {
    let is_read_only = !cloud.settings().allow_writes;
    let scaling_mode = group.scaling_mode.map(|mode| words::name_of(&mode)).unwrap_or_default();
    Properties(vec![
        ("State", condition(group).note(group.status.as_deref().unwrap_or_default())),
        ("Cloud", Cell::text(cloud.name()).note_if(is_read_only, "read-only: allow_writes is off")),
        ("Instance type", Cell::optional(group.instance_type.as_ref()).note(scaling_mode)),
        ("Read", observed(cloud, group, now)),
        ("Known from", Cell::chips(group.sources.iter().map(words::name_of))),
        ("Id", Cell::text(&group.id).code()),
    ])
}

fn node_table(request: &PageRequest, group: &GroupView, mut nodes: Vec<Node>, may_remove: bool) -> Table {
    if let Ok(state) = serde_json::from_value::<NodeState>(request.param("state").into()) {
        nodes.retain(|node| node.state == state);
    }
    nodes.retain(|node| matches_search(request, node.id.iter().chain(&node.zone).map(String::as_str)));
    let no_nodes = match group.node_counts {
        Some(_) => "The group has no nodes.",
        None => "The group has not been read, so its nodes are unknown.",
    };
    let no_nodes = when_empty(request, &["q", "state"], no_nodes);
    let columns = &["Node", "Zone", "Weight", "State"];
    Table::paged(columns, &request.address, &nodes, |node| node_row(node, may_remove), no_nodes)
}

async fn notices(request: &PageRequest, group: &GroupView) -> Vec<Notice> {
    let mut notices = Vec::new();
    if let Some(id) = request.address.query.non_empty("done")
        && let Ok(operation) = request.state.fleet.operations.get(id, Some(&request.visibility())).await
        && operation.node_group.as_ref() == Some(&group.id)
    {
        notices.push(operations::outcome(&operation));
    }
    if let Some(error) = &group.error {
        let text = format!("The latest read of this group failed. {}", words::sentence(&error.detail));
        notices.push(Notice::new(Tone::Bad, text));
    }
    if let Some(error) = &group.launch_error {
        notices.push(Notice::new(Tone::Warn, format!("Launches fail: {}", error.message)));
    }
    notices
}

fn tiles(group: &GroupView) -> [Tile; 5] {
    let counts = group.node_counts;
    let tile = |label, count: Option<u32>, note: &str, tone| {
        Tile::new(label, words::or_none(count.map(words::count)), note).toned_if(count > Some(0), tone)
    };
    let stopped = match counts.map_or(0, |counts| counts.stopped) {
        0 => "nodes".to_owned(),
        stopped => format!("and {} stopped", words::count(stopped)),
    };
    [
        tile("Target", group.target_size, &format!("bounds {}", bounds(group)), Tone::Accent),
        tile("Running", counts.map(|counts| counts.running), &stopped, Tone::Plain),
        tile("Creating", counts.map(|counts| counts.creating), "on their way", Tone::Info),
        tile("Deleting", counts.map(|counts| counts.deleting), "leaving", Tone::Warn),
        tile("Failed", counts.map(|counts| counts.failed), "could not launch or run", Tone::Bad),
    ]
}

/// A size holds from its sample until the next one, so each sample is plotted twice: at its start
/// and at its end.
fn sizes(history: &[SizeSample], now: DateTime<Utc>, period: Duration) -> Chart {
    let ago = |sample: &SizeSample| (now - sample.at).to_std().unwrap_or_default().min(period).as_secs_f64();
    let ends = history.iter().skip(1).map(ago).chain([0.0]);
    let held: Vec<_> = history.iter().zip(ends).filter(|(_, end)| *end < period.as_secs_f64()).collect();
    let twice =
        |size: fn(&SizeSample) -> u32| held.iter().flat_map(|(sample, _)| [f64::from(size(sample)); 2]).collect();
    Plot::of_counts("nodes", held.iter().flat_map(|(sample, end)| [ago(sample), *end]).collect())
        .series("Target", Tone::Accent, twice(|sample| sample.target_size))
        .series("Running", Tone::Good, twice(|sample| sample.running))
        .overlaid()
}

fn node_row(node: &Node, may_remove: bool) -> Row {
    let tone = match node.state {
        NodeState::Creating => Tone::Info,
        NodeState::Running => Tone::Good,
        NodeState::Deleting => Tone::Warn,
        NodeState::Stopped => Tone::Plain,
        NodeState::Failed => Tone::Bad,
    };
    let id = match &node.id {
        Some(id) if may_remove => Cell::text(id).code().checkbox("removal", "node", id),
        Some(id) => Cell::text(id).code(),
        None => Cell::text("No instance yet"),
    };
    let state =
        Cell::badge(words::name_of(&node.state), tone).note(node.error.as_ref().map_or("", |fault| &fault.message));
    let weight = if node.weight_unknown { Cell::text("Unknown") } else { Cell::count(node.weight) };
    Row::new(node.id.clone().unwrap_or_default(), [id, Cell::optional(node.zone.as_ref()).code(), weight, state])
}

pub async fn refresh(request: AdminPage, form: FormData) -> PageResult {
    let cloud = request.hold_cloud(form.get("cloud")).await?;
    request.groups_of(&cloud).refresh_group(form.get("id"), request.priority()).await?;
    redirect_to(&Address::of_group(cloud.name(), form.get("id")))
}
