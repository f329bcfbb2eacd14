//! Trades a token for a session cookie. The token is never sent back, not even in a form that failed.

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};

use super::request::ReadPage;
use super::response::{PageResult, render, render_error};
use super::view::{Address, FormData, Frame};
use crate::api::body::read_small_body;
use crate::api::{AppState, current_request};
use crate::auth::cookie_values;
use crate::config::Role;
use crate::error::{Code, Error};
use crate::request_span;

/// Says why a form led to the sign-in page. Nothing is kept for a stranger, and a link cannot set a cookie.
const REASON_COOKIE: &str = "fleetgate_sign_in";

#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Reason {
    SessionEnded,
    UnknownToken,
}

impl Reason {
    fn text(self) -> &'static str {
        match self {
            Self::SessionEnded => "Your session had ended, so nothing was done. Sign in to return to the form.",
            Self::UnknownToken => "This token belongs to no configured client.",
        }
    }
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    frame: Frame,
    next: Address,
    reason: Option<Reason>,
    /// A link from another site, such as an alert's, arrives without the cookie even when there is one.
    may_have_session: bool,
}

pub async fn show(uri: Uri, headers: HeaderMap) -> PageResult {
    let reason = cookie_values(&headers, REASON_COOKIE).find_map(|value| str::from_utf8(value).ok()?.parse().ok());
    let page = render(&SignIn {
        frame: Frame::bare("Sign in"),
        next: Address::local(Address::from(&uri).query.get("next")),
        reason,
        may_have_session: headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site"),
    })?;
    Ok((reason.map(|_| [(header::SET_COOKIE, reason_cookie("", 0))]), page).into_response())
}

/// The answer to a form that came without a session. Signing in leads back to its page, and sends nothing.
pub fn after_unsent_form(page: Option<&Address>) -> Response {
    redirect_with(Reason::SessionEnded, page)
}

fn redirect_with(reason: Reason, next: Option<&Address>) -> Response {
    let cookie = [(header::SET_COOKIE, reason_cookie(&reason.to_string(), 60))];
    (cookie, Redirect::to(&Address::of_sign_in(next).to_string())).into_response()
}

fn reason_cookie(value: &str, seconds: u32) -> String {
    format!("{REASON_COOKIE}={value}; Path=/sign-in; Max-Age={seconds}; HttpOnly; SameSite=Strict")
}

/// The name of the client that this browser is. An open page compares it with its own.
pub async fn visitor(request: ReadPage) -> String {
    request.caller.name.clone()
}

pub async fn sign_in(State(state): State<AppState>, headers: HeaderMap, body: Body) -> PageResult {
    let form = FormData::parse(&read_small_body(body).await?);
    let next = Address::local(form.get("next"));
    let token = pasted_token(form.get("token"));
    let Some(caller) = state.auth.callers().by_token(token).cloned() else {
        return refuse(next, form.non_empty("next").is_some());
    };
    current_request::note_caller(&caller, Role::Read);
    request_span::current().in_scope(|| tracing::info!(client = caller.name, "signed in to the dashboard"));
    let over_tls = is_over_tls(&state, &headers);
    state.auth.sessions.close(&headers, over_tls);
    let cookie = state.auth.sessions.open(&caller, token, over_tls)?;
    state.auth.sessions.save().await;
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&next.to_string())).into_response())
}

/// Without what copying it from a file or from a header adds.
fn pasted_token(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    text.strip_prefix("Bearer ").unwrap_or(text).trim()
}

fn refuse(next: Address, came_from_page: bool) -> PageResult {
    let error = Error::new(Code::Unauthenticated, "");
    if came_from_page {
        current_request::note_error(&error);
        return Ok(redirect_with(Reason::UnknownToken, Some(&next)));
    }
    let reason = Some(Reason::UnknownToken);
    let response =
        render_error(&SignIn { frame: Frame::bare("Sign in"), next, reason, may_have_session: false }, &error)?;
    Ok(([(header::WWW_AUTHENTICATE, "Bearer")], response).into_response())
}

pub async fn sign_out(State(state): State<AppState>, headers: HeaderMap) -> Response {
    let cookie = state.auth.sessions.close(&headers, is_over_tls(&state, &headers));
    state.auth.sessions.save().await;
    ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}

/// Behind a proxy that ends TLS, only the browser's `Origin` tells.
fn is_over_tls(state: &AppState, headers: &HeaderMap) -> bool {
    state.tls || headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"))
}
