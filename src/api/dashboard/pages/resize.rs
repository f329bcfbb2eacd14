//! Resizing and removing, in two steps. The preview is a dry run. Its confirmation carries the size that the dry run
//! saw and an idempotency key, so it does what was shown or nothing, and only once.

use askama::Template;

use super::node_groups::title_of;
use super::operations::node_outcomes;
use crate::api::dashboard::view::{Address, Fields, Frame, Notice, Table, Tone, words};
use crate::api::dashboard::visit::{Page, Visit, Write, go_to, new_key, render_with};
use crate::error::{Code, Error};
use crate::model::node_group::Change;
use crate::model::operation::{Operation, OperationState};
use crate::service::node_groups::{WriteError, WriteRequest};

#[derive(Template)]
#[template(path = "resize.html")]
struct Resize<'a> {
    frame: Frame,
    form: &'a Fields,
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
    confirmation: Fields,
}

pub async fn preview(visit: Write, form: Fields) -> Page {
    match write(&visit, &form, true).await {
        Ok(planned) => show(&visit, &form, Ok(&planned)),
        Err(refusal) => show(&visit, &form, Err(&refusal.error)),
    }
}

pub async fn apply(visit: Write, form: Fields) -> Page {
    let operation = match write(&visit, &form, false).await {
        Ok(operation) => operation,
        // Something may have changed, so the form must not be offered again.
        Err(WriteError { operation: Some(operation), .. }) if operation.state != OperationState::Rejected => *operation,
        Err(refusal) => return show(&visit, &form, Err(&refusal.error)),
    };
    go_to(&Address::of_group(form.get("cloud"), form.get("id")).with("done", operation.id))
}

async fn write(visit: &Visit, form: &Fields, dry_run: bool) -> Result<Operation, WriteError> {
    let cloud = visit.cloud(form.get("cloud"))?;
    let number = |name: &str, advice: &str| form.get(name).trim().parse().map_err(|_| Error::invalid(advice));
    let change = if form.get("change") == "remove" {
        form.given("node").ok_or_else(|| Error::invalid("no node is ticked; tick those to remove"))?;
        Change::Remove {
            ids: form.all("node").map(str::to_owned).collect(),
            decrement: form.given("replace").is_none(),
        }
    } else {
        let target = number("target_size", "the target size is a whole number, zero or more")?;
        Change::SetTarget { target, force: form.given("force").is_some() }
    };
    let expected_target_size = (!dry_run).then(|| number("expected", "preview the change first")).transpose()?;
    let author = visit.author((!dry_run).then_some(form))?;
    let request = WriteRequest { group: form.get("id").to_owned(), change, expected_target_size, dry_run };
    cloud.node_groups.write(author, request).await
}

fn show(visit: &Visit, form: &Fields, result: Result<&Operation, &Error>) -> Page {
    let (cloud, id) = (visit.cloud(form.get("cloud"))?, form.get("id"));
    let group = cloud.node_groups.detail(id).map(|detail| detail.group);
    let title = format!("Change {} on {}", group.as_ref().map_or(id, title_of), cloud.name());
    let is_forced =
        |planned: &Operation| form.given("force").is_some() && planned.target_size < planned.previous_target_size;
    let notice = match result {
        Ok(planned) if is_forced(planned) => Some(Notice::new(
            Tone::Warn,
            "The cloud chooses which nodes to terminate. To choose them yourself, remove nodes instead.",
        )),
        Ok(planned) if !planned.nodes.is_empty() => Some(Notice::new(
            Tone::Warn,
            "The gateway does not drain these nodes first, and a removal cannot be undone.",
        )),
        Ok(_) => None,
        Err(error) => Some(Notice::new(Tone::Bad, explanation(error))),
    };
    let size = |size: Option<u32>| size.map_or_else(|| words::NONE.to_owned(), words::count);
    let plan = result.ok().map(|planned| Plan {
        summary: words::sentence(&planned.summary),
        before: size(planned.previous_target_size),
        after: size(planned.target_size),
        is_destructive: notice.is_some(),
        nodes: node_outcomes(planned),
        confirmation: form
            .clone()
            .with("expected", planned.previous_target_size.unwrap_or_default())
            .with("key", new_key()),
    });
    let back = Address::of_group(cloud.name(), id);
    render_with(&Resize { frame: Frame::still(visit, &title), form, back, notice, plan }, result.err())
}

/// The services' advice names the API's fields and routes; for the two common refusals the page has its own.
fn explanation(error: &Error) -> String {
    match error.code {
        Code::WouldRemoveNodes => "That is fewer than the nodes that exist. Go back and tick the nodes to remove, or \
                                   let the cloud choose them."
            .to_owned(),
        Code::TargetSizeChanged => {
            "The target size has changed since the preview, so nothing was done. Preview again.".to_owned()
        }
        _ => words::sentence(&error.detail),
    }
}
