//! The extractor that every page starts with.

use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::form_results::{FormResult, FormResults};
use super::response::{PageError, redirect_to};
use super::view::{Address, Form, FormData, Message, MessageSlot, Notice, RESULT, Tone, words};
use crate::api::access::Access;
use crate::api::time::TimeRange;
use crate::api::{AppState, current_request};
use crate::config::Role;
use crate::error::{Code, Error};
use crate::service::Cloud;
use crate::status::{Period, Report};
use crate::text::quoted;

const RESULT_IS_GONE: &str = "This address names the result of a form, which is no longer kept or is another \
                              client's. The Operations page lists every write.";

pub struct PageRequest {
    access: Access,
    clouds: Vec<Arc<Cloud>>,
    pub address: Address,
    pub has_session: bool,
    pub form_results: Arc<FormResults>,
    /// Of the form that led here. Empty if none did.
    pub result: FormResult,
    pub message: MessageSlot,
}

impl PageRequest {
    pub fn new(access: Access, parts: &Parts) -> Self {
        let address = Address::from(&parts.uri);
        let form_results: &Arc<FormResults> = parts.extensions.get().expect("the dashboard's router adds it");
        let message = MessageSlot::default();
        let mut result = FormResult::default();
        if let Some((found, made_at)) = form_results.find(&access.caller.name, &address, access.now()) {
            if let Some(notice) = found.notice.clone() {
                message.put(Message { notice, time: Some(words::time_of_day(made_at)) });
            }
            result = found;
        } else if address.query.non_empty(RESULT).is_some() {
            message.put(Message { notice: Notice::new(Tone::Plain, RESULT_IS_GONE), time: None });
        }
        Self {
            clouds: access.visible_clouds(),
            has_session: access.state.auth.session_caller(&parts.headers).is_some(),
            form_results: form_results.clone(),
            access,
            address,
            result,
            message,
        }
    }

    /// Empty when absent.
    pub fn param(&self, name: &str) -> &str {
        self.address.query.get(name)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        self.address.query.given(name)
    }

    /// For a parameter that a list or a link of the page sets.
    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Error> {
        let unknown = |value| Error::invalid(format!("this page has no {name} {}", quoted(value)));
        self.given(name).map(|value| value.parse().map_err(|_| unknown(value))).transpose()
    }

    pub fn time_range(&self) -> Result<TimeRange, Error> {
        let [since, until] = ["since", "until"].map(|name| self.given(name).map(str::to_owned));
        TimeRange::parse(&since, &until, self.now())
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

    pub fn chosen_cloud(&self) -> Result<Option<&str>, Error> {
        self.given("cloud").map(|name| self.require_visible(name)).transpose()
    }

    /// The clouds in scope, or the one that the query names.
    pub fn chosen_clouds(&self) -> Result<Vec<&Arc<Cloud>>, Error> {
        match self.param("cloud") {
            "" => Ok(self.clouds().collect()),
            name => Ok(vec![self.find_cloud(name)?]),
        }
    }

    /// A form of this page that is sent to `path`. If it is the one that led here, it takes the page's message and
    /// has what was typed. So ask only for a form that the page will show.
    pub fn form(&self, name: &str, path: &str) -> Form {
        let action = self.action(name, path);
        if self.result.form != name {
            return Form { action, message: None, typed: FormData::default() };
        }
        Form { action, message: self.message.take(), typed: FormData::parse(&self.result.fields) }
    }

    /// Says in its query where the form is and whose it is, since the body of one without a session is not read.
    pub fn action(&self, name: &str, path: &str) -> Address {
        Address::of(path).with("form", name).with("as", &self.caller.name).with("from", &self.address)
    }
}

/// An idempotency key for a form, so that submitting it twice has one effect.
pub fn new_key() -> String {
    format!("dashboard-{:032x}", fastrand::u128(..))
}

/// The request of a caller that has been admitted.
pub struct ReadPage(PageRequest);

impl FromRequestParts<AppState> for ReadPage {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Response> {
        match Access::authenticate(state, &parts.headers, Role::Read) {
            Ok(access) => Ok(Self(PageRequest::new(access, parts))),
            Err(error) if error.code == Code::Unauthenticated => {
                current_request::note_error(&error);
                Err(redirect_to(&Address::of_sign_in(Some(&Address::from(&parts.uri)))).into_response())
            }
            Err(error) => Err(PageError::from(error).into_response()),
        }
    }
}

impl Deref for PageRequest {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl Deref for ReadPage {
    type Target = PageRequest;

    fn deref(&self) -> &PageRequest {
        &self.0
    }
}
