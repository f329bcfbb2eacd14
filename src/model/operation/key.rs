//! A client's name for one write, which lets it ask again without the write happening again.

use chrono::{DateTime, TimeDelta, Utc};

use crate::fingerprint::Fingerprint;

pub const KEY_LIFETIME: TimeDelta = TimeDelta::hours(24);
const MAX_KEY_BYTES: usize = 255;

#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    pub client: String,
    pub key: String,
    /// Of what was asked, to tell a repeat from another request under the same key.
    pub request: Fingerprint,
    /// When the request arrived.
    pub at: DateTime<Utc>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidKey {
    #[error("the idempotency key is not UTF-8 text")]
    NotText,
    #[error("an idempotency key is 1 to {MAX_KEY_BYTES} bytes long; a random UUID is a good one")]
    Length,
}

impl IdempotencyKey {
    /// Takes the key bare or in quotes, as the header's specification writes it.
    pub fn new(client: &str, key: &[u8], request: Fingerprint, at: DateTime<Utc>) -> Result<Self, InvalidKey> {
        let key = std::str::from_utf8(key).map_err(|_| InvalidKey::NotText)?.trim();
        let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key);
        if key.is_empty() || key.len() > MAX_KEY_BYTES {
            return Err(InvalidKey::Length);
        }
        Ok(Self { client: client.to_owned(), key: key.to_owned(), request, at })
    }
}
