//! The freezes in force, and the forms that make and lift them.

use askama::Template;

use crate::api::dashboard::view::{Address, Choice, Fields, words};
use crate::api::dashboard::visit::{Admin, Page, Visit, go_to, new_key};
use crate::config::Role;
use crate::model::operation::Freeze;

/// The broadest come first. Those of one group are also on that group's page.
const SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "parts/freezes.html")]
pub struct Freezes {
    /// Each with the fields that lift it, if the visitor may.
    shown: Vec<(Freeze, String, Option<Fields>)>,
    more: usize,
    /// For the form that makes one: its hidden fields, and the clouds to choose from.
    pub offer: Option<(Fields, Vec<Choice>)>,
}

impl Freezes {
    pub fn all(visit: &Visit) -> Self {
        let everywhere = Choice { label: "All clouds".to_owned(), value: String::new(), chosen: false };
        let clouds = Choice::among(visit.clouds().map(|cloud| cloud.name()), visit.param("cloud"));
        let clouds = visit.caller.sees_every_cloud().then_some(everywhere).into_iter().chain(clouds).collect();
        Self::new(visit, Fields::default(), clouds, |_| true)
    }

    pub fn of_group(visit: &Visit, cloud: &str, id: &str) -> Self {
        let place = Fields::default().with("cloud", cloud).with("id", id);
        Self::new(visit, place, Vec::new(), |freeze| freeze.covers(cloud, id))
    }

    fn new(visit: &Visit, place: Fields, clouds: Vec<Choice>, applies: impl Fn(&Freeze) -> bool) -> Self {
        let mut freezes = visit.state.fleet.operations.freezes(visit.scope().as_deref());
        freezes.retain(applies);
        freezes.sort_by_key(|freeze| (freeze.node_group.is_some(), freeze.cloud.is_some()));
        let more = freezes.len().saturating_sub(SHOWN);
        let describe = |freeze: Freeze| {
            let may_lift = visit.may(Role::Admin) && (freeze.cloud.is_some() || visit.caller.sees_every_cloud());
            let lift = may_lift.then(|| place.clone().with("freeze", &freeze.id).with("key", new_key()));
            let age = words::from_now(freeze.created_at, visit.now());
            (freeze, age, lift)
        };
        let shown = freezes.into_iter().take(SHOWN).map(describe).collect();
        Self { shown, more, offer: visit.may(Role::Admin).then(|| (place.with("key", new_key()), clouds)) }
    }
}

pub async fn freeze(visit: Admin, form: Fields) -> Page {
    let author = visit.author(Some(&form))?;
    visit.state.fleet.freeze(author, form.given("cloud"), form.given("id"), form.get("reason")).await?;
    go_back(&form)
}

pub async fn unfreeze(visit: Admin, form: Fields) -> Page {
    visit.state.fleet.unfreeze(visit.author(Some(&form))?, form.get("freeze")).await?;
    go_back(&form)
}

fn go_back(form: &Fields) -> Page {
    go_to(&form.given("id").map_or_else(|| Address::of("/node-groups"), |id| Address::of_group(form.get("cloud"), id)))
}
