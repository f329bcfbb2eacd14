//! The extractors that every page starts with.

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::response::{PageError, redirect_to};
use super::view::{Address, FormData, words};
use crate::api::access::{ADMIN, Access, READ, WRITE};
use crate::api::body::read_authenticated_body;
use crate::api::{AppState, current_request};
use crate::config::Role;
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::model::operation::{IdempotencyKey, Precondition};
use crate::service::Cloud;
use crate::service::author::Author;
use crate::status::{Period, Report};

pub type ReadPage = WithRole<READ>;
pub type WritePage = WithRole<WRITE>;
pub type AdminPage = WithRole<ADMIN>;

pub struct PageRequest {
    access: Access,
    clouds: Vec<Arc<Cloud>>,
    pub address: Address,
    pub has_session: bool,
}

impl PageRequest {
    /// Empty when absent.
    pub fn param(&self, name: &str) -> &str {
        self.address.query.get(name)
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.caller.role >= role
    }

    /// The time that the charts cover.
    pub fn period(&self) -> Period {
        let wanted = self.param("span");
        Period::ALL.into_iter().find(|period| words::period_key(*period) == wanted).unwrap_or_default()
    }

    pub fn report(&self) -> Report {
        self.state.status.report(&self.caller, Some(self.period()))
    }

    /// Those in scope, for showing what they hold. An action or a search takes [`Access::hold_cloud`].
    pub fn clouds(&self) -> impl Iterator<Item = &Arc<Cloud>> {
        self.clouds.iter()
    }

    pub fn find_cloud(&self, name: &str) -> Result<&Arc<Cloud>, Error> {
        self.clouds().find(|cloud| cloud.name() == name).ok_or_else(|| self.unknown_cloud(name))
    }

    /// The clouds in scope, or the one that the query names.
    pub fn chosen_clouds(&self) -> Result<Vec<&Arc<Cloud>>, Error> {
        match self.param("cloud") {
            "" => Ok(self.clouds().collect()),
            name => Ok(vec![self.find_cloud(name)?]),
        }
    }

    /// With the idempotency key that `form` was rendered with, bound to all its fields.
    pub fn author(&self, form: &FormData) -> Result<Author, Error> {
        let digest = Fingerprint::of_parts([&self.address.path, &form.to_string()]);
        let key = IdempotencyKey::new(&self.caller.name, form.get("key").as_bytes(), digest, self.now())
            .map_err(|_| Error::invalid("this form has lost its key; load its page again"))?;
        Ok(self.author_with(Some(key), Precondition::default()))
    }
}

/// An idempotency key for a form, so that submitting it twice has one effect.
pub fn new_key() -> String {
    format!("dashboard-{:032x}", fastrand::u128(..))
}

pub struct WithRole<const ROLE: usize>(PageRequest);

impl<const ROLE: usize> FromRequestParts<AppState> for WithRole<ROLE> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Response> {
        let access = match Access::authenticate(state, &parts.headers, Role::ALL[ROLE]) {
            Ok(access) => access,
            Err(error) if error.code == Code::Unauthenticated => {
                current_request::note_error(&error);
                return Err(redirect_to(&sign_in_address(parts)).into_response());
            }
            Err(error) => return Err(PageError::from(error).into_response()),
        };
        let has_session = state.auth.session_caller(&parts.headers).is_some();
        Ok(Self(PageRequest {
            clouds: access.visible_clouds(),
            access,
            address: Address::from(&parts.uri),
            has_session,
        }))
    }
}

/// Signing in leads back to the page that was asked for. A form cannot be submitted again that way.
fn sign_in_address(parts: &Parts) -> Address {
    let sign_in = Address::of("/sign-in");
    match parts.uri.path_and_query() {
        Some(wanted) if parts.method == Method::GET => sign_in.with("next", wanted),
        _ => sign_in,
    }
}

impl FromRequest<AppState> for FormData {
    type Rejection = PageError;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, PageError> {
        Ok(Self::parse(&read_authenticated_body(request, state).await?))
    }
}

impl Deref for PageRequest {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl<const ROLE: usize> Deref for WithRole<ROLE> {
    type Target = PageRequest;

    fn deref(&self) -> &PageRequest {
        &self.0
    }
}
