//! Tries a pasted manifest as a dry run. Like a search, the page reads through the caches, and never updates by itself.

use askama::Template;

use super::class::{ClassDetails, details};
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render, render_error};
use crate::api::dashboard::submission::ReadForm;
use crate::api::dashboard::view::{Address, Cell, Choice, Form, FormData, Frame, Notice, Properties, Tone, words};
use crate::error::Error;
use crate::flow::cache::Freshness;
use crate::model::image::{ClassName, Manifest, ManifestError, ManifestReport, Parsed, WantedClass};
use crate::model::operation::Precondition;

pub const PATH: &str = "/node-classes/check";

#[derive(Template)]
#[template(path = "manifest_check.html")]
struct CheckPage {
    frame: Frame,
    form: Form,
    clouds: Vec<Choice>,
    failure: Option<Notice>,
    /// What was not used, and the class as it would be.
    checked: Option<(Properties, ClassDetails)>,
}

/// Only keeps the manifest, which is too long for an address.
pub async fn submit(form: ReadForm) -> PageResult {
    form.finish_on(&Address::of(PATH), Ok(form.as_typed()))
}

pub async fn show(request: ReadPage) -> PageResult {
    let form = request.form("manifest", PATH);
    let clouds = request.aws_cloud_names();
    let mut page = CheckPage {
        frame: Frame::fixed(&request, "Check a manifest"),
        clouds: Choice::among(clouds.iter().map(String::as_str), form.typed.get("cloud")),
        failure: None,
        checked: None,
        form,
    };
    if page.form.typed.non_empty("manifest").is_none() || page.form.message.is_some() {
        return render(&page);
    }
    match check(&request, &page.form.typed).await {
        Ok(checked) => render(&CheckPage { checked: Some(checked), ..page }),
        Err(error) => {
            page.failure = Some(Notice::new(Tone::Bad, explain(&error)));
            render_error(&page, &error)
        }
    }
}

async fn check(request: &PageRequest, typed: &FormData) -> Result<(Properties, ClassDetails), Error> {
    let cloud = request.hold_cloud(typed.get("cloud")).await?;
    let (classes, client) = (&cloud.aws()?.node_classes, &request.caller.name);
    let given = |name| typed.given(name).map(str::to_owned);
    let wanted = given("name").map_or(WantedClass::TheOnly, WantedClass::Named);
    let text = typed.get("manifest").to_owned();
    let Manifest { spec, report } =
        match classes.read_manifest(client, text, wanted, given("kubernetes_version")).await?? {
            Parsed::Manifest(manifest) => manifest,
            Parsed::Fields(_) => return Err(ManifestError::NoClass { found: Vec::new() }.into()),
        };
    let name = ClassName::parse(report.name.as_deref().unwrap_or("unnamed")).map_err(Error::invalid)?;
    let reader = request.reader_with(Freshness::ANY);
    let view = classes.dry_run(client, &name, spec, &Precondition::default(), reader).await?;
    Ok((unused(report), details(request, &cloud, &view)))
}

fn unused(report: ManifestReport) -> Properties {
    let omitted = format!("and {} more", words::count(report.unused_omitted));
    Properties(vec![
        ("Fields", Cell::chips(report.unused_fields)),
        ("Other objects", Cell::chips(report.unused_objects).note_if(report.unused_omitted > 0, omitted)),
    ])
}
