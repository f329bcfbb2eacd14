//! The Instances page. Its search may call a cloud, so it never updates by itself.

use askama::Template;

use super::history::{self, Section};
use super::search::{self, Found};
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render, render_error};
use crate::api::dashboard::view::{Choice, Frame, Notice, Tone};
use crate::service::history::History;

#[derive(Template)]
#[template(path = "instances.html")]
struct Instances<'a> {
    frame: Frame,
    clouds: Vec<Choice>,
    typed: &'a str,
    failure: Option<Notice>,
    found: Option<Found>,
    /// Who had the address that was typed, or with nothing typed, the latest changes.
    history: Option<Section>,
}

pub async fn search(request: ReadPage) -> PageResult {
    let searchable = request.aws_cloud_names();
    let chosen = request.clouds_to_search(request.address.query.non_empty("cloud"))?;
    let typed = request.param("q");
    let mut page = Instances {
        frame: Frame::fixed(&request, "Instances"),
        clouds: Choice::among(searchable.iter().map(String::as_str), request.param("cloud")),
        typed,
        failure: None,
        found: None,
        history: history_of(&request, &chosen, typed.trim()).await,
    };
    if typed.trim().is_empty() {
        return render(&page);
    }
    match search::find(&request, &chosen, typed).await {
        Ok(found) => render(&Instances { found: Some(found), ..page }),
        Err(error) => {
            page.failure = Some(Notice::new(Tone::Bad, explain(&error)));
            render_error(&page, &error)
        }
    }
}

async fn history_of(request: &PageRequest, names: &[String], typed: &str) -> Option<Section> {
    let clouds = names.iter().filter_map(|name| request.find_cloud(name).ok());
    let recording = Vec::from_iter(clouds.filter(|cloud| History::require_recorded(cloud).is_ok()).cloned());
    if recording.is_empty() {
        return None;
    }
    if typed.is_empty() {
        return Some(history::latest(request, &recording).await);
    }
    Some(history::holders(request, &recording, typed.parse().ok()?).await)
}
