//! Resizing and removing, in two steps. The preview is a dry run. Its confirmation carries the size that the dry run
//! saw and an idempotency key, so it does what was shown or nothing, and only once.

use askama::Template;

use super::node_groups::title_of;
use super::operations::node_outcomes;
use crate::api::current_request::{note_error, note_operation};
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::{PageRequest, WritePage, new_key};
use crate::api::dashboard::response::{PageResult, redirect_to, render, render_error};
use crate::api::dashboard::view::{Address, FormData, Frame, Notice, Table, Tone, words};
use crate::error::{Code, Error};
use crate::model::node_group::Change;
use crate::model::operation::{Operation, OperationState, Precondition};
use crate::service::node_groups::{WriteError, WriteRequest};

#[derive(Template)]
#[template(path = "resize.html")]
struct Resize<'a> {
    frame: Frame,
    form: &'a FormData,
    back: Address,
    notice: Option<Notice>,
    plan: Option<Plan>,
}

struct Plan {
    summary: String,
    before: String,
    after: String,
    is_destructive: bool,
    nodes: Option<Table>,
    confirmation: FormData,
}

pub async fn preview(request: WritePage, form: FormData) -> PageResult {
    match dry_run(&request, &form).await {
        Ok(planned) => show(&request, &form, Ok(&planned)),
        Err(refusal) => show(&request, &form, Err(&refusal.error)),
    }
}

pub async fn apply(request: WritePage, form: FormData) -> PageResult {
    let operation = match write(&request, &form).await {
        Ok(operation) => {
            note_operation(&operation);
            operation
        }
        Err(WriteError { error, operation: Some(operation) }) => {
            note_operation(&operation);
            if operation.state == OperationState::Rejected {
                return show(&request, &form, Err(&error));
            }
            // Something may have changed, so the form must not be offered again. The group's page
            // reports the error.
            note_error(&error);
            *operation
        }
        Err(WriteError { error, operation: None }) => return show(&request, &form, Err(&error)),
    };
    redirect_to(&Address::of_group(form.get("cloud"), form.get("id")).with("done", operation.id))
}

async fn dry_run(request: &PageRequest, form: &FormData) -> Result<Operation, WriteError> {
    let cloud = request.hold_cloud(form.get("cloud")).await?;
    let write = WriteRequest {
        group: form.get("id").to_owned(),
        change: change_in(form)?,
        expected_target_size: None,
        dry_run: true,
    };
    request.groups_of(&cloud).write(request.author_with(None, Precondition::default()), write).await
}

async fn write(request: &PageRequest, form: &FormData) -> Result<Operation, WriteError> {
    let cloud = request.hold_cloud(form.get("cloud")).await?;
    let write = WriteRequest {
        group: form.get("id").to_owned(),
        change: change_in(form)?,
        expected_target_size: Some(number_in(form, "expected", "preview the change first")?),
        dry_run: false,
    };
    request.groups_of(&cloud).write(request.author(form)?, write).await
}

fn change_in(form: &FormData) -> Result<Change, Error> {
    if form.get("change") != "remove" {
        let target = number_in(form, "target_size", "the target size is a whole number, zero or more")?;
        return Ok(Change::SetTarget { target, force: form.non_empty("force").is_some() });
    }
    if form.non_empty("node").is_none() {
        return Err(Error::invalid("no node is ticked; tick those to remove"));
    }
    let ids = form.all("node").map(str::to_owned).collect();
    Ok(Change::Remove { ids, decrement: form.non_empty("replace").is_none(), seen_in_service: false })
}

fn number_in(form: &FormData, name: &str, advice: &str) -> Result<u32, Error> {
    form.get(name).trim().parse().map_err(|_| Error::invalid(advice))
}

fn show(request: &PageRequest, form: &FormData, result: Result<&Operation, &Error>) -> PageResult {
    let cloud = request.find_cloud(form.get("cloud"))?;
    let id = form.get("id");
    let group = request.groups_of(cloud).last_seen(id);
    let title = format!("Change {} on {}", group.as_ref().map_or(id, title_of), cloud.name());
    let notice = match result {
        Ok(planned) => warning(form, planned).map(|text| Notice::new(Tone::Warn, text)),
        Err(error) => Some(Notice::new(Tone::Bad, explain_refusal(error))),
    };
    let page = Resize {
        frame: Frame::fixed(request, &title),
        form,
        back: Address::of_group(cloud.name(), id),
        notice,
        plan: result.ok().map(|planned| plan(form, planned)),
    };
    match result {
        Ok(_) => render(&page),
        Err(error) => render_error(&page, error),
    }
}

fn plan(form: &FormData, planned: &Operation) -> Plan {
    let expected = planned.previous_target_size.unwrap_or_default();
    Plan {
        summary: words::sentence(&planned.summary),
        before: words::or_none(planned.previous_target_size.map(words::count)),
        after: words::or_none(planned.target_size.map(words::count)),
        is_destructive: warning(form, planned).is_some(),
        nodes: node_outcomes(planned),
        confirmation: form.clone().with("expected", expected).with("key", new_key()),
    }
}

/// For a change that terminates nodes.
fn warning(form: &FormData, planned: &Operation) -> Option<&'static str> {
    let shrinks = planned.target_size < planned.previous_target_size;
    if shrinks && form.non_empty("force").is_some() {
        return Some("The cloud chooses which nodes to terminate. To choose them yourself, remove nodes instead.");
    }
    if !planned.nodes.is_empty() {
        return Some("The gateway does not drain these nodes first, and a removal cannot be undone.");
    }
    None
}

fn explain_refusal(error: &Error) -> String {
    // The service speaks of an expected size, which the page keeps in a hidden field.
    if error.code == Code::TargetSizeChanged {
        return "The target size has changed since the preview, so nothing was done. Preview again.".to_owned();
    }
    explain(error)
}
