//! What a key takes of a cache's capacity. Callers choose keys, so a key can outweigh its value.

use std::hash::{Hash, Hasher};

/// This much of a key weighs as much as one small value.
const KEY_BYTES_PER_UNIT: usize = 512;
/// About what it costs to hold one more part of a key, such as a string.
const PART_BYTES: usize = 16;

/// Hashing visits every byte of a key, so it measures keys of any type.
pub fn key_weight(key: &impl Hash) -> u64 {
    let mut bytes = ByteCount(0);
    key.hash(&mut bytes);
    (bytes.0 / KEY_BYTES_PER_UNIT) as u64
}

struct ByteCount(usize);

impl Hasher for ByteCount {
    fn write(&mut self, part: &[u8]) {
        self.0 += PART_BYTES + part.len();
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}
