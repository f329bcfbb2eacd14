//! The freezes in force, and the forms that make and lift them.

use askama::Template;

use crate::api::dashboard::request::{PageRequest, new_key};
use crate::api::dashboard::response::PageResult;
use crate::api::dashboard::submission::AdminForm;
use crate::api::dashboard::view::{Address, Choice, Form, FormData, Notice, Tone, words};
use crate::config::Role;
use crate::model::operation::Freeze;

/// The broadest come first. Those of one group are also on that group's page.
const MAX_SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "parts/freezes.html")]
pub struct Freezes {
    shown: Vec<Banner>,
    more: usize,
}

struct Banner {
    freeze: Freeze,
    /// The name of its group, with that group's page if the gateway serves it.
    group: Option<(String, Option<Address>)>,
    cloud_page: Option<Address>,
    age: String,
    /// The action and the fields that lift it, if the caller may.
    lift: Option<(Address, FormData)>,
}

impl Freezes {
    pub fn all(request: &PageRequest) -> Self {
        Self::new(request, |_| true)
    }

    pub fn of_group(request: &PageRequest, cloud: &str, id: &str) -> Self {
        Self::new(request, |freeze| freeze.covers(cloud, id))
    }

    fn new(request: &PageRequest, applies: impl Fn(&Freeze) -> bool) -> Self {
        let visibility = request.visibility();
        let mut freezes = request.state.fleet.freezes.list(&visibility);
        freezes.retain(applies);
        freezes.sort_by_key(|freeze| (freeze.node_group.is_some(), freeze.cloud.is_some()));
        let more = freezes.len().saturating_sub(MAX_SHOWN);
        let banner = |freeze: Freeze| {
            let may_lift = request.has_role(Role::Admin) && visibility.contains(&freeze);
            let fields = FormData::default().with("freeze", &freeze.id).with("key", new_key());
            let cloud = freeze.cloud.as_deref().filter(|name| request.find_cloud(name).is_ok());
            Banner {
                group: freeze.node_group.as_deref().map(|id| name_group(request, &freeze, id)),
                cloud_page: cloud.map(|name| Address::of("/node-groups").with("cloud", name)),
                age: words::from_now(freeze.created_at, request.now()),
                // Its banner may be gone afterwards, so the form has no name and its message goes to the top.
                lift: may_lift.then(|| (request.action("", "/node-groups/unfreeze"), fields)),
                freeze,
            }
        };
        Self { shown: freezes.into_iter().take(MAX_SHOWN).map(banner).collect(), more }
    }
}

/// A freeze that names no cloud can cover a group in each. It is then shown by its id.
fn name_group(request: &PageRequest, freeze: &Freeze, id: &str) -> (String, Option<Address>) {
    let covered = request.clouds().filter(|cloud| freeze.covers(cloud.name(), id));
    let served: Vec<_> = covered.filter_map(|cloud| Some((cloud, request.groups_of(cloud).last_seen(id)?))).collect();
    match &served[..] {
        [(cloud, group)] => (group.name.as_deref().unwrap_or(id).to_owned(), Some(Address::of_group(cloud.name(), id))),
        _ => (id.to_owned(), None),
    }
}

#[derive(Template)]
#[template(path = "parts/freeze_form.html")]
pub struct FreezeForm {
    form: Form,
    fields: FormData,
    /// The clouds to choose from. A group's form has none.
    options: Vec<Choice>,
}

impl FreezeForm {
    pub fn for_clouds(request: &PageRequest) -> Option<Self> {
        if request.caller.groups.is_limited() {
            return None;
        }
        let mut this = Self::new(request, FormData::default())?;
        let chosen = this.form.typed.all("cloud").next().unwrap_or(request.param("cloud"));
        this.options = Choice::among(request.clouds().map(|cloud| cloud.name()), chosen);
        if request.caller.sees_every_cloud() {
            this.options.insert(0, Choice { label: "All clouds".to_owned(), value: String::new(), chosen: false });
        }
        Some(this)
    }

    pub fn for_group(request: &PageRequest, cloud: &str, id: &str) -> Option<Self> {
        Self::new(request, FormData::default().with("cloud", cloud).with("id", id))
    }

    fn new(request: &PageRequest, place: FormData) -> Option<Self> {
        request.has_role(Role::Admin).then(|| Self {
            form: request.form("freeze", "/node-groups/freeze"),
            fields: place.with("key", new_key()),
            options: Vec::new(),
        })
    }
}

pub async fn freeze(form: AdminForm) -> PageResult {
    let fields = &form.fields;
    let freeze = async {
        let fleet = &form.state.fleet;
        fleet.freeze(form.author()?, fields.non_empty("cloud"), fields.non_empty("id"), fields.get("reason")).await?;
        Ok(Notice::new(Tone::Good, "The freeze was made.").into())
    };
    form.finish(freeze.await)
}

pub async fn unfreeze(form: AdminForm) -> PageResult {
    let lift = async {
        form.state.fleet.lift_freeze(form.author()?, form.fields.get("freeze")).await?;
        Ok(Notice::new(Tone::Good, "The freeze was lifted.").into())
    };
    form.finish(lift.await)
}
