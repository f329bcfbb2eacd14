//! Takes each request of a replica to the active one, which may be itself.
//!
//! Whole requests are passed, and not connections, so that a client's connection outlives a
//! takeover. A request waits while no replica is active. It is sent again only if it is a read, or
//! if the replica that got it says that it did nothing.

pub mod envelope;
mod keys;
pub mod link;
mod recording;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Request, Response};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::envelope::{Greeting, Origin};
pub use self::keys::Keys;
pub use self::link::Link;
use self::link::Sent;
use self::recording::Recording;
use self::routes::{Route, Routes};
use crate::config::ReplicaSettings;
use crate::error::{Code, Error, Remedy};
use crate::meter::Counter;

/// How much longer than the lease a request waits for an active replica. It covers a slow handover.
const HOLD_MARGIN: Duration = Duration::from_secs(20);
/// Of one read. A request that breaks each replica that gets it must not go round for ever.
const MAX_LOST_REPLIES: u32 = 3;

/// Whether a request changes nothing. It gets the body once all of that is known.
pub type IsRead = fn(&Parts, Option<&[u8]>) -> bool;

pub struct Relay {
    pub routes: Routes,
    pub keys: Keys,
    /// What this replica tells the others.
    pub greeting: Mutex<Greeting>,
    /// Notified when the lease may have moved, so that it is looked at early.
    pub lease_may_have_moved: Notify,
    pub forwarded: Arc<Counter>,
}

/// A request that no door answered.
pub struct Unanswered {
    pub head: Parts,
    pub error: Error,
}

impl Relay {
    pub fn new(settings: &ReplicaSettings) -> anyhow::Result<Self> {
        Ok(Self {
            routes: Routes::new(settings.lease + HOLD_MARGIN),
            keys: Keys::generate()?,
            greeting: Mutex::default(),
            lease_may_have_moved: Notify::new(),
            forwarded: Arc::default(),
        })
    }

    /// `own_door` also gets how long the request has waited.
    pub async fn answer<Answer: Future<Output = Response<Body>>>(
        &self,
        request: Request<Body>,
        origin: Origin,
        is_read: IsRead,
        own_door: impl Fn(Request<Body>, Duration) -> Answer,
    ) -> Result<Response<Body>, Box<Unanswered>> {
        let arrived = Instant::now();
        let (head, body) = request.into_parts();
        let body = Recording::new(body);
        let mut lost_replies = 0;
        let error = loop {
            let route = self.routes.find(is_read(&head, None), arrived).await;
            let sent = match (route, body.play()) {
                (Some(Route::Refused(error)), _) => break error,
                (Some(Route::Here(pass)), Some(body)) => {
                    let answer = own_door(Request::from_parts(head.clone(), body), arrived.elapsed());
                    pass.run(answer).await.map_or(Sent::Lost, Sent::Answered)
                }
                (Some(Route::There(link)), Some(body)) => self.forward(link, &head, body, &origin, arrived).await,
                (None, _) | (_, None) => break no_active_replica(),
            };
            match sent {
                Sent::Answered(response) => return Ok(response),
                Sent::Declined => {}
                Sent::Lost if is_read(&head, body.whole().as_deref()) => lost_replies += 1,
                Sent::Lost => break outcome_unknown(),
            }
            self.lease_may_have_moved.notify_one();
            if lost_replies == MAX_LOST_REPLIES || arrived.elapsed() > self.routes.hold_limit() {
                break no_active_replica();
            }
        };
        Err(Box::new(Unanswered { head, error }))
    }

    async fn forward(&self, link: Link, head: &Parts, body: Body, origin: &Origin, arrived: Instant) -> Sent {
        // Every part of the envelope has been a valid header or target already.
        let Ok(wrapped) = envelope::wrap_request(head, body, origin, arrived.elapsed()) else { return Sent::Lost };
        let sent = link.send(wrapped).await;
        if matches!(sent, Sent::Answered(_)) {
            self.forwarded.add(1);
        }
        sent
    }
}

fn no_active_replica() -> Error {
    let advice = "check PostgreSQL and the network between the replicas; this replica's log says which is at fault";
    Error::new(Code::StorageUnavailable, format!("no active replica can be reached, so nothing was done; {advice}"))
}

fn outcome_unknown() -> Error {
    let detail = "the active replica was lost before it answered, so the request may have taken effect";
    Error::new(Code::OutcomeUnknown, detail).with_remedy(Remedy::RepeatWithKey)
}
