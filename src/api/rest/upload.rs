//! Reads request bodies, bounded in size, in time, and in how many large ones any caller can hold at once.

use std::collections::VecDeque;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::auth::{Caller, MAX_LARGE_BODIES};
use crate::error::{Code, Error};

/// Up to this size a body costs little beside its connection, so such bodies are not counted.
const SMALL_BODY_BYTES: usize = 16 * 1024;
const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A large body is left unread until fewer than [`MAX_LARGE_BODIES`] of this caller's are arriving.
pub async fn read_body(body: Body, caller: &Caller) -> Result<Bytes, Error> {
    let upload = Upload::new(body)?;
    if upload.is_stated_small() {
        return upload.finish().await;
    }
    let crowded = |_| Error::new(Code::Overloaded, "too many of this client's large bodies are arriving at once");
    let _place = timeout_at(upload.deadline, caller.large_bodies.acquire()).await.map_err(crowded)?;
    upload.finish().await
}

/// For a body that anyone may send.
pub async fn read_small_body(body: Body) -> Result<Bytes, Error> {
    let too_large = || Error::new(Code::TooLarge, "the body is larger than 16 KiB");
    if body.size_hint().lower() > SMALL_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut upload = Upload::new(body)?;
    if upload.ends_within(SMALL_BODY_BYTES).await? { Ok(upload.received.into()) } else { Err(too_large()) }
}

/// The large bodies whose senders are unproven, because a signature can be checked only against the whole body.
///
/// One more ends the oldest. If it waited or were refused, forgeries that never finish would keep real clients out.
#[derive(Default)]
pub struct UnverifiedBodies {
    oldest_first: Mutex<VecDeque<CancellationToken>>,
}

impl UnverifiedBodies {
    pub async fn read(&self, body: Body) -> Result<Bytes, Error> {
        let mut upload = Upload::new(body)?;
        // By what has arrived and not by the stated length, so that headers alone displace nobody.
        if upload.ends_within(SMALL_BODY_BYTES).await? {
            return Ok(upload.received.into());
        }
        let ended = self.make_room();
        let _leave = ended.drop_guard_ref();
        let displaced = || Error::new(Code::Overloaded, "too many large bodies are arriving at once; try again");
        ended.run_until_cancelled(upload.finish()).await.ok_or_else(displaced)?
    }

    fn make_room(&self) -> CancellationToken {
        let mut arriving = self.oldest_first.lock();
        arriving.retain(|body| !body.is_cancelled());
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

struct Upload {
    body: Body,
    /// A copy, since a list of one-byte chunks would take many times their size.
    received: Vec<u8>,
    deadline: Instant,
}

impl Upload {
    fn new(body: Body) -> Result<Self, Error> {
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        Ok(Self { body, received: Vec::new(), deadline: Instant::now() + BODY_TIMEOUT })
    }

    fn is_stated_small(&self) -> bool {
        self.body.size_hint().upper().is_some_and(|length| length <= SMALL_BODY_BYTES as u64)
    }

    async fn finish(mut self) -> Result<Bytes, Error> {
        // Growing by doubling would take up to twice the limit.
        self.received.reserve_exact(self.body.size_hint().lower() as usize);
        if self.ends_within(MAX_BODY_BYTES).await? { Ok(self.received.into()) } else { Err(too_large()) }
    }

    /// Reads until the body ends, or until more than `limit` bytes have arrived.
    async fn ends_within(&mut self, limit: usize) -> Result<bool, Error> {
        let late = |_| Error::new(Code::RequestTimeout, "the body did not arrive within 10 seconds");
        while self.received.len() <= limit {
            let Some(frame) = timeout_at(self.deadline, self.body.frame()).await.map_err(late)? else {
                return Ok(true);
            };
            let frame = frame.map_err(|error| Error::invalid(format!("the body could not be read: {error}")))?;
            self.received.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(false)
    }
}

fn too_large() -> Error {
    Error::new(Code::TooLarge, "the body is larger than 1 MiB; split the request")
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
