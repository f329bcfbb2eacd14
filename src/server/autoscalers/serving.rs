//! What every port and connection shares, and the id, span and log line of each call.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Request, Response};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::AppState;
use crate::api::autoscaler::{self, Door, Reply};
use crate::api::current_request::{self, RequestId};
use crate::config::AutoscalerSettings;
use crate::error::{Code, Error};
use crate::request_span;
use crate::server::relay::{Origin, Relay};
use crate::server::request_log::RequestLog;
use crate::server::stack::X_REQUEST_ID;

pub struct Serving {
    pub state: AppState,
    pub log_all_requests: AtomicBool,
    pub stop: CancellationToken,
    /// Holds the accepting tasks too.
    pub connections: TaskTracker,
    /// Present on a replica.
    pub relay: Option<Arc<Relay>>,
    /// By name, so that calls through other replicas count against the same limits.
    pub doors: Mutex<HashMap<String, Weak<Door>>>,
}

pub fn is_read(head: &Parts, _: Option<&[u8]>) -> bool {
    autoscaler::is_read(head.uri.path())
}

impl Serving {
    pub(super) fn open_door(&self, autoscaler: &AutoscalerSettings) -> Arc<Door> {
        let door = Arc::new(Door::new(&self.state, autoscaler));
        let mut doors = self.doors.lock();
        doors.retain(|_, door| door.strong_count() > 0);
        doors.insert(autoscaler.name.clone(), Arc::downgrade(&door));
        door
    }

    /// For a call on one of this gateway's own ports.
    pub(super) async fn take(
        &self,
        door: Result<&Door, &Error>,
        peer: SocketAddr,
        call: Request<Body>,
    ) -> Response<Body> {
        let (Ok(door), Some(relay)) = (door, &self.relay) else {
            return self.answer(door, peer, call, Duration::ZERO).await;
        };
        let origin = Origin { peer, autoscaler: Some(door.name().to_owned()) };
        match relay.answer(call, origin, is_read, |call, waited| self.answer(Ok(door), peer, call, waited)).await {
            Ok(response) => response,
            Err(call) => {
                self.answer(Err(&call.error), peer, Request::from_parts(call.head, Body::empty()), Duration::ZERO).await
            }
        }
    }

    /// For a call that another replica has found to be this autoscaler's.
    pub async fn answer_as(
        &self,
        name: &str,
        peer: SocketAddr,
        call: Request<Body>,
        waited: Duration,
    ) -> Response<Body> {
        let door = self.doors.lock().get(name).and_then(Weak::upgrade);
        let unknown =
            || Error::new(Code::Forbidden, format!("the active replica's settings have no autoscaler `{name}`"));
        self.answer(door.ok_or_else(unknown).as_deref(), peer, call, waited).await
    }

    async fn answer(
        &self,
        door: Result<&Door, &Error>,
        peer: SocketAddr,
        call: Request<Body>,
        waited: Duration,
    ) -> Response<Body> {
        let Self { state, log_all_requests, .. } = self;
        let id = RequestId::random();
        let answer = async {
            let mut log = RequestLog::begin(&call, peer, state, log_all_requests.load(Ordering::Relaxed));
            let Reply { mut response, status } = match door {
                Err(error) => Reply::refusal(error),
                Ok(door) => {
                    let answering = pin!(AssertUnwindSafe(door.answer(call, waited)).catch_unwind());
                    let reply = request_span::scope(id.to_header(), answering).await;
                    reply.unwrap_or_else(|_| Reply::refusal(&Error::internal("a handler panicked")))
                }
            };
            let took = log.answered(status);
            if let Ok(door) = door {
                state.status.record_cloud_request(door.cloud(), status.as_u16(), Some(took));
            }
            response.headers_mut().insert(X_REQUEST_ID, id.to_header());
            response.map(Body::new)
        };
        current_request::scope(id.clone(), answer).await
    }
}
