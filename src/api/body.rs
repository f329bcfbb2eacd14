//! Reads request bodies, bounded in size, in time, and in how many large ones any caller can hold at once.
//!
//! The limits wrap a body here and not in the server's stack. So a request is authenticated before
//! its size is judged, and each door refuses it in its own format.

use std::collections::VecDeque;
use std::pin::Pin;
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower_http::timeout::{DeadlineBody, TimeoutError};

use super::AppState;
use crate::auth::{Caller, MAX_LARGE_BODIES};
use crate::error::{Code, Error};

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A small body costs little beside its connection, so small ones are not counted.
const SMALL: SizeLimit = SizeLimit { bytes: 16 * 1024, refusal: "the body is larger than 16 KiB" };
const LARGE: SizeLimit = SizeLimit { bytes: 1 << 20, refusal: "the body is larger than 1 MiB; split the request" };

/// Checks the credentials itself, so that no route can read a stranger's body by the order of its extractors.
pub async fn read_authenticated_body(request: Request, state: &AppState) -> Result<Bytes, Error> {
    let caller = state.auth.authenticate(request.headers())?;
    read_body(request.into_body(), &caller).await
}

/// A large body is left unread until fewer than [`MAX_LARGE_BODIES`] of this caller's are arriving.
pub async fn read_body(body: Body, caller: &Caller) -> Result<Bytes, Error> {
    let is_stated_small = body.size_hint().upper().is_some_and(|length| length <= SMALL.bytes as u64);
    let upload = Upload::new(body, LARGE)?;
    if is_stated_small {
        return upload.finish().await;
    }
    let Ok(_permit) = timeout(BODY_TIMEOUT, caller.large_bodies.acquire()).await else {
        return Err(Error::new(Code::Overloaded, "too many of this client's large bodies are arriving at once"));
    };
    upload.finish().await
}

/// For a body that anyone may send.
pub async fn read_small_body(body: Body) -> Result<Bytes, Error> {
    Upload::new(body, SMALL)?.finish().await
}

/// The large bodies of senders who are not yet authenticated, because their signature covers the whole body.
///
/// One past the limit cancels the oldest. If it waited or were refused, forgeries that never finish
/// would keep real clients out.
#[derive(Default)]
pub struct UnverifiedBodies {
    oldest_first: Mutex<VecDeque<CancellationToken>>,
}

impl UnverifiedBodies {
    pub async fn read(&self, body: Body) -> Result<Bytes, Error> {
        let mut upload = Upload::new(body, LARGE)?;
        // By what has arrived and not by the stated length, so that headers alone displace nobody.
        while upload.received.len() <= SMALL.bytes {
            if !upload.read_more().await? {
                return Ok(upload.received.into());
            }
        }
        let place = self.take_place();
        let _free_place = place.drop_guard_ref();
        let displaced = || Error::new(Code::Overloaded, "too many large bodies are arriving at once; try again");
        place.run_until_cancelled(upload.finish()).await.ok_or_else(displaced)?
    }

    /// The token is cancelled when the place is lost, or to give it up.
    fn take_place(&self) -> CancellationToken {
        let mut arriving = self.oldest_first.lock();
        arriving.retain(|place| !place.is_cancelled());
        if arriving.len() == MAX_LARGE_BODIES
            && let Some(oldest) = arriving.pop_front()
        {
            oldest.cancel();
        }
        let newest = CancellationToken::new();
        arriving.push_back(newest.clone());
        newest
    }
}

#[derive(Clone, Copy)]
struct SizeLimit {
    bytes: usize,
    refusal: &'static str,
}

struct Upload {
    body: Pin<Box<DeadlineBody<Limited<Body>>>>,
    limit: SizeLimit,
    /// A copy, since a list of one-byte chunks would take many times their size.
    received: Vec<u8>,
}

impl Upload {
    fn new(body: Body, limit: SizeLimit) -> Result<Self, Error> {
        if body.size_hint().lower() > limit.bytes as u64 {
            return Err(Error::new(Code::TooLarge, limit.refusal));
        }
        let body = DeadlineBody::new(BODY_TIMEOUT, Limited::new(body, limit.bytes));
        Ok(Self { body: Box::pin(body), limit, received: Vec::new() })
    }

    async fn finish(mut self) -> Result<Bytes, Error> {
        // Growing by doubling would take up to twice the limit.
        self.received.reserve_exact(self.body.size_hint().lower() as usize);
        while self.read_more().await? {}
        Ok(self.received.into())
    }

    /// False at the end of the body.
    async fn read_more(&mut self) -> Result<bool, Error> {
        let Some(frame) = self.body.frame().await else { return Ok(false) };
        let frame = frame.map_err(|cause| self.explain(&cause))?;
        self.received.extend_from_slice(&frame.into_data().unwrap_or_default());
        Ok(true)
    }

    fn explain(&self, cause: &BoxError) -> Error {
        if cause.is::<LengthLimitError>() {
            Error::new(Code::TooLarge, self.limit.refusal)
        } else if cause.is::<TimeoutError>() {
            Error::new(Code::RequestTimeout, "the body did not arrive within 10 seconds")
        } else {
            Error::invalid(format!("the body could not be read: {cause}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_of_no_stated_length_is_still_bounded_in_size_and_time() {
        let bodies = UnverifiedBodies::default();
        let endless = futures::stream::repeat(Ok::<_, std::convert::Infallible>(Bytes::from(vec![b' '; 4096])));
        assert_eq!(bodies.read(Body::from_stream(endless)).await.unwrap_err().code, Code::TooLarge);
        let stalled = futures::stream::pending::<Result<Bytes, std::convert::Infallible>>();
        assert_eq!(bodies.read(Body::from_stream(stalled)).await.unwrap_err().code, Code::RequestTimeout);
    }
}
