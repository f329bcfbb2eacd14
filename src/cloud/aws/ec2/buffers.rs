//! Lets the pages of one listing reuse each other's memory.
//!
//! A page is megabytes, and having the system clear new memory for each would add half to the time of a crawl.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// It keeps as many as were ever in use at once, until it and all their bytes are dropped.
#[derive(Clone, Debug, Default)]
pub struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

impl Buffers {
    pub(super) fn take(&self, length: usize) -> Vec<u8> {
        let spare = self.0.lock().pop().filter(|spare| spare.capacity() >= length);
        // The next page may be a little longer.
        spare.unwrap_or_else(|| Vec::with_capacity(length + length / 4))
    }

    /// The buffer comes back when the bytes are dropped.
    pub(super) fn lend(&self, buffer: Vec<u8>) -> Bytes {
        Bytes::from_owner(Lent { buffer, owner: self.clone() })
    }
}

struct Lent {
    buffer: Vec<u8>,
    owner: Buffers,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.buffer.clear();
        self.owner.0.lock().push(std::mem::take(&mut self.buffer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_empty_once_its_bytes_are_dropped() {
        let buffers = Buffers::default();
        let mut first = buffers.take(100);
        first.extend_from_slice(b"page");
        let page = buffers.lend(first);
        let address = page.as_ptr();
        let other = buffers.take(100);
        assert_ne!(other.as_ptr(), address);
        drop(page);
        let again = buffers.take(110);
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }
}
