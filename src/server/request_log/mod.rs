//! One line for each request that is refused, fails, writes or is abandoned.
//!
//! The line has no query, no header and no error detail, since any of them can hold a credential.

mod figures;

use std::borrow::Cow;
use std::net::SocketAddr;
use std::time::Duration;

use axum::http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use tokio::time::Instant;
use tracing::Level;

use crate::api::App;
use crate::api::current_request::{self, Notes};

/// Of any one text that a caller or a cloud chose.
const MAX_TEXT_BYTES: usize = 256;
/// What nginx logs when a caller leaves before the reply. It is never sent.
const CALLER_LEFT: u16 = 499;

/// Writes the line when it is dropped, so that a request whose caller leaves has one too.
///
/// It must live within [`current_request::scope`].
pub struct RequestLog<'a> {
    method: Method,
    uri: Uri,
    user_agent: Option<HeaderValue>,
    peer: SocketAddr,
    started: Instant,
    /// With `status`, set by [`Self::answered`].
    took: Duration,
    status: u16,
    state: &'a App,
    log_all: bool,
}

impl<'a> RequestLog<'a> {
    pub fn begin<B>(request: &Request<B>, peer: SocketAddr, state: &'a App, log_all: bool) -> Self {
        Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            user_agent: request.headers().get(header::USER_AGENT).cloned(),
            peer,
            started: Instant::now(),
            took: Duration::ZERO,
            status: CALLER_LEFT,
            state,
            log_all,
        }
    }

    pub fn path(&self) -> &str {
        self.uri.path()
    }

    /// Returns how long the request took.
    pub fn answered(&mut self, status: StatusCode) -> Duration {
        self.status = status.as_u16();
        self.took = self.started.elapsed();
        self.took
    }

    fn code<'n>(&self, notes: &'n Notes) -> Option<&'n str> {
        match self.status {
            CALLER_LEFT => Some("caller-left"),
            // The router answers this by itself on the doors that have no wording for it.
            405 => notes.error_code.as_deref().or(Some("method-not-allowed")),
            _ => notes.error_code.as_deref(),
        }
    }

    fn write(&self, notes: &Notes) {
        let id = current_request::id();
        let callers = self.state.auth.callers();
        // The level of an event must be a constant.
        macro_rules! line {
            ($level:expr) => {
                tracing::event!(
                    $level,
                    request_id = id.as_str(),
                    client = notes.caller.and_then(|lane| callers.name_of(lane)),
                    peer = %self.peer,
                    method = self.redacted(self.method.as_str()),
                    route = self.redacted(self.path()),
                    action = notes.action.as_deref().map(|action| self.redacted(action)),
                    status = self.status,
                    code = self.code(notes).map(shortened),
                    ms = self.took.as_micros() as f64 / 1000.0,
                    operation = notes.operation_id,
                    cloud_request_id = notes.cloud_request_id.as_deref().map(shortened),
                    "request"
                )
            };
        }
        if self.status >= 500 {
            line!(Level::WARN);
        } else {
            line!(Level::INFO);
        }
    }

    /// A caller's text, up to what a slip may have put there: a token, or a query.
    fn redacted(&self, text: &str) -> String {
        let token_start = self.state.auth.callers().find_token_start(text, MAX_TEXT_BYTES);
        match before_query(shortened(&text[..token_start.unwrap_or(text.len())])) {
            Cow::Borrowed(before_token) if token_start.is_some() => format!("{before_token}[token]"),
            kept => kept.into_owned(),
        }
    }
}

/// Cuts off a query whose `?` was lost or escaped. The text is borrowed if it has none.
fn before_query(text: &str) -> Cow<'_, str> {
    let query_start = ["&", "=", "%3F", "%3f"].iter().filter_map(|mark| text.find(mark)).min();
    query_start.map_or(text.into(), |start| format!("{}…", &text[..start]).into())
}

impl Drop for RequestLog<'_> {
    fn drop(&mut self) {
        if self.status == CALLER_LEFT {
            self.took = self.started.elapsed();
        }
        current_request::read_notes(|notes| {
            self.add_to_figures(notes);
            let went_wrong = self.status >= 400 || notes.error_code.is_some();
            if went_wrong || notes.is_write || self.log_all {
                self.write(notes);
            }
        });
    }
}

/// For a request that was refused before it could be parsed, and so has no id.
pub fn log_unparsed(peer: SocketAddr, error: &hyper::Error) {
    if error.is_parse() {
        let code = if error.is_parse_too_large() { "head-too-large" } else { "not-http" };
        tracing::info!(%peer, code, "request");
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
