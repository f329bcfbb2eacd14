//! The extractor that every form starts with, and the redirect that it ends with.
//!
//! A form is never answered with a page, so neither Back nor reloading sends it again. Its action names the page to
//! return to and the client that it was made for (see [`PageRequest::action`]). A request that names no page did not come
//! from one, so its errors get the error page and their status.

use std::ops::Deref;

use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;

use super::advice::explain;
use super::form_results::{FormResult, Subject};
use super::request::PageRequest;
use super::response::PageResult;
use super::sign_in;
use super::view::{Address, FormData, Notice, Tone};
use crate::api::access::{ADMIN, Access, READ, WRITE};
use crate::api::body::read_body;
use crate::api::{AppState, current_request};
use crate::config::Role;
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::model::operation::{IdempotencyKey, Precondition};
use crate::service::author::Author;

/// Forms are kept for the page that follows. This has room for the longest ids of the most nodes that a removal takes.
const MAX_FORM_BYTES: usize = 128 * 1024;

pub type ReadForm = SentWithRole<READ>;
pub type WriteForm = SentWithRole<WRITE>;
pub type AdminForm = SentWithRole<ADMIN>;

pub struct Submission {
    request: PageRequest,
    pub fields: FormData,
    /// The same fields, as they were sent.
    encoded: Bytes,
    /// The page that holds the form.
    origin: Option<Address>,
}

impl Submission {
    pub fn origin(&self) -> Address {
        self.origin.clone().unwrap_or_else(|| Address::of("/"))
    }

    /// With the idempotency key that the form was rendered with, bound to all its fields.
    pub fn author(&self) -> Result<Author, Error> {
        let digest = Fingerprint::of_parts([&self.address.path, &self.fields.to_string()]);
        let key = IdempotencyKey::new(&self.caller.name, self.fields.get("key").as_bytes(), digest, self.now())
            .map_err(|_| Error::invalid("this form has lost its key; load its page again"))?;
        Ok(self.author_with(Some(key), Precondition::default()))
    }

    /// Puts what was typed back into the form.
    pub fn as_typed(&self) -> FormResult {
        FormResult { form: self.param("form").to_owned(), fields: self.encoded.clone(), ..FormResult::default() }
    }

    pub fn beside_form(&self, notice: Notice) -> FormResult {
        FormResult { notice: Some(notice), ..self.as_typed() }
    }

    /// Returns to the form's page.
    pub fn finish(&self, outcome: Result<FormResult, Error>) -> PageResult {
        self.finish_on(&self.origin(), outcome)
    }

    pub fn finish_on(&self, page: &Address, outcome: Result<FormResult, Error>) -> PageResult {
        redirect_to_result(&self.leave(page, outcome)?)
    }

    /// Returns the address at which `page` shows the outcome.
    pub fn leave(&self, page: &Address, outcome: Result<FormResult, Error>) -> Result<Address, Error> {
        let result = match outcome {
            Ok(result) => result,
            Err(error) if self.origin.is_none() => return Err(error),
            Err(error) => {
                current_request::note_error(&error);
                self.beside_form(Notice::new(Tone::Bad, explain(&error)))
            }
        };
        Ok(self.form_results.keep(&self.caller.name, page, result, self.now()))
    }

    /// Whether it came from a page whose result is no longer kept.
    pub fn has_lost_its_subject(&self) -> bool {
        self.origin.is_some() && self.subject_of_origin().is_none()
    }

    /// What the form's page was showing.
    pub fn subject_of_origin(&self) -> Option<Subject> {
        self.form_results.find(&self.caller.name, self.origin.as_ref()?, self.now())?.0.subject
    }

    /// Changes what the form's page shows to someone who goes back to it.
    pub fn replace_subject_of_origin(&self, subject: Subject) {
        let result = FormResult { subject: Some(subject), ..FormResult::default() };
        self.form_results.replace(&self.caller.name, &self.origin(), result);
    }

    /// Another tab may have changed the session since the form's page was loaded.
    fn require_same_client(&self) -> Result<(), Error> {
        let name = &self.caller.name;
        if self.address.query.non_empty("as").is_none_or(|shown| shown == name) {
            return Ok(());
        }
        let detail = format!("nothing was done: this browser is now {name}, and the form was made for another client");
        Err(Error::new(Code::Forbidden, detail))
    }

    fn set_body(&mut self, body: Bytes) -> Result<(), Error> {
        if body.len() > MAX_FORM_BYTES {
            return Err(Error::new(Code::TooLarge, "nothing was done: the form is larger than 128 KiB"));
        }
        self.fields = FormData::parse(&body);
        self.encoded = body;
        Ok(())
    }
}

/// The fragment brings the message into view, wherever on the page it is.
pub fn redirect_to_result(address: &Address) -> PageResult {
    Ok(Redirect::to(&format!("{address}#message")).into_response())
}

pub struct SentWithRole<const ROLE: usize>(Submission);

impl<const ROLE: usize> FromRequest<AppState> for SentWithRole<ROLE> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Response> {
        let (parts, body) = request.into_parts();
        let origin = Address::from(&parts.uri).query.non_empty("from").map(Address::local);
        let caller = state.auth.authenticate(&parts.headers).map_err(|error| {
            current_request::note_error(&error);
            sign_in::after_unsent_form(origin.as_ref())
        })?;
        let admitted = Access::admit(state, caller.clone(), Role::ALL[ROLE]).map(drop);
        // Read even for a refusal, which must not lose what was typed.
        let body = read_body(body, &caller).await;
        let request = PageRequest::new(Access { state: state.clone(), caller }, &parts);
        let mut form = Submission { request, fields: FormData::default(), encoded: Bytes::new(), origin };
        let received = body.and_then(|body| form.set_body(body));
        match form.require_same_client().and(admitted).and(received) {
            Ok(()) => Ok(Self(form)),
            Err(error) => Err(form.finish(Err(error)).into_response()),
        }
    }
}

impl Deref for Submission {
    type Target = PageRequest;

    fn deref(&self) -> &PageRequest {
        &self.request
    }
}

impl<const ROLE: usize> Deref for SentWithRole<ROLE> {
    type Target = Submission;

    fn deref(&self) -> &Submission {
        &self.0
    }
}
