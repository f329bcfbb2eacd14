//! Trades a token for a session cookie. The token is never sent back, not even in a form that failed.

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};

use super::response::{PageResult, render, render_error};
use super::view::{Address, FormData, Frame};
use crate::api::body::read_small_body;
use crate::api::{AppState, current_request};
use crate::config::Role;
use crate::error::{Code, Error};
use crate::request_span;

/// Even with every byte escaped, the address to return to must leave room for the token in a small body.
const MAX_NEXT_BYTES: usize = 4096;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    frame: Frame,
    next: &'a str,
    refused: bool,
    /// A link from another site, such as an alert's, arrives without the cookie even when there is one.
    may_have_session: bool,
}

pub async fn show(uri: Uri, headers: HeaderMap) -> PageResult {
    let query = Address::from(&uri).query;
    render(&SignIn {
        frame: Frame::bare("Sign in"),
        next: local_path(query.get("next")),
        refused: false,
        may_have_session: headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site"),
    })
}

pub async fn sign_in(State(state): State<AppState>, headers: HeaderMap, body: Body) -> PageResult {
    let form = FormData::parse(&read_small_body(body).await?);
    let next = local_path(form.get("next"));
    let token = pasted_token(form.get("token"));
    let Some(caller) = state.auth.callers().by_token(token).cloned() else {
        return refuse(next);
    };
    current_request::note_caller(&caller, Role::Read);
    request_span::current().in_scope(|| tracing::info!(client = caller.name, "signed in to the dashboard"));
    let over_tls = is_over_tls(&state, &headers);
    state.auth.sessions.close(&headers, over_tls);
    let cookie = state.auth.sessions.open(&caller, token, over_tls)?;
    state.auth.sessions.save().await;
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

/// Without what copying it from a file or from a header adds.
fn pasted_token(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    text.strip_prefix("Bearer ").unwrap_or(text).trim()
}

fn refuse(next: &str) -> PageResult {
    let page = SignIn { frame: Frame::bare("Sign in"), next, refused: true, may_have_session: false };
    let response = render_error(&page, &Error::new(Code::Unauthenticated, ""))?;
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

/// `wanted`, unless a browser could read it as an address on another site, or it is too long for the form.
fn local_path(wanted: &str) -> &str {
    let is_plain =
        wanted.len() <= MAX_NEXT_BYTES && wanted.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && wanted.starts_with('/') && !wanted.starts_with("//") { wanted } else { "/" }
}
