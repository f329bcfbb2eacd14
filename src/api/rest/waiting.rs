//! Reads that wait until what they read differs from the caller's copy.
//!
//! The first read is an ordinary one. After it a waiter holds no cloud and calls none: it looks at what the gateway
//! has, each time that may have changed. Only a client's `max_age` can make it end with a read. The server turns a last
//! reply that is unchanged into a 304.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::OptionalFromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use utoipa::IntoParams;

use super::RestRequest;
use crate::api::cache_headers::includes_tag_of;
use crate::api::wait::{self, MayHaveWaited, PREFERENCE_APPLIED};
use crate::api::{AppState, Problem, current_request};
use crate::clock::Moment;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes what `Wait` reads")]
pub struct PreferParameter {
    /// `wait=N`, with `If-None-Match`: answer when that tag no longer holds, or with 304 after N seconds, 60 at most.
    /// The reply's `Preference-Applied` confirms it.
    #[param(rename = "Prefer", nullable = false)]
    prefer: Option<String>,
}

/// Something that a read can wait on.
#[async_trait]
pub trait Watched: Send + Sync + 'static {
    /// It must call no cloud.
    async fn look(&self, request: &RestRequest) -> Result<Look, Problem>;

    /// Makes what the gateway has as recent as the client's `max_age` demands.
    async fn meet_max_age(&self, _: &RestRequest) -> Result<(), Problem> {
        Ok(())
    }
}

pub struct Look {
    pub reply: Response,
    /// Completes when `reply` may be outdated. Make it first, or a change in between is missed.
    pub changed: BoxFuture<'static, ()>,
}

/// A request's wish to wait. Extract it as an `Option`.
pub struct Wait {
    limit: Duration,
    due: Moment,
    headers: HeaderMap,
}

impl OptionalFromRequestParts<AppState> for Wait {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Option<Self>, Infallible> {
        let clock = &state.fleet.shared.clock;
        let from_now = |limit| Self { limit, due: clock.moment() + limit, headers: parts.headers.clone() };
        Ok(wait::requested(&parts.headers).map(from_now))
    }
}

impl Wait {
    /// `first` if the caller lacks it, and otherwise the first reply that differs, or the last in the time allowed.
    ///
    /// Boxed, to keep the future of a read that does not wait small.
    pub fn for_change(
        self,
        first: Response,
        request: RestRequest,
        watched: impl Watched,
    ) -> BoxFuture<'static, Response> {
        Box::pin(async move {
            let must_wait = self.is_unchanged(&first) && !self.limit.is_zero();
            let mut reply = if must_wait { self.watch(request, watched).await.into_response() } else { first };
            let applied = HeaderValue::try_from(format!("wait={}", self.limit.as_secs()));
            reply.headers_mut().insert(PREFERENCE_APPLIED, applied.expect("digits are valid in a header"));
            reply.extensions_mut().insert(MayHaveWaited);
            reply
        })
    }

    async fn watch(&self, mut request: RestRequest, watched: impl Watched) -> Result<Response, Problem> {
        let state = request.state.clone();
        let _permit = state.waiters.admit(&request.caller.name)?;
        current_request::note_waiting();
        let time_is_up = state.fleet.shared.clock.sleep_until(self.due);
        let mut over = pin!(async {
            tokio::select! {
                () = time_is_up => {}
                () = state.waiters.dismissed() => {}
            }
        });
        let mut is_over = over.as_mut().now_or_never().is_some();
        loop {
            // A reload may have revoked the token, or narrowed its scope.
            request.authenticate_again(&self.headers)?;
            let Look { reply, changed } = watched.look(&request).await?;
            if is_over || !self.is_unchanged(&reply) {
                if request.caller.max_age.is_none() {
                    return Ok(reply);
                }
                watched.meet_max_age(&request).await?;
                return Ok(watched.look(&request).await?.reply);
            }
            drop(reply);
            is_over = tokio::select! {
                biased;
                () = &mut over => true,
                () = changed => false,
            };
        }
    }

    fn is_unchanged(&self, reply: &Response) -> bool {
        self.headers.get(header::IF_NONE_MATCH).is_some_and(|held| includes_tag_of(held, reply.headers()))
    }
}
