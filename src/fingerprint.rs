//! A digest that tells whether content changed. It is the same in every process, so entity tags
//! survive restarts.

use aws_lc_rs::digest::{Context, SHA256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    pub fn of(content: &[u8]) -> Self {
        Self::of_parts([content])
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
