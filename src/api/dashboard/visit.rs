//! The extractors that every page starts with, and the page that says why there is no other.

use std::ops::Deref;
use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use chrono::{DateTime, Utc};

use super::view::{Address, Fields, Frame, words};
use crate::api::rest::{AppState, read_callers_body, status_of};
use crate::auth::Caller;
use crate::config::Role;
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::model::operation::{IdempotencyKey, Precondition};
use crate::service::Cloud;
use crate::service::operations::Author;
use crate::status::{Report, Span};

pub type Read = WithRole<{ Role::Read as u8 }>;
pub type Write = WithRole<{ Role::Write as u8 }>;
pub type Admin = WithRole<{ Role::Admin as u8 }>;
pub type Page = Result<Response, Failure>;

pub struct Visit {
    pub state: AppState,
    pub caller: Arc<Caller>,
    pub address: Address,
    pub has_session: bool,
}

pub struct WithRole<const ROLE: u8>(Visit);

impl<const ROLE: u8> FromRequestParts<AppState> for WithRole<ROLE> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Response> {
        let Ok(caller) = state.auth.authenticate(&parts.headers) else {
            let wanted = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
            let sign_in = Address::of("/sign-in").with("next", wanted.map_or("", |wanted| wanted.as_str()));
            return Err(Redirect::to(&sign_in.to_string()).into_response());
        };
        let needed = Role::ALL[usize::from(ROLE)];
        caller.admit(needed).map_err(|refusal| Failure(refusal).into_response())?;
        let has_session = state.auth.sessions.caller(&parts.headers).is_some();
        Ok(Self(Visit { state: state.clone(), caller, address: Address::from(&parts.uri), has_session }))
    }
}

impl<const ROLE: u8> Deref for WithRole<ROLE> {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.0
    }
}

impl Visit {
    pub fn now(&self) -> DateTime<Utc> {
        self.state.fleet.shared.clock.now()
    }

    pub fn param(&self, name: &str) -> &str {
        self.address.query.get(name)
    }

    pub fn may(&self, role: Role) -> bool {
        self.caller.role >= role
    }

    pub fn span(&self) -> Span {
        Span::ALL.into_iter().find(|span| words::span(*span).0 == self.param("span")).unwrap_or_default()
    }

    pub fn report(&self) -> Report {
        self.state.status.report(&self.caller, Some(self.span()))
    }

    pub fn clouds(&self) -> impl Iterator<Item = &Arc<Cloud>> {
        self.caller.clouds(&self.state.fleet)
    }

    /// The clouds in scope, or the one that the query names.
    pub fn chosen_clouds(&self) -> Result<Vec<&Arc<Cloud>>, Error> {
        match self.param("cloud") {
            "" => Ok(self.clouds().collect()),
            name => Ok(vec![self.cloud(name)?]),
        }
    }

    pub fn cloud(&self, name: &str) -> Result<&Arc<Cloud>, Error> {
        self.caller.find_cloud(&self.state.fleet, name)
    }

    /// The names of the clouds in scope; all when absent.
    pub fn scope(&self) -> Option<Vec<String>> {
        (!self.caller.sees_every_cloud()).then(|| self.clouds().map(|cloud| cloud.name().to_owned()).collect())
    }

    /// Holds the key that `form` was rendered with, bound to all that it asks. A dry run passes no form.
    pub fn author(&self, form: Option<&Fields>) -> Result<Author, Error> {
        let key_of = |form: &Fields| {
            let request = Fingerprint::of_parts([&self.address.path, &form.to_string()]);
            let key = IdempotencyKey::new(&self.caller.name, form.get("key").as_bytes(), request, self.now());
            key.map_err(|_| Error::invalid("this form has lost its key; load its page again"))
        };
        Ok(Author {
            client: self.caller.name.clone(),
            scope: self.scope(),
            key: form.map(key_of).transpose()?,
            precondition: Precondition::default(),
        })
    }
}

pub fn new_key() -> String {
    format!("dashboard-{:032x}", fastrand::u128(..))
}

impl FromRequest<AppState> for Fields {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Failure> {
        Ok(Self::parse(&read_callers_body(request, state).await?))
    }
}

pub fn render(page: &impl Template) -> Page {
    Ok(Html(page.render().map_err(Error::internal)?).into_response())
}

/// A page that reports `error`, if there is one, has that error's status.
pub fn render_with(page: &impl Template, error: Option<&Error>) -> Page {
    Ok((error.map_or(StatusCode::OK, |error| status_of(error.code)), render(page)?).into_response())
}

/// The answer to a form, so that reloading the page that follows submits nothing.
pub fn go_to(address: &Address) -> Page {
    Ok(Redirect::to(&address.to_string()).into_response())
}

pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage {
    frame: Frame,
    detail: String,
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = status_of(self.0.code);
        let title =
            if self.0.code == Code::Forbidden { "Not allowed" } else { status.canonical_reason().unwrap_or_default() };
        let page = FailurePage { frame: Frame::bare(title), detail: words::sentence(&self.0.detail) };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}
