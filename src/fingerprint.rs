//! A digest that tells whether content changed. It is the same in every process of one build, so entity tags
//! survive restarts.

use std::hash::{Hash, Hasher};

use aws_lc_rs::digest::{Context, SHA256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    pub fn of(content: &[u8]) -> Self {
        Self::of_parts([content])
    }

    /// Quicker than that of its JSON, but it may differ from one build to the next. Never store it.
    pub fn of_value(value: &impl Hash) -> Self {
        let mut bytes = HashedBytes(Vec::with_capacity(2048));
        value.hash(&mut bytes);
        Self::of(&bytes.0)
    }

    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Context::new(&SHA256);
        let mut pending = Vec::new();
        for part in parts {
            // The length keeps ("ab", "c") apart from ("a", "bc").
            pending.extend((part.as_ref().len() as u64).to_le_bytes());
            pending.extend_from_slice(part.as_ref());
            if pending.len() >= 4096 {
                digest.update(&pending);
                pending.clear();
            }
        }
        digest.update(&pending);
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&digest.finish().as_ref()[..16]);
        Self(bytes)
    }

    pub fn half(self) -> [u8; 8] {
        std::array::from_fn(|index| self.0[index])
    }
}

impl AsRef<[u8]> for Fingerprint {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

struct HashedBytes(Vec<u8>);

impl Hasher for HashedBytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(Fingerprint::of(&self.0).half())
    }
}
