//! Carries a write's last moment, and its replica's term, down to the HTTP client. Between the
//! budget and the wire, a call may still wait seconds for its credentials and its connection.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::Instant;
use tower::BoxError;

use super::WriteConditions;
use crate::cloud::{CloudError, Kind};
use crate::flow::Term;

tokio::task_local! {
    static SEND_BY: (Instant, Option<Arc<Term>>);
}

pub(super) fn with_send_by<F: Future>(
    conditions: WriteConditions,
    call: F,
) -> impl Future<Output = F::Output> + use<F> {
    SEND_BY.scope((conditions.send_by, conditions.term.cloned()), call)
}

/// Asked just before a request is sent. Only a write can be too late. The error is `Busy`, so that
/// the write reads again and the cloud's health is not blamed.
///
/// With a term, the request's body must be sent as a [`BodyInTerm`].
pub fn require_in_time() -> Result<Option<Arc<Term>>, CloudError> {
    let Ok((send_by, term)) = SEND_BY.try_with(Clone::clone) else { return Ok(None) };
    if Instant::now() >= send_by {
        return Err(CloudError::new(Kind::Busy, "the write was signed too late, and was not sent"));
    }
    term.as_deref().map(require_valid).transpose()?;
    Ok(term)
}

fn require_valid(term: &Term) -> Result<(), CloudError> {
    let lapsed = || CloudError::new(Kind::Busy, "this replica's lease was not renewed, so the write was not sent");
    term.is_valid().then_some(()).ok_or_else(lapsed)
}

/// Fails unless the term is valid when the connection takes it, which is just before it is written.
/// So a replica that is paused while it connects sends no whole request when it wakes.
pub struct BodyInTerm<B> {
    pub body: B,
    pub term: Arc<Term>,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for BodyInTerm<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = std::task::ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| {
            require_valid(&self.term)?;
            frame.map_err(Into::into)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
