//! The freezes in force, and the forms that make and lift them.

use askama::Template;

use crate::api::dashboard::request::{AdminPage, PageRequest, new_key};
use crate::api::dashboard::response::{PageResult, redirect_to};
use crate::api::dashboard::view::{Address, Choice, FormData, words};
use crate::config::Role;
use crate::model::operation::Freeze;

/// The broadest come first. Those of one group are also on that group's page.
const MAX_SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "parts/freezes.html")]
pub struct Freezes {
    /// Each with its age, and the fields that lift it, if the caller may.
    shown: Vec<(Freeze, String, Option<FormData>)>,
    more: usize,
    /// For the form that makes one: its hidden fields, and the clouds to choose from.
    pub offer: Option<(FormData, Vec<Choice>)>,
}

impl Freezes {
    pub fn all(request: &PageRequest) -> Self {
        let mut clouds = Choice::among(request.clouds().map(|cloud| cloud.name()), request.param("cloud"));
        if request.caller.sees_every_cloud() {
            clouds.insert(0, Choice { label: "All clouds".to_owned(), value: String::new(), chosen: false });
        }
        let mut freezes = Self::new(request, FormData::default(), clouds, |_| true);
        // This form freezes whole clouds.
        freezes.offer.take_if(|_| request.caller.groups.is_limited());
        freezes
    }

    pub fn of_group(request: &PageRequest, cloud: &str, id: &str) -> Self {
        let place = FormData::default().with("cloud", cloud).with("id", id);
        Self::new(request, place, Vec::new(), |freeze| freeze.covers(cloud, id))
    }

    fn new(request: &PageRequest, place: FormData, clouds: Vec<Choice>, applies: impl Fn(&Freeze) -> bool) -> Self {
        let visibility = request.visibility();
        let mut freezes = request.state.fleet.freezes.list(&visibility);
        freezes.retain(applies);
        freezes.sort_by_key(|freeze| (freeze.node_group.is_some(), freeze.cloud.is_some()));
        let more = freezes.len().saturating_sub(MAX_SHOWN);
        let describe = |freeze: Freeze| {
            let may_lift = request.has_role(Role::Admin) && visibility.contains(&freeze);
            let lift = may_lift.then(|| place.clone().with("freeze", &freeze.id).with("key", new_key()));
            let age = words::from_now(freeze.created_at, request.now());
            (freeze, age, lift)
        };
        let shown = freezes.into_iter().take(MAX_SHOWN).map(describe).collect();
        let offer = request.has_role(Role::Admin).then(|| (place.with("key", new_key()), clouds));
        Self { shown, more, offer }
    }
}

pub async fn freeze(request: AdminPage, form: FormData) -> PageResult {
    let author = request.author(&form)?;
    request.state.fleet.freeze(author, form.non_empty("cloud"), form.non_empty("id"), form.get("reason")).await?;
    go_back(&form)
}

pub async fn unfreeze(request: AdminPage, form: FormData) -> PageResult {
    request.state.fleet.lift_freeze(request.author(&form)?, form.get("freeze")).await?;
    go_back(&form)
}

fn go_back(form: &FormData) -> PageResult {
    match form.non_empty("id") {
        Some(id) => redirect_to(&Address::of_group(form.get("cloud"), id)),
        None => redirect_to(&Address::of("/node-groups")),
    }
}
