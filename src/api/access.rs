//! The one way in for every door: authenticate the caller, check its quota and role, and keep it to its clouds
//! and node groups.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use chrono::{DateTime, Utc};

use super::{AppState, Problem, current_request};
use crate::auth::Caller;
use crate::config::Role;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::Freshness;
use crate::model::node_group::instance_id_of;
use crate::model::operation::{IdempotencyKey, Precondition, Visibility};
use crate::service::author::Author;
use crate::service::node_groups::ScopedGroups;
use crate::service::{Cloud, CloudInUse};
use crate::text::quoted;

// Indexes into `Role::ALL`, for extractors that name their role: a const parameter cannot be an enum.
pub const READ: usize = Role::Read as usize;
pub const WRITE: usize = Role::Write as usize;
pub const ADMIN: usize = Role::Admin as usize;

/// A caller that has been admitted, and the clouds that it may reach. As an extractor, it needs the read role.
pub struct Access {
    pub state: AppState,
    pub caller: Arc<Caller>,
}

impl Access {
    /// For the caller that the bearer token or the session cookie names.
    pub fn authenticate(state: &AppState, headers: &HeaderMap, needed: Role) -> Result<Self, Error> {
        Self::admit(state, state.auth.authenticate(headers)?, needed)
    }

    /// For a caller that its door has authenticated in another way.
    pub fn admit(state: &AppState, caller: Arc<Caller>, needed: Role) -> Result<Self, Error> {
        current_request::note_caller(&caller, needed);
        caller.admit(needed)?;
        Ok(Self { state: state.clone(), caller })
    }

    /// For a door that learns only from the body which role a request needs.
    pub fn require(&self, needed: Role) -> Result<(), Error> {
        current_request::note_caller(&self.caller, needed);
        self.caller.require(needed)
    }

    /// For looking at what they hold. Anything more takes [`Self::hold_cloud`].
    pub fn visible_clouds(&self) -> Vec<Arc<Cloud>> {
        self.state.fleet.clouds.all().values().filter(|cloud| self.caller.may_see(cloud.name())).cloned().collect()
    }

    /// For work that does not count as a request to that cloud, such as the dashboard's.
    pub async fn hold_cloud(&self, name: &str) -> Result<CloudInUse, Error> {
        current_request::note_concerned_cloud(self.require_visible(name)?);
        self.hold(name).await
    }

    /// As [`Self::hold_cloud`], and counts one request of this caller to that cloud.
    pub async fn use_cloud(&self, name: &str) -> Result<CloudInUse, Error> {
        self.count_request(name);
        self.hold(name).await
    }

    /// A cloud outside the caller's scope looks like one that does not exist.
    async fn hold(&self, name: &str) -> Result<CloudInUse, Error> {
        let held = if self.caller.may_see(name) { self.state.fleet.clouds.hold(name).await? } else { None };
        held.ok_or_else(|| self.unknown_cloud(name))
    }

    pub fn count_request(&self, cloud: &str) {
        if self.caller.count_request(cloud) {
            current_request::note_cloud(cloud);
        }
    }

    /// For a filter by cloud.
    pub fn require_visible<'a>(&self, name: &'a str) -> Result<&'a str, Error> {
        let is_visible = self.caller.may_see(name) && self.state.fleet.clouds.all().contains_key(name);
        if is_visible { Ok(name) } else { Err(self.unknown_cloud(name)) }
    }

    /// For a filter by instance. A mistyped id is refused, since an empty list would say that nobody touched it.
    pub fn instance_id(&self, typed: &str) -> Result<String, Error> {
        let id = instance_id_of(&typed.to_ascii_lowercase()).to_owned();
        if self.visible_clouds().iter().any(|cloud| cloud.node_groups.is_instance_id(&id)) {
            return Ok(id);
        }
        Err(Error::invalid(format!(
            "`instance` is {}, which is not an instance id in any of the clouds",
            quoted(typed)
        )))
    }

    pub fn unknown_cloud(&self, name: &str) -> Error {
        let known = self.cloud_names().join(", ");
        Error::new(Code::UnknownCloud, format!("there is no cloud {}; the clouds are: {known}", quoted(name)))
    }

    fn cloud_names(&self) -> Vec<String> {
        self.visible_clouds().iter().map(|cloud| cloud.name().to_owned()).collect()
    }

    /// Whether or not they work.
    pub fn aws_cloud_names(&self) -> Vec<String> {
        let aws = self.visible_clouds().into_iter().filter(|cloud| cloud.connection.aws.is_some());
        aws.map(|cloud| cloud.name().to_owned()).collect()
    }

    /// The caller's own node groups in `cloud`.
    pub fn groups_of<'a>(&'a self, cloud: &'a Cloud) -> ScopedGroups<'a> {
        cloud.node_groups.scoped(&self.caller.groups)
    }

    /// Which operations and freezes the caller may see.
    pub fn visibility(&self) -> Visibility {
        self.state.fleet.visibility(&self.caller.name, self.scope(), &self.caller.groups)
    }

    /// The names of the caller's clouds, or `None` if it may see them all.
    pub fn scope(&self) -> Option<Vec<String>> {
        (!self.caller.sees_every_cloud()).then(|| self.cloud_names())
    }

    /// The caller's own `max_age` narrows whatever freshness the request asks for.
    pub fn reader_with(&self, freshness: Freshness) -> Reader {
        let freshness = freshness.at_most(self.caller.max_age);
        current_request::note_max_age(freshness.max_age);
        Reader::client(self.caller.lane, freshness)
    }

    pub fn priority(&self) -> Priority {
        Priority::Read(self.caller.lane)
    }

    /// For a write that has no key or condition of its own.
    pub fn plain_author(&self) -> Author {
        self.author_with(None, Precondition::default())
    }

    pub fn author_with(&self, key: Option<IdempotencyKey>, precondition: Precondition) -> Author {
        let groups = self.caller.groups.clone();
        Author { client: self.caller.name.clone(), scope: self.scope(), groups, key, precondition, deadline: None }
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.state.fleet.shared.clock.now()
    }
}

impl FromRequestParts<AppState> for Access {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Problem> {
        Ok(Self::authenticate(state, &parts.headers, Role::Read)?)
    }
}
