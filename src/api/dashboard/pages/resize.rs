//! Resizing and removing, in two steps. The preview is a dry run. Its confirmation carries what the dry run showed and
//! an idempotency key, so it does that or nothing, and only once. A preview whose confirmation was refused is spent too.

use std::sync::Arc;

use askama::Template;

use super::node_groups::title_of;
use super::operations::{node_outcomes, outcome};
use crate::api::current_request::{note_error, note_operation};
use crate::api::dashboard::form_results::{FormResult, Subject};
use crate::api::dashboard::request::{PageRequest, ReadPage, new_key};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::submission::{Submission, WriteForm, redirect_to_result};
use crate::api::dashboard::view::{Address, Form, FormData, Frame, Notice, Table, Tone, words};
use crate::error::{Code, Error};
use crate::model::node_group::Change;
use crate::model::operation::{NodeOutcome, Operation, OperationState, Preview};
use crate::service::node_groups::{WriteError, WriteRequest};

#[derive(Template)]
#[template(path = "resize.html")]
struct Resize {
    frame: Frame,
    back: Address,
    plan: Option<Plan>,
    /// Once it has been confirmed, the page that says what came of it.
    outcome: Option<Address>,
}

struct Plan {
    summary: String,
    checked_at: String,
    before: String,
    after: String,
    nodes: Option<Table>,
    notice: Option<Notice>,
    is_destructive: bool,
    /// Absent if there is nothing to confirm.
    confirmation: Option<Form>,
}

pub async fn preview(form: WriteForm) -> PageResult {
    let planned = match dry_run(&form).await {
        Ok(planned) => planned,
        Err(refusal) => return form.finish(Err(refusal.error)),
    };
    let leaving = planned.nodes.iter().filter(|node| node.outcome == NodeOutcome::AlreadyLeaving);
    let confirmation = form
        .fields
        .clone()
        .with("expected", planned.previous_target_size.unwrap_or_default())
        .with("leads_to", planned.target_size.unwrap_or_default())
        .with_all("leaving", leaving.map(|node| node.id.as_str()))
        .with("key", new_key());
    let back = form.leave(&form.origin(), Ok(form.as_typed()))?;
    let result = FormResult {
        fields: confirmation.to_string().into(),
        subject: Some(Subject::Preview { planned: Arc::new(planned), back }),
        ..form.as_typed()
    };
    form.finish_on(&Address { path: form.address.path.clone(), ..group_page(&form) }, Ok(result))
}

/// Shows a preview that was made. It asks no cloud, so going back to it or reloading it is free.
pub async fn show(request: ReadPage) -> PageResult {
    let cloud = request.find_cloud(request.param("cloud"))?;
    let id = request.param("id");
    let Some(group) = request.groups_of(cloud).last_seen(id) else {
        return Err(Error::new(Code::NotFound, "the gateway does not serve the node group of this preview").into());
    };
    let frame = Frame::fixed(&request, &format!("Change {} on {}", title_of(&group), cloud.name()));
    let mut page = Resize { frame, back: Address::of_group(cloud.name(), id), plan: None, outcome: None };
    match &request.result.subject {
        Some(Subject::Preview { planned, back }) => {
            page.back = back.clone();
            page.plan = Some(plan(&request, planned));
        }
        Some(Subject::Confirmed(outcome)) => page.outcome = Some(outcome.clone()),
        _ => {}
    }
    render(&page)
}

pub async fn apply(form: WriteForm) -> PageResult {
    if let Some(Subject::Confirmed(outcome)) = form.subject_of_origin() {
        return redirect_to_result(&outcome);
    }
    let result = match write(&form).await {
        Ok(operation) => Ok(report(&operation)),
        // Something may have changed, so the form must not be filled in again.
        Err(WriteError { error, operation: Some(operation) }) if operation.state != OperationState::Rejected => {
            let result = report(&operation);
            note_error(&error);
            Ok(result)
        }
        Err(WriteError { error, operation }) => {
            if let Some(operation) = &operation {
                note_operation(operation);
            }
            Err(in_terms_of_preview(error))
        }
    };
    let outcome = form.leave(&group_page(&form), result)?;
    form.replace_subject_of_origin(Subject::Confirmed(outcome.clone()));
    redirect_to_result(&outcome)
}

fn group_page(form: &Submission) -> Address {
    Address::of_group(form.fields.get("cloud").trim(), form.fields.get("id").trim())
}

fn report(operation: &Operation) -> FormResult {
    note_operation(operation);
    FormResult { subject: Some(Subject::Write(operation.id.clone())), ..outcome(operation).into() }
}

async fn dry_run(form: &Submission) -> Result<Operation, WriteError> {
    let cloud = form.hold_cloud(form.fields.get("cloud")).await?;
    form.groups_of(&cloud).write(form.plain_author(), dry_run_of(&form.fields)?).await
}

async fn write(form: &Submission) -> Result<Operation, WriteError> {
    const ADVICE: &str = "preview the change first";
    let fields = &form.fields;
    let cloud = form.hold_cloud(fields.get("cloud")).await?;
    let target_size = fields.non_empty("leads_to").map(|_| number_in(fields, "leads_to", ADVICE)).transpose()?;
    let already_leaving = fields.all("leaving").map(str::to_owned).collect();
    let write = WriteRequest {
        expected_target_size: Some(number_in(fields, "expected", ADVICE)?),
        preview: target_size.map(|target_size| Preview { target_size, already_leaving }),
        dry_run: false,
        ..dry_run_of(fields)?
    };
    let author = form.author()?;
    // A refusal leaves the key unused, so only the preview can tell whether it was confirmed before.
    if form.has_lost_its_subject() && !form.state.fleet.shared.idempotency.has_operation(author.key.as_ref()).await? {
        return Err(Error::invalid("this preview is no longer kept. Nothing was done; preview again").into());
    }
    form.groups_of(&cloud).write(author, write).await
}

fn dry_run_of(fields: &FormData) -> Result<WriteRequest, Error> {
    let change = match fields.get("change") {
        "remove" if fields.non_empty("node").is_none() => {
            return Err(Error::invalid("no node is ticked; tick those to remove"));
        }
        "remove" => Change::Remove {
            ids: fields.all("node").map(str::to_owned).collect(),
            decrement: fields.non_empty("replace").is_none(),
            seen_in_service: false,
        },
        "cancel" => Change::Cancel { at_most: number_in(fields, "at_most", "load the group's page again")?, floor: 0 },
        _ => Change::SetTarget {
            target: number_in(fields, "target_size", "the target size is a whole number, zero or more")?,
            force: fields.non_empty("force").is_some(),
        },
    };
    let group = fields.get("id").to_owned();
    Ok(WriteRequest { group, change, expected_target_size: None, preview: None, dry_run: true })
}

fn number_in(fields: &FormData, name: &str, advice: &str) -> Result<u32, Error> {
    fields.get(name).trim().parse().map_err(|_| Error::invalid(advice))
}

fn plan(request: &PageRequest, planned: &Operation) -> Plan {
    // It has the name of the form that was previewed, so a refusal goes back beside that one.
    let form = request.form(&request.result.form, "/node-group/apply");
    let warning = warning(&form.typed, planned);
    let notice = if planned.changes_nothing() {
        Some(Notice::new(Tone::Plain, "The group is already like this, so there is nothing to confirm."))
    } else {
        warning.map(|text| Notice::new(Tone::Warn, text))
    };
    Plan {
        summary: words::sentence(&planned.summary),
        checked_at: words::time_of_day(planned.created_at),
        before: words::or_none(planned.previous_target_size.map(words::count)),
        after: words::or_none(planned.target_size.map(words::count)),
        nodes: node_outcomes(planned),
        notice,
        is_destructive: warning.is_some(),
        confirmation: (!planned.changes_nothing()).then_some(form),
    }
}

/// For a change that terminates nodes.
fn warning(fields: &FormData, planned: &Operation) -> Option<&'static str> {
    let shrinks = planned.target_size < planned.previous_target_size;
    if shrinks && fields.non_empty("force").is_some() {
        return Some("The cloud chooses which nodes to terminate. To choose them yourself, remove nodes instead.");
    }
    if !planned.nodes.is_empty() {
        return Some("The gateway does not drain these nodes first, and a removal cannot be undone.");
    }
    None
}

/// The service speaks of an expected size and of members, which the page keeps in hidden fields.
fn in_terms_of_preview(error: Error) -> Error {
    let cause = match error.code {
        Code::TargetSizeChanged => "the target size has changed since the preview".to_owned(),
        Code::NotAMember => format!("the group has changed since the preview ({})", error.detail),
        Code::PreconditionFailed => error.detail.clone(),
        _ => return error,
    };
    Error { detail: format!("{cause}. Nothing was done; preview again"), remedy: None, ..error }
}
