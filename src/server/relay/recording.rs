//! A request's body that can be sent again, to another replica.
//!
//! It is read only as fast as the door takes it, apart from what fits in the link's window. So the
//! door's own limits on bodies hold.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;

/// More than a link takes of a request that the other replica has not begun to read.
const MAX_KEPT_BYTES: usize = 512 * 1024;
/// HTTP/2 asks for one piece more than it can send. So a playback that is given in one piece would read on each time.
const PIECE_BYTES: usize = 16 * 1024;

pub struct Recording(Arc<Mutex<Tape>>);

struct Tape {
    source: Body,
    /// All that has been read, as a copy. Absent once that is too much, or the source has failed.
    kept: Option<Vec<u8>>,
    has_ended: bool,
    /// Only the latest playback may read on.
    playbacks: u32,
}

struct Playback {
    tape: Arc<Mutex<Tape>>,
    number: u32,
    /// What earlier playbacks have read, until this one has given it too.
    start: Bytes,
}

impl Recording {
    pub fn new(source: Body) -> Self {
        let tape = Tape { has_ended: source.is_end_stream(), source, kept: Some(Vec::new()), playbacks: 0 };
        Self(Arc::new(tape.into()))
    }

    /// The body from its start, if that is still known.
    pub fn play(&self) -> Option<Body> {
        let mut tape = self.0.lock();
        let start = Bytes::from(tape.kept.clone()?);
        if tape.has_ended {
            return Some(start.into());
        }
        tape.playbacks += 1;
        Some(Body::new(Playback { tape: self.0.clone(), number: tape.playbacks, start }))
    }

    pub fn whole(&self) -> Option<Vec<u8>> {
        let tape = self.0.lock();
        tape.kept.clone().filter(|_| tape.has_ended)
    }
}

impl HttpBody for Playback {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if !self.start.is_empty() {
            let length = self.start.len().min(PIECE_BYTES);
            return Poll::Ready(Some(Ok(Frame::data(self.start.split_to(length)))));
        }
        let mut tape = self.tape.lock();
        if tape.playbacks != self.number {
            return Poll::Ready(Some(Err(axum::Error::new("the request has been sent elsewhere"))));
        }
        let frame = ready!(Pin::new(&mut tape.source).poll_frame(context));
        let data = frame.iter().flatten().find_map(Frame::data_ref).map_or(&[][..], |data| data);
        let has_failed = matches!(frame, Some(Err(_)));
        tape.kept.take_if(|kept| has_failed || kept.len() + data.len() > MAX_KEPT_BYTES);
        tape.kept.iter_mut().for_each(|kept| kept.extend_from_slice(data));
        tape.has_ended = frame.is_none() || tape.source.is_end_stream();
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.tape.lock().source.size_hint().exact();
        rest.map(|rest| SizeHint::with_exact(rest + self.start.len() as u64)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    fn in_chunks(chunks: Vec<Vec<u8>>) -> Recording {
        Recording::new(Body::from_stream(futures::stream::iter(chunks.into_iter().map(Ok::<_, axum::Error>))))
    }

    #[tokio::test]
    async fn a_body_that_was_partly_sent_is_sent_whole_again_and_only_there() {
        let recording = in_chunks(vec![b"one ".into(), b"two ".into(), b"three".into()]);
        let mut first = recording.play().unwrap();
        first.frame().await.unwrap().unwrap();
        assert_eq!(recording.whole(), None);
        let second = recording.play().unwrap();
        assert!(first.frame().await.unwrap().is_err());
        assert_eq!(second.collect().await.unwrap().to_bytes(), "one two three");
        assert_eq!(recording.play().unwrap().collect().await.unwrap().to_bytes(), "one two three");
        assert_eq!(recording.whole().unwrap(), b"one two three");
    }

    #[tokio::test]
    async fn a_large_body_is_sent_whole_but_not_kept() {
        let recording = in_chunks(vec![vec![0; MAX_KEPT_BYTES]; 2]);
        assert_eq!(recording.play().unwrap().collect().await.unwrap().to_bytes().len(), 2 * MAX_KEPT_BYTES);
        assert!(recording.play().is_none() && recording.whole().is_none());
    }
}
