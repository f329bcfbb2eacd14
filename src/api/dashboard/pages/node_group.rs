//! One node group as last seen: its nodes, its past sizes and its errors.

mod nodes;

use std::time::Duration;

use askama::Template;
use chrono::{DateTime, Utc};

use self::nodes::Nodes;
pub use self::nodes::keep_ticks;
use super::freezes::{FreezeForm, Freezes};
use super::node_groups::{bounds, condition, observed, title_of};
use super::{autoscalers, operations};
use crate::api::dashboard::form_results::Subject;
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::submission::AdminForm;
use crate::api::dashboard::view::{
    Cell, Chart, Form, FormData, Frame, Notice, Plot, Properties, Table, Tile, Tone, words,
};
use crate::config::Role;
use crate::error::{Code, Error};
use crate::model::operation::OperationFilter;
use crate::service::Cloud;
use crate::service::node_groups::{GroupDetail, GroupView, SizeSample};
use crate::text::quoted;

const RECENT_OPERATIONS: u32 = 8;

#[derive(Template)]
#[template(path = "node_group.html")]
struct NodeGroup {
    frame: Frame,
    /// The hidden fields that name the group.
    fields: FormData,
    notices: Vec<Notice>,
    freezes: Freezes,
    tiles: [Tile; 5],
    sizes: Chart,
    nodes: Nodes,
    properties: Properties,
    refresh: Option<Form>,
    autoscalers: Option<Table>,
    resize: Option<Form>,
    /// With how much it would cancel.
    cancel: Option<(Form, u32)>,
    freeze_form: Option<FreezeForm>,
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
    let fields = FormData::default().with("cloud", cloud.name()).with("id", id);
    let cancellable = cancellable(&group).filter(|_| may_resize);
    update_outcome(&request).await;
    let own_operations = OperationFilter {
        cloud: Some(cloud.name().to_owned()),
        node_group: Some(id.to_owned()),
        ..OperationFilter::default()
    };
    render(&NodeGroup {
        frame: Frame::with_charts(&request, &format!("Node group {}", title_of(&group))),
        notices: notices(&group),
        freezes: Freezes::of_group(&request, cloud.name(), id),
        tiles: tiles(&group),
        sizes: sizes(&history, request.now(), request.period().length()),
        nodes: Nodes::new(&request, cloud, &group, nodes, may_resize),
        properties: properties(cloud, &group, request.now()),
        refresh: request.has_role(Role::Admin).then(|| request.form("refresh", "/node-group/refresh")),
        autoscalers: autoscalers::of_group(&request, cloud.name(), id),
        resize: may_resize.then(|| request.form("resize", "/node-group/preview")),
        cancel: cancellable.map(|capacity| (request.form("cancel", "/node-group/preview"), capacity)),
        freeze_form: FreezeForm::for_group(&request, cloud.name(), id),
        fields,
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

/// The undelivered capacity above the group's minimum, if there is any.
fn cancellable(group: &GroupView) -> Option<u32> {
    let above_minimum = group.target_size?.saturating_sub(group.min_size?);
    Some(group.undelivered?.min(above_minimum)).filter(|capacity| *capacity > 0)
}

/// A write that led here may have been settled since, or given up by the cloud.
async fn update_outcome(request: &PageRequest) {
    if let Some(Subject::Write(id)) = &request.result.subject
        && let Ok(operation) = request.state.fleet.operations.get(id, Some(&request.visibility())).await
    {
        request.message.reword(operations::outcome(&operation));
    }
}

fn notices(group: &GroupView) -> Vec<Notice> {
    let mut notices = Vec::new();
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

pub async fn refresh(form: AdminForm) -> PageResult {
    let refresh = async {
        let cloud = form.hold_cloud(form.fields.get("cloud")).await?;
        cloud.refresh_group(&form.plain_author(), form.fields.get("id"), form.priority()).await?;
        Ok(form.beside_form(Notice::new(Tone::Good, "The group was read again.")))
    };
    form.finish(refresh.await)
}
