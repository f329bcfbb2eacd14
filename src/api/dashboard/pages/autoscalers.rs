//! Autoscalers: when each last called, and what it is told of its node groups.

use std::sync::Arc;

use askama::Template;
use chrono::{DateTime, Utc};

use super::filter::{Filter, TablePage, matches_search, when_empty};
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Frame, Notice, PAGE, Page, Properties, Row, Table, Tone, words};
use crate::config::AutoscalerSettings;
use crate::error::{Code, Error};
use crate::model::node_group::GroupSelector;
use crate::status::{AutoscalerStatus, GroupState, GroupStatus};
use crate::text::quoted;

const CHIPS_IN_A_CELL: usize = 4;
const GROUP_FILTERS: [&str; 5] = ["offered", "pending", "left out", "shared", "with warnings"];

pub async fn list(request: ReadPage) -> PageResult {
    let clouds = request.chosen_clouds()?;
    let mut autoscalers = request.state.status.autoscalers.current(&request.caller).await?;
    autoscalers.retain(|status| {
        let settings = status.settings();
        let groups = status.groups.iter().flat_map(|group| names_of(group));
        clouds.iter().any(|cloud| cloud.name() == settings.cloud)
            && matches_search(&request, [settings.name.as_str()].into_iter().chain(groups))
    });
    let row = |status: &AutoscalerStatus| {
        let settings = status.settings();
        let cells = [
            name(&settings.name).note(&settings.cloud),
            address(settings),
            offered(status),
            last_call(status, request.now()),
            selection(status),
            condition(status),
        ];
        Row::new(&settings.name, cells)
    };
    let columns = &["Autoscaler", "Address", "Groups offered", "Last call", "Selects", "State"];
    let advice = if *request.caller.groups == GroupSelector::All {
        "No autoscaler is served here. To run a Cluster Autoscaler on a cloud's node groups, add \
         [autoscalers.NAME] with its cloud and listen to the settings, and point its externalgrpc provider at \
         that address."
    } else {
        "No autoscaler has any of this client's node groups."
    };
    let when_empty = when_empty(&request, &["q", "cloud"], advice);
    let filter = Filter::new(&request).text(&request, "q", "Name or node group").clouds(&request);
    let page = Page::by_key(&request.address, PAGE, autoscalers, |status| status.settings().name.clone());
    let table = Table::paged(columns, page, row, when_empty);
    TablePage::render(Frame::live(&request, "Autoscalers"), filter, Ok(table))
}

#[derive(Template)]
#[template(path = "autoscaler.html")]
struct Autoscaler {
    frame: Frame,
    notices: Vec<Notice>,
    properties: Properties,
    filter: Filter,
    groups: Table,
}

pub async fn show(request: ReadPage) -> PageResult {
    let name = request.param("name");
    let autoscalers = request.state.status.autoscalers.current(&request.caller).await?;
    let Some(status) = autoscalers.iter().find(|status| status.settings().name == name) else {
        return Err(Error::new(Code::NotFound, format!("there is no autoscaler {}", quoted(name))).into());
    };
    let settings = status.settings();
    let properties = Properties(vec![
        ("State", condition(status)),
        ("Last call", last_call(status, request.now())),
        ("Cloud", Cell::text(&settings.cloud)),
        ("Address", address(settings)),
        ("Selects", selection(status)),
        ("Operations", Cell::text("Its writes").link(&Address::of("/operations").with("client", name))),
    ]);
    let mut filter =
        Filter::new(&request).text(&request, "q", "Name or id").list(&request, "state", "State", &GROUP_FILTERS);
    filter.hidden = vec![("name", name.to_owned())];
    render(&Autoscaler {
        frame: Frame::live(&request, &format!("Autoscaler {name}")),
        notices: notices(status),
        properties,
        filter,
        groups: group_table(&request, status),
    })
}

/// For a group's page: the autoscalers that have it, if any does.
pub fn of_group(request: &PageRequest, cloud: &str, id: &str) -> Option<Table> {
    let owners = request.state.status.autoscalers.of_group(&request.caller, cloud, id);
    let row = |group: &GroupStatus| {
        let warnings: Vec<_> = group.report.warnings.iter().map(|warning| words::sentence(warning)).collect();
        Row::new(&*group.autoscaler, [name(&group.autoscaler).note(warnings.join(" ")), group_condition(group)])
    };
    (!owners.is_empty()).then(|| Table::new(&["Autoscaler", "State"], owners.iter().map(row), ""))
}

fn name(autoscaler: &str) -> Cell {
    Cell::text(autoscaler).link(&Address::of("/autoscaler").with("name", autoscaler))
}

fn address(settings: &AutoscalerSettings) -> Cell {
    let identification = match (&settings.tls, &settings.certificate_name) {
        (None, _) => "known by its port, without TLS".to_owned(),
        (Some(_), None) => "known by any certificate of its authority".to_owned(),
        (Some(_), Some(name)) => format!("known by a certificate that names {name}"),
    };
    Cell::chips([settings.listen.to_string()]).note(identification)
}

fn selection(status: &AutoscalerStatus) -> Cell {
    match status.selector() {
        GroupSelector::All => Cell::text("Every group"),
        GroupSelector::Ids(ids) => Cell::first_chips(ids, CHIPS_IN_A_CELL).note("by id"),
        GroupSelector::Tags(tags) => {
            Cell::chips(tags.iter().map(|(key, value)| format!("{key}={value}"))).note("by tag")
        }
    }
}

fn offered(status: &AutoscalerStatus) -> Cell {
    Cell::text(format!("{} of {}", words::count(status.count(GroupState::Offered)), words::count(status.groups.len())))
}

fn last_call(status: &AutoscalerStatus, now: DateTime<Utc>) -> Cell {
    match status.last_call {
        Some(_) => Cell::time(status.last_call, now).toned_if(status.is_silent, Tone::Warn),
        None => Cell::text("None").note("since the gateway started"),
    }
}

/// The worst problem, with the others in a note.
fn condition(status: &AutoscalerStatus) -> Cell {
    let groups =
        |count: usize, state| (count > 0).then(|| format!("{} {state}", words::counted(count, "group", "groups")));
    let problems = [
        status.id_mismatch.is_some().then(|| "provider ids differ".to_owned()),
        groups(status.count_shared(), "shared"),
        status.is_silent.then(|| "silent".to_owned()),
        groups(status.count(GroupState::LeftOut), "left out"),
        status.groups.is_empty().then(|| "no groups".to_owned()),
    ];
    let mut problems = problems.into_iter().flatten();
    let badge = match problems.next() {
        Some(worst) => Cell::badge(worst, Tone::Warn),
        None if status.last_call.is_none() => Cell::badge("has not called", Tone::Plain),
        None => Cell::badge("calling", Tone::Good),
    };
    let warned = status.groups.iter().filter(|group| !group.report.warnings.is_empty()).count();
    let notes: Vec<_> = problems.chain(groups(warned, "with warnings")).collect();
    badge.note(notes.join(" · "))
}

fn notices(status: &AutoscalerStatus) -> Vec<Notice> {
    let mut notices = Vec::new();
    if let Some(mismatch) = &status.id_mismatch {
        notices.push(Notice::new(Tone::Bad, words::sentence(mismatch)));
    }
    if status.count_shared() > 0 {
        let text = "Autoscalers that share a node group undo each other's changes, and can delete the nodes of \
                    each other's cluster. Narrow their tags or node_groups until each group has one.";
        notices.push(Notice::new(Tone::Warn, text));
    }
    notices
}

fn group_table(request: &PageRequest, status: &AutoscalerStatus) -> Table {
    let mut groups = status.groups.clone();
    groups.retain(|group| matches_search(request, names_of(group)));
    groups.retain(|group| match request.param("state") {
        "offered" => group.state() == GroupState::Offered,
        "pending" => group.state() == GroupState::Pending,
        "left out" => group.state() == GroupState::LeftOut,
        "shared" => group.is_shared(),
        "with warnings" => !group.report.warnings.is_empty(),
        _ => true,
    });
    let row = |group: &Arc<GroupStatus>| group_row(&status.settings().cloud, group);
    let columns = &["Node group", "Target nodes", "Bounds", "Warnings", "State"];
    let advice = "It has no node group. Its tags only pick among the groups that its cloud serves, by node_groups, \
                  discover_tags or a registration.";
    let page = Page::by_key(&request.address, PAGE, groups, |group| group.report.id.clone());
    Table::paged(columns, page, row, when_empty(request, &["q", "state"], advice))
}

fn group_row(cloud: &str, group: &GroupStatus) -> Row {
    let report = &group.report;
    let sizes = report.sizes.as_ref().ok();
    let bounds = sizes.map(|sizes| format!("{} to {}", words::count(sizes.min), words::count(sizes.max)));
    let title = Cell::text(group.name().unwrap_or(&report.id));
    let cells = [
        // A group that is not served has no page.
        if report.group.is_some() { title.link(&Address::of_group(cloud, &report.id)) } else { title },
        Cell::optional(sizes.map(|sizes| words::count(sizes.target))).aligned(),
        Cell::optional(bounds).aligned(),
        Cell::first_chips(report.warnings.iter().map(|warning| words::sentence(warning)), CHIPS_IN_A_CELL),
        group_condition(group),
    ];
    Row::new(&report.id, cells)
}

fn group_condition(group: &GroupStatus) -> Cell {
    let badge = match group.state() {
        GroupState::Offered if group.is_shared() => Cell::badge("shared", Tone::Warn),
        GroupState::Offered => Cell::badge("offered", Tone::Good),
        GroupState::Pending => Cell::badge("pending", Tone::Plain),
        GroupState::LeftOut => Cell::badge("left out", Tone::Warn),
    };
    let reason = group.report.sizes.as_ref().err().map(|omission| words::sentence(&omission.reason));
    let others = Vec::from_iter(group.shared_with()).join(", ");
    let others = group.is_shared().then(|| format!("It also belongs to {others}."));
    badge.note(Vec::from_iter(reason.into_iter().chain(others)).join(" "))
}

fn names_of(group: &GroupStatus) -> impl Iterator<Item = &str> {
    [group.report.id.as_str()].into_iter().chain(group.name())
}
