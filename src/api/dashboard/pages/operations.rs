//! The writes to node groups, and the freezes and limits that bind them.

use std::collections::BTreeSet;

use askama::Template;

use super::filter::{Filter, TablePage, when_empty};
use super::node_groups::{ids_meant_by, title_of};
use crate::api::dashboard::advice::stored_detail;
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{
    Address, Cell, Frame, Notice, Pager, Properties, ROWS_PER_PAGE, Row, Table, Tone, words,
};
use crate::api::time::TimeRange;
use crate::error::Error;
use crate::model::operation::{NodeOutcome, NodeResult, Operation, OperationFilter, OperationState};
use crate::service::node_groups::GroupView;
use crate::service::operations::OperationSelection;

const STATES: [&str; 6] = ["pending", "applied", "partial", "rejected", "unknown", "failed"];
const FILTERS: [&str; 7] = ["group", "instance", "client", "since", "until", "cloud", "state"];
const NONE_YET: &str = "No write is on record. Resizes, removals and freezes appear here.";

pub async fn list(request: ReadPage) -> PageResult {
    let filter = Filter::new(&request)
        .text(&request, "group", "Node group's name or id")
        .text(&request, "instance", "Instance")
        .short_text(&request, "client", "Client")
        .times(&request)
        .clouds(&request)
        .list(&request, "state", "State", &STATES);
    TablePage::render(Frame::live(&request, "Operations"), filter, table(&request).await)
}

async fn page(request: &PageRequest) -> Result<(Vec<Operation>, Pager), Error> {
    let state = request.given("state").map(|state| serde_json::from_value(state.into())).transpose();
    let filter = OperationFilter {
        cloud: request.chosen_cloud()?.map(str::to_owned),
        node_group: None,
        client: request.given("client").map(str::to_owned),
        state: state.map_err(|_| Error::invalid(format!("the state is one of {}", STATES.join(", "))))?,
    };
    let TimeRange { since, until } = request.time_range()?;
    let groups = ids_meant_by(request, request.given("group"))?;
    let instance = request.given("instance").map(|typed| request.instance_id(typed)).transpose()?;
    let selection =
        OperationSelection { filter: &filter, groups: &groups, since, until, instance: instance.as_deref() };
    let (visibility, before) = (request.visibility(), request.given("before"));
    // One more than a page shows whether another page follows.
    let listed = request.state.fleet.operations.list(
        &request.caller.name,
        &visibility,
        selection,
        before,
        ROWS_PER_PAGE as u32 + 1,
    );
    let mut operations = listed.await?;
    let last = (operations.len() > ROWS_PER_PAGE).then(|| operations[ROWS_PER_PAGE - 1].id.clone());
    operations.truncate(ROWS_PER_PAGE);
    Ok((operations, Pager::newest_first(&request.address, last)))
}

async fn table(request: &PageRequest) -> Result<Table, Error> {
    let (operations, pager) = page(request).await?;
    let titles = Titles::of(request, &operations);
    let rows = operations.iter().map(|operation| {
        let mut state = state_of(operation);
        if let Some(error) = &operation.error {
            state = state.note(words::shortened(&stored_detail(error), 160));
        }
        let cells = [
            summary(operation),
            place(&titles, operation),
            Cell::optional(sizes(operation)),
            Cell::text(&operation.client),
            Cell::time(Some(operation.created_at), request.now()),
            state,
        ];
        Row::new(&operation.id, cells)
    });
    let columns = &["Operation", "Where", "Target size", "Client", "When", "State"];
    Ok(Table::new(columns, rows, when_empty(request, &FILTERS, NONE_YET)).with_pager(pager))
}

/// A short table for another page, which a failing database must not take down with it.
pub async fn recent(request: &PageRequest, filter: OperationFilter, limit: u32) -> Table {
    let listed =
        request.state.fleet.operations.list(&request.caller.name, &request.visibility(), &filter, None, limit).await;
    let columns = &["Operation", "When", "State"];
    let operations = match listed {
        Ok(operations) => operations,
        Err(error) => return Table::new(columns, [], &words::sentence(&error.detail)),
    };
    let titles = Titles::of(request, &operations);
    let rows = operations.iter().map(|operation| {
        let group = titles.get(operation).or(operation.node_group.as_deref());
        let place: Vec<_> = operation.cloud.as_deref().into_iter().chain(group).collect();
        // A group's own page does not repeat which group it is.
        let note = if place.is_empty() || filter.node_group.is_some() {
            operation.client.clone()
        } else {
            format!("{} · {}", place.join(" "), operation.client)
        };
        let when = Cell::time(Some(operation.created_at), request.now());
        Row::new(&operation.id, [summary(operation).note(note), when, state_of(operation)])
    });
    Table::new(columns, rows, NONE_YET)
}

#[derive(Template)]
#[template(path = "operation.html")]
struct OperationPage {
    frame: Frame,
    outcome: Notice,
    properties: Properties,
    nodes: Option<Table>,
}

pub async fn show(request: ReadPage) -> PageResult {
    let operation = request.state.fleet.operations.get(request.param("id"), Some(&request.visibility())).await?;
    let error_codes = operation.error.iter().flat_map(|error| [&error.code].into_iter().chain(&error.cloud_code));
    let properties = Properties(vec![
        ("State", state_of(&operation)),
        ("Where", place(&Titles::of(&request, std::slice::from_ref(&operation)), &operation)),
        ("Target size", Cell::optional(sizes(&operation))),
        ("Client", Cell::text(&operation.client)),
        ("Asked", Cell::time(Some(operation.created_at), request.now())),
        ("Last changed", Cell::time(Some(operation.updated_at), request.now())),
        ("Id", Cell::text(&operation.id).code()),
        ("The cloud's request ids", Cell::chips(operation.cloud_request_ids.iter().cloned())),
        ("Error codes", Cell::chips(error_codes.cloned())),
    ]);
    let frame = Frame::live(&request, &format!("Operation: {}", words::shortened(&operation.summary, 60)));
    render(&OperationPage { frame, outcome: outcome(&operation), properties, nodes: node_outcomes(&operation) })
}

pub fn outcome(operation: &Operation) -> Notice {
    if operation.changes_nothing() {
        let cause =
            if operation.nodes.is_empty() { "The group was already as asked" } else { "Each was already leaving" };
        return Notice::new(Tone::Plain, format!("Changed nothing: {}. {cause}.", operation.summary));
    }
    let verdict = match operation.state {
        OperationState::Planned => "Planned",
        OperationState::Pending => "Under way",
        OperationState::Applied => "Applied",
        OperationState::Partial => "Partly applied",
        OperationState::Rejected => "Refused, with nothing changed",
        OperationState::Unknown => "No outcome yet, so it may have taken effect",
        OperationState::Failed => "Accepted by the cloud, which later gave up",
    };
    let detail = match (&operation.error, operation.previous_target_size.zip(operation.target_size)) {
        (Some(error), _) => words::sentence(&stored_detail(error)),
        (None, Some((before, after))) if before != after && operation.state == OperationState::Applied => {
            format!("The target size went from {before} to {after}.")
        }
        (None, _) => String::new(),
    };
    Notice::new(tone_of(operation.state), format!("{verdict}: {}. {detail}", operation.summary))
}

pub fn node_outcomes(operation: &Operation) -> Option<Table> {
    let row = |node: &NodeResult| {
        let tone = match node.outcome {
            NodeOutcome::Planned => Tone::Info,
            NodeOutcome::Removed | NodeOutcome::Stopped => Tone::Good,
            NodeOutcome::AlreadyLeaving | NodeOutcome::NotRemoved => Tone::Plain,
            NodeOutcome::Unknown => Tone::Warn,
            NodeOutcome::Failed => Tone::Bad,
        };
        Row::new(&node.id, [Cell::text(&node.id).code(), Cell::badge(words::name_of(&node.outcome), tone)])
    };
    (!operation.nodes.is_empty()).then(|| Table::new(&["Node", "Outcome"], operation.nodes.iter().map(row), ""))
}

fn summary(operation: &Operation) -> Cell {
    Cell::text(words::shortened(&operation.summary, 60)).link(&Address::of("/operation").with("id", &operation.id))
}

/// The display names of the groups that some operations concern and that the gateway still serves.
struct Titles(Vec<(String, GroupView)>);

impl Titles {
    fn of(request: &PageRequest, operations: &[Operation]) -> Self {
        let mut named = Vec::new();
        for cloud in request.clouds() {
            let here = operations.iter().filter(|operation| operation.cloud.as_deref() == Some(cloud.name()));
            let ids: BTreeSet<_> = here.filter_map(|operation| operation.node_group.as_ref()).collect();
            let groups = ids.into_iter().filter_map(|id| request.groups_of(cloud).last_seen(id));
            named.extend(groups.map(|group| (cloud.name().to_owned(), group)));
        }
        Self(named)
    }

    fn get(&self, operation: &Operation) -> Option<&str> {
        let (cloud, id) = operation.cloud.as_ref().zip(operation.node_group.as_ref())?;
        self.0.iter().find(|(own, group)| own == cloud && group.id == *id).map(|(_, group)| title_of(group))
    }
}

fn place(titles: &Titles, operation: &Operation) -> Cell {
    let cloud = operation.cloud.as_deref().unwrap_or("all clouds");
    match (&operation.node_group, titles.get(operation)) {
        (Some(id), Some(title)) => Cell::text(title).link(&Address::of_group(cloud, id)).note(cloud),
        (Some(id), None) => Cell::text(id).note(cloud),
        (None, _) => Cell::text(cloud),
    }
}

fn sizes(operation: &Operation) -> Option<String> {
    Some(format!("{} → {}", words::count(operation.previous_target_size?), words::count(operation.target_size?)))
}

fn state_of(operation: &Operation) -> Cell {
    if operation.changes_nothing() {
        return changed_nothing(operation.state.as_str());
    }
    Cell::badge(operation.state.as_str(), tone_of(operation.state))
}

pub fn changed_nothing(state: &str) -> Cell {
    Cell::badge(state, Tone::Plain).note("changed nothing")
}

pub fn tone_of(state: OperationState) -> Tone {
    match state {
        OperationState::Applied => Tone::Good,
        OperationState::Planned | OperationState::Pending => Tone::Info,
        OperationState::Rejected => Tone::Plain,
        OperationState::Partial | OperationState::Unknown => Tone::Warn,
        OperationState::Failed => Tone::Bad,
    }
}
