//! Trades a token for a session cookie. The token is never sent back, not even in a form that failed.

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};

use super::view::{Address, Fields, Frame};
use super::visit::{Page, render, render_with};
use crate::api::rest::AppState;
use crate::api::rest::upload::read_small_body;
use crate::error::{Code, Error};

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

pub async fn ask(uri: Uri, headers: HeaderMap) -> Page {
    let query = Address::from(&uri).query;
    let may_have_session = headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site");
    render(&SignIn {
        frame: Frame::bare("Sign in"),
        next: local_path(query.get("next")),
        refused: false,
        may_have_session,
    })
}

pub async fn sign_in(State(state): State<AppState>, headers: HeaderMap, body: Body) -> Page {
    let form = Fields::parse(&read_small_body(body).await?);
    let pasted = form.get("token").trim_start_matches('\u{feff}').trim();
    let next = local_path(form.get("next"));
    let Some(caller) = state.auth.by_token(pasted.strip_prefix("Bearer ").unwrap_or(pasted).trim()) else {
        let refusal = Error::new(Code::Unauthenticated, "");
        let page = render_with(
            &SignIn { frame: Frame::bare("Sign in"), next, refused: true, may_have_session: false },
            Some(&refusal),
        )?;
        return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], page).into_response());
    };
    tracing::info!(client = caller.name, "signed in to the dashboard");
    let over_tls = is_over_tls(&state, &headers);
    state.auth.sessions.close(&headers, over_tls);
    Ok(([(header::SET_COOKIE, state.auth.sessions.open(caller, over_tls)?)], Redirect::to(next)).into_response())
}

pub async fn sign_out(State(state): State<AppState>, headers: HeaderMap) -> Response {
    let cookie = state.auth.sessions.close(&headers, is_over_tls(&state, &headers));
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
