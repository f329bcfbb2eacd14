//! The extractors that every handler starts with. They check, in order: who is calling, their quota
//! and role, the cloud, and the query.

use std::ops::Deref;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

use super::precondition::precondition;
use crate::api::access::{ADMIN, Access, READ, WRITE};
use crate::api::cache_headers::requested_freshness;
use crate::api::query::{FromQuery, NoParams};
use crate::api::{AppState, Problem, current_request};
use crate::config::Role;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::cache::Freshness;
use crate::model::operation::Precondition;
use crate::service::CloudInUse;
use crate::service::node_groups::ScopedGroups;

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub type GlobalRead<Params = NoParams> = GlobalRequest<READ, Params>;
pub type GlobalAdmin<Params = NoParams> = GlobalRequest<ADMIN, Params>;
pub type CloudRead<Params = NoParams> = CloudRequest<READ, Params>;
pub type CloudWrite<Params = NoParams> = CloudRequest<WRITE, Params>;
pub type CloudAdmin<Params = NoParams> = CloudRequest<ADMIN, Params>;

/// What every admitted request has, whatever its route.
pub struct RestRequest {
    access: Access,
    path: RawPathParams,
    freshness: Freshness,
    pub method: Method,
    pub uri: Uri,
    /// The header as sent, unless the method only reads.
    pub idempotency_key: Option<HeaderValue>,
    /// Every `PUT` must pass it on.
    pub precondition: Precondition,
}

impl RestRequest {
    async fn admit(parts: &mut Parts, state: &AppState, needed: Role) -> Result<Self, Error> {
        let path = RawPathParams::from_request_parts(parts, state).await;
        if let Ok(path) = &path {
            current_request::note_route(route_of(parts, path));
        }
        let access = Access::authenticate(state, &parts.headers, needed)?;
        let Ok(path) = path else {
            return Err(Error::invalid("the path is not UTF-8 once its percent-encoding is undone"));
        };
        Ok(Self {
            access,
            path,
            freshness: requested_freshness(&parts.headers)?,
            method: parts.method.clone(),
            uri: parts.uri.clone(),
            idempotency_key: if parts.method.is_safe() { None } else { parts.headers.get(&IDEMPOTENCY_KEY).cloned() },
            precondition: precondition(&parts.method, &parts.headers)?,
        })
    }

    /// For a request that outlasts a reload. It takes nothing from the caller's quota.
    pub fn authenticate_again(&mut self, headers: &HeaderMap) -> Result<(), Error> {
        self.access.caller = self.state.auth.authenticate(headers)?;
        Ok(())
    }

    /// The decoded path segment that the route calls `{name}`.
    pub fn segment(&self, name: &str) -> &str {
        self.path.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }

    pub fn reader(&self) -> Reader {
        self.reader_with(self.freshness)
    }
}

/// The method, and the path with the names of its parameters. Axum's own `MatchedPath` would cost every request more.
///
/// After `/v1`, every route has a collection and then a parameter, for as long as it has parameters.
fn route_of(parts: &Parts, params: &RawPathParams) -> String {
    let path = parts.uri.path();
    let mut route = String::with_capacity(96);
    route.push_str(parts.method.as_str());
    route.push(' ');
    let mut slashes = memchr::memchr_iter(b'/', path.as_bytes()).skip(2);
    let mut copied = 0;
    for (name, _) in params {
        route.push_str(&path[copied..slashes.next().unwrap_or(path.len())]);
        route.push_str("/{");
        route.push_str(name);
        route.push('}');
        copied = slashes.next().unwrap_or(path.len());
    }
    route + &path[copied..]
}

/// A request that names no cloud. The handler must apply the caller's scope itself.
pub struct GlobalRequest<const ROLE: usize, Params> {
    request: RestRequest,
    pub params: Params,
}

impl<const ROLE: usize, Params> GlobalRequest<ROLE, Params> {
    pub fn into_inner(self) -> RestRequest {
        self.request
    }
}

/// A request under `/v1/clouds/{cloud}`.
pub struct CloudRequest<const ROLE: usize, Params> {
    request: RestRequest,
    pub cloud: CloudInUse,
    pub params: Params,
}

impl<const ROLE: usize, Params> CloudRequest<ROLE, Params> {
    pub fn groups(&self) -> ScopedGroups<'_> {
        self.groups_of(&self.cloud)
    }

    /// Lets go of the cloud, so that it can be restarted.
    pub fn into_inner(self) -> RestRequest {
        self.request
    }
}

impl<const ROLE: usize, Params: FromQuery> FromRequestParts<AppState> for GlobalRequest<ROLE, Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Problem> {
        let request = RestRequest::admit(parts, state, Role::ALL[ROLE]).await?;
        Ok(Self { request, params: Params::from_query(&parts.uri)? })
    }
}

impl<const ROLE: usize, Params: FromQuery> FromRequestParts<AppState> for CloudRequest<ROLE, Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Problem> {
        let request = RestRequest::admit(parts, state, Role::ALL[ROLE]).await?;
        let cloud = request.use_cloud(request.segment("cloud")).await?;
        Ok(Self { request, cloud, params: Params::from_query(&parts.uri)? })
    }
}

impl Deref for RestRequest {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl<const ROLE: usize, Params> Deref for GlobalRequest<ROLE, Params> {
    type Target = RestRequest;

    fn deref(&self) -> &RestRequest {
        &self.request
    }
}

impl<const ROLE: usize, Params> Deref for CloudRequest<ROLE, Params> {
    type Target = RestRequest;

    fn deref(&self) -> &RestRequest {
        &self.request
    }
}
