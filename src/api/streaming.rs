//! Bodies that are written a chunk at a time as the client reads them, so that no request holds a
//! copy of the whole.

use std::convert::Infallible;
use std::ops::Range;

use axum::body::Body;
use futures::{FutureExt, StreamExt, stream};

const CHUNK_BYTES: usize = 64 * 1024;
/// Enough for one instance, which is all that most replies hold.
const FIRST_CAPACITY: usize = 8 * 1024;

/// `head`, then whatever `write_item` appends for each index in `items`, then `tail`.
pub fn streamed_body(
    head: String,
    items: Range<usize>,
    tail: String,
    write_item: impl Fn(usize, &mut Vec<u8>) + Send + 'static,
) -> Body {
    let mut chunks = Chunks { items, write_item, tail: Some(tail) };
    let mut first = Vec::with_capacity(FIRST_CAPACITY);
    first.extend_from_slice(head.as_bytes());
    let first = chunks.fill(first);
    // A body of one chunk is sent with its length.
    if chunks.is_finished() {
        return first.into();
    }
    // Unpacking a chunk's records takes time, and a quick client would keep its thread from all others.
    let later = stream::iter(chunks).then(|chunk| tokio::task::yield_now().map(|()| chunk));
    Body::from_stream(stream::iter([first]).chain(later).map(Ok::<_, Infallible>))
}

struct Chunks<W> {
    items: Range<usize>,
    write_item: W,
    /// Taken when it has been written.
    tail: Option<String>,
}

impl<W: Fn(usize, &mut Vec<u8>)> Chunks<W> {
    fn fill(&mut self, mut chunk: Vec<u8>) -> Vec<u8> {
        while chunk.len() < CHUNK_BYTES {
            let Some(index) = self.items.next() else {
                chunk.extend_from_slice(self.tail.take().unwrap_or_default().as_bytes());
                break;
            };
            (self.write_item)(index, &mut chunk);
        }
        chunk
    }

    fn is_finished(&self) -> bool {
        self.tail.is_none()
    }
}

impl<W: Fn(usize, &mut Vec<u8>)> Iterator for Chunks<W> {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.is_finished() {
            return None;
        }
        // With room for the item that crosses the limit.
        Some(self.fill(Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 4)))
    }
}
