//! A request on a replica: answered here while it is active, and otherwise passed on.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Method, Request, header};
use axum::response::Response;
use futures::FutureExt;

use super::{ConnectionStack, X_REQUEST_ID};
use crate::api::{current_request, wait};
use crate::server::capacity;
use crate::server::relay::{Origin, Relay, Unanswered};
use crate::server::request_log::RequestLog;

/// For the active replica to end a wait by itself.
const WAIT_MARGIN: Duration = Duration::from_secs(2);

impl ConnectionStack<'_> {
    /// Each replica speaks for itself in its probes and metrics, so that a scraper counts nothing twice.
    pub async fn handle_as_replica(&self, relay: &Relay, request: Request<Body>) -> Result<Response, Infallible> {
        let path = request.uri().path();
        let is_own = request.uri().authority().is_none() && (capacity::is_probe(path) || path == "/metrics");
        if is_own || (self.peer.is_past_limit && !capacity::is_probe(path)) {
            return self.handle(request).await;
        }
        let may_wait =
            request.method() == Method::GET && request.uri().authority().is_none() && wait::is_offered_at(path);
        let answered = match wait::requested(request.headers()).filter(|_| may_wait) {
            Some(limit) => Box::pin(self.relay_waiting(relay, request.into_parts().0, limit)).await,
            None => self.relay(relay, request).await,
        };
        Ok(match answered {
            Ok(response) => response,
            Err(unanswered) => self.refuse(*unanswered).await,
        })
    }

    async fn relay(&self, relay: &Relay, request: Request<Body>) -> Result<Response, Box<Unanswered>> {
        let origin = Origin { peer: self.peer.address, autoscaler: None };
        let own_door = |request, _| self.handle(request).map(|Ok(response)| response);
        relay.answer(request, origin, self.stack.doors.is_read, own_door).await
    }

    /// Asks again without the wait if this replica stops, or if a takeover has lost the wait or begun it anew.
    async fn relay_waiting(
        &self,
        relay: &Relay,
        mut head: Parts,
        limit: Duration,
    ) -> Result<Response, Box<Unanswered>> {
        let waiting = self.relay(relay, Request::from_parts(head.clone(), Body::empty()));
        let answered = tokio::select! {
            biased;
            answered = waiting => answered.ok(),
            () = self.stack.state.waiters.dismissed() => None,
            // A read that refuses the cache may just be slow, and asking again would call the cloud again.
            () = tokio::time::sleep(limit + WAIT_MARGIN), if !head.headers.contains_key(header::CACHE_CONTROL) => None,
        };
        if let Some(response) = answered {
            return Ok(response);
        }
        head.headers.remove(wait::PREFER);
        self.relay(relay, Request::from_parts(head, Body::empty())).await
    }

    async fn refuse(&self, Unanswered { head, error }: Unanswered) -> Response {
        let id = self.stack.request_id(&head.headers);
        let refuse = async {
            let mut response = (self.stack.doors.refusal)(&head, error);
            let request = Request::from_parts(head, ());
            let mut log = RequestLog::begin(&request, self.peer.address, &self.stack.state, false);
            let took = log.answered(response.status());
            self.stack.state.status.record_request(log.path(), response.status().as_u16(), Some(took));
            response.headers_mut().insert(X_REQUEST_ID, id.to_header());
            response
        };
        current_request::scope(id.clone(), refuse).await
    }
}
