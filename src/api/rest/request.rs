//! The extractors that every handler starts with. They check, in order: who is calling, their quota and role,
//! the cloud, and the query.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Uri, header};
use serde::de::DeserializeOwned;

use super::precondition::precondition;
use super::{AppState, Problem};
use crate::auth::Caller;
use crate::config::Role;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::Freshness;
use crate::model::operation::Precondition;
use crate::service::Cloud;
use crate::text::{quoted, with_suggestion};

const READ: u8 = Role::Read as u8;
const WRITE: u8 = Role::Write as u8;
const ADMIN: u8 = Role::Admin as u8;

pub type GlobalRead<Params = NoParams> = Global<READ, Params>;
pub type GlobalAdmin<Params = NoParams> = Global<ADMIN, Params>;
pub type CloudRead<Params = NoParams> = OnCloud<READ, Params>;
pub type CloudWrite<Params = NoParams> = OnCloud<WRITE, Params>;
pub type CloudAdmin<Params = NoParams> = OnCloud<ADMIN, Params>;

pub struct Context {
    pub state: AppState,
    pub caller: Arc<Caller>,
    /// The request's `Cache-Control`, narrowed by the caller's `max_age`.
    pub freshness: Freshness,
    pub method: Method,
    pub uri: Uri,
    /// The header as sent; only writes look at it.
    pub idempotency_key: Option<HeaderValue>,
    /// Every `PUT` must pass it on.
    pub precondition: Precondition,
    pub(super) if_none_match: Option<HeaderValue>,
    path: RawPathParams,
}

impl Context {
    async fn admit(parts: &mut Parts, state: &AppState, role: u8) -> Result<Self, Error> {
        let caller = state.auth.authenticate(&parts.headers)?;
        caller.admit(Role::ALL[usize::from(role)])?;
        let path = RawPathParams::from_request_parts(parts, state).await;
        Ok(Self {
            path: path.map_err(|_| Error::invalid("the path is not UTF-8 once its percent-encoding is undone"))?,
            freshness: freshness(&parts.headers)?.at_most(caller.max_age),
            state: state.clone(),
            caller,
            method: parts.method.clone(),
            uri: parts.uri.clone(),
            idempotency_key: parts.headers.get("idempotency-key").cloned(),
            precondition: precondition(&parts.method, &parts.headers)?,
            if_none_match: parts.headers.get(header::IF_NONE_MATCH).cloned(),
        })
    }

    /// The decoded path segment that the route calls `{name}`.
    pub fn segment(&self, name: &str) -> &str {
        self.path.iter().find_map(|(key, value)| (key == name).then_some(value)).unwrap_or_default()
    }

    /// This caller's place in the budget.
    pub fn reader(&self) -> Reader {
        Reader::client(self.caller.lane, self.freshness)
    }

    pub fn priority(&self) -> Priority {
        Priority::Read(self.caller.lane)
    }
}

/// A request that names no cloud. The handler must apply the caller's scope itself.
pub struct Global<const ROLE: u8, Params> {
    pub context: Context,
    pub params: Params,
}

/// A request under `/v1/clouds/{cloud}`.
pub struct OnCloud<const ROLE: u8, Params> {
    pub context: Context,
    pub cloud: Arc<Cloud>,
    pub params: Params,
}

impl<const ROLE: u8, Params: FromQuery> FromRequestParts<AppState> for Global<ROLE, Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Problem> {
        let context = Context::admit(parts, state, ROLE).await?;
        Ok(Self { context, params: Params::from_query(&parts.uri)? })
    }
}

impl<const ROLE: u8, Params: FromQuery> FromRequestParts<AppState> for OnCloud<ROLE, Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Problem> {
        let context = Context::admit(parts, state, ROLE).await?;
        let cloud = context.caller.cloud(&state.fleet, context.segment("cloud"))?.clone();
        Ok(Self { context, cloud, params: Params::from_query(&parts.uri)? })
    }
}

impl<const ROLE: u8, Params> Deref for Global<ROLE, Params> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl<const ROLE: u8, Params> Deref for OnCloud<ROLE, Params> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

pub trait FromQuery: Sized {
    fn from_query(uri: &Uri) -> Result<Self, Error>;
}

/// Give the type `#[serde(deny_unknown_fields)]`.
impl<T: DeserializeOwned> FromQuery for T {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        Query::try_from_uri(uri).map(|Query(params)| params).map_err(|rejection| {
            let cause =
                std::error::Error::source(&rejection).map_or_else(|| rejection.to_string(), ToString::to_string);
            Error::invalid(format!("in the query: {}", with_suggestion(&cause)))
        })
    }
}

pub struct NoParams;

impl FromQuery for NoParams {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        match form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).next() {
            Some((name, _)) => {
                Err(Error::invalid(format!("unknown query parameter {}; this route takes none", quoted(&name))))
            }
            None => Ok(Self),
        }
    }
}

/// Reads `Cache-Control`. Directives that do not bound the age are ignored, as HTTP requires.
pub fn freshness(headers: &HeaderMap) -> Result<Freshness, Error> {
    let mut freshness = Freshness::ANY;
    for value in headers.get_all(header::CACHE_CONTROL) {
        for directive in String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase().split([',', ';']) {
            let (name, argument) = directive.split_once('=').unwrap_or((directive, ""));
            let seconds = argument.trim().trim_matches('"');
            let limit = match name.trim() {
                "no-cache" | "no-store" => 0,
                "max-age" if !seconds.is_empty() && seconds.bytes().all(|byte| byte.is_ascii_digit()) => {
                    seconds.parse().unwrap_or(u32::MAX)
                }
                "max-age" => {
                    return Err(Error::invalid("in Cache-Control, write max-age in whole seconds: `max-age=5`"));
                }
                _ => continue,
            };
            freshness = freshness.at_most(Some(Duration::from_secs(limit.into())));
        }
    }
    Ok(freshness)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_tightest_bound_in_cache_control_wins(
            ages in prop::collection::vec(any::<u32>(), 0..3),
            name in "(?i-u)max-age",
            gap in " {0,2}",
            other in "|private|s-maxage=1|x=[!-+]{0,5}",
        ) {
            let mut headers = HeaderMap::new();
            for age in &ages {
                headers.append(header::CACHE_CONTROL, format!("{other},{gap}{name}={gap}{age}").parse().unwrap());
            }
            let tightest = ages.iter().min().map(|age| Duration::from_secs((*age).into()));
            prop_assert_eq!(freshness(&headers).unwrap().max_age, tightest);
        }
    }
}
