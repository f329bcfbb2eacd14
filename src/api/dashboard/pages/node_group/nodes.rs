//! A group's nodes, and the ticks that choose some for removal.
//!
//! The filter and the pager send the form that the ticks are in, so ticks outlast both without JavaScript.

use std::collections::BTreeSet;

use askama::Template;

use crate::api::dashboard::pages::filter::{Filter, matches_search, when_empty};
use crate::api::dashboard::request::PageRequest;
use crate::api::dashboard::response::{PageResult, redirect_to};
use crate::api::dashboard::submission::WriteForm;
use crate::api::dashboard::view::{Address, Cell, Checkbox, Form, FormData, PAGE, Page, Row, Table, Tone, words};
use crate::model::node_group::{Node, NodeState, ScalingMode};
use crate::service::Cloud;
use crate::service::node_groups::GroupView;

const FORM: &str = "removal";
const STATES: [&str; 5] = ["creating", "running", "deleting", "stopped", "failed"];

#[derive(Template)]
#[template(path = "parts/nodes.html")]
pub struct Nodes {
    filter: Filter,
    table: Table,
    removal: Option<Removal>,
}

struct Removal {
    /// Its own action only keeps the ticks.
    form: Form,
    preview: Address,
    fields: FormData,
    /// Of ticked nodes that have no checkbox in the table.
    other_ticks: Vec<Checkbox>,
    can_replace: bool,
}

impl Nodes {
    pub fn new(request: &PageRequest, cloud: &Cloud, group: &GroupView, mut nodes: Vec<Node>, may_write: bool) -> Self {
        let stops_nodes = group.scaling_mode == Some(ScalingMode::WakeUpStopped);
        let is_removable = |node: &Node| node.id.is_some() && !node.is_removed(stops_nodes);
        let can_remove =
            may_write && cloud.node_groups.supports_removal(&group.id, true) && nodes.iter().any(is_removable);
        let form = can_remove.then(|| request.form(FORM, "/node-group/tick"));
        let mut ticked: BTreeSet<_> = form.iter().flat_map(|form| form.typed.all("node")).collect();

        if let Ok(state) = serde_json::from_value::<NodeState>(request.param("state").into()) {
            nodes.retain(|node| node.state == state);
        }
        nodes.retain(|node| matches_search(request, node.id.iter().chain(&node.zone).map(String::as_str)));
        let no_nodes = match group.node_counts {
            Some(_) => "The group has no nodes.",
            None => "The group has not been read, so its nodes are unknown.",
        };
        let row = |node: &Node| {
            let id = node.id.as_deref().filter(|_| can_remove && is_removable(node));
            row(node, id.map(|id| checkbox(id, ticked.remove(id))))
        };
        let columns = &["Node", "Type", "Zone", "Weight", "State"];
        // Nodes without an instance come last, and can stand for each other.
        let mut unnamed = (0..).map(|number| format!("~{number:06}"));
        let key = |node: &Node| node.id.clone().or_else(|| unnamed.next()).unwrap_or_default();
        let page = Page::by_key(&request.address, PAGE, nodes, key);
        let mut table = Table::paged(columns, page, row, when_empty(request, &["q", "state"], no_nodes));
        let other_ticks = ticked.into_iter().map(|id| checkbox(id, true)).collect();

        let mut filter = Filter::new(request).text(request, "q", "Id or zone").list(request, "state", "State", &STATES);
        filter.hidden = vec![("cloud", cloud.name().to_owned()), ("id", group.id.clone())];
        filter.form = can_remove.then_some(FORM);
        table.pager_form = filter.form;
        let removal = form.map(|form| Removal {
            form,
            preview: request.action(FORM, "/node-group/preview"),
            fields: FormData::default().with("cloud", cloud.name()).with("id", &group.id).with("change", "remove"),
            other_ticks,
            can_replace: cloud.node_groups.supports_removal(&group.id, false),
        });
        Self { filter, table, removal }
    }
}

fn checkbox(node: &str, is_ticked: bool) -> Checkbox {
    Checkbox { form: FORM, field: "node", value: node.to_owned(), is_ticked }
}

fn row(node: &Node, checkbox: Option<Checkbox>) -> Row {
    let tone = match node.state {
        NodeState::Creating => Tone::Info,
        NodeState::Running => Tone::Good,
        NodeState::Deleting => Tone::Warn,
        NodeState::Stopped => Tone::Plain,
        NodeState::Failed => Tone::Bad,
    };
    let id = match (&node.id, checkbox) {
        (Some(id), Some(checkbox)) => Cell::text(id).code().checkbox(checkbox),
        (Some(id), None) => Cell::text(id).code(),
        (None, _) => Cell::text("No instance yet"),
    };
    let state =
        Cell::badge(words::name_of(&node.state), tone).note(node.error.as_ref().map_or("", |fault| &fault.message));
    let weight = if node.weight_unknown { Cell::text("Unknown") } else { Cell::count(node.weight) };
    let [instance_type, zone] = [&node.instance_type, &node.zone].map(|value| Cell::optional(value.as_ref()).code());
    Row::new(node.id.clone().unwrap_or_default(), [id, instance_type, zone, weight, state])
}

/// Turns the page or applies the filter.
pub async fn keep_ticks(form: WriteForm) -> PageResult {
    let fields = &form.fields;
    let page = match fields.non_empty(PAGE) {
        Some(wanted) => form.origin().with_view(PAGE, wanted),
        None => form.origin().with_view(PAGE, "").with("q", fields.get("q")).with("state", fields.get("state")),
    };
    if fields.non_empty("node").or(fields.non_empty("replace")).is_none() {
        return redirect_to(&page);
    }
    form.finish_on(&page, Ok(form.as_typed()))
}
