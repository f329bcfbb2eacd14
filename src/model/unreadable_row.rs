//! A stored row that this program cannot make sense of.

use std::fmt::Display;

use serde::de::DeserializeOwned;

use crate::text::quoted;

/// It never stops the start. Whoever loads the row skips it if it is a cache, and refuses writes if
/// it is a guard.
#[derive(Clone, Debug, thiserror::Error)]
#[error("row {} of the table `{table}` cannot be read ({cause})", quoted(.key))]
pub struct UnreadableRow {
    table: &'static str,
    pub key: String,
    cause: String,
}

impl UnreadableRow {
    pub fn new(table: &'static str, key: &str, cause: impl Display) -> Self {
        Self { table, key: key.to_owned(), cause: cause.to_string() }
    }

    /// Reads one JSON column of the row that has `key`.
    pub fn parse<T: DeserializeOwned>(table: &'static str, key: &str, json: impl AsRef<[u8]>) -> Result<T, Self> {
        serde_json::from_slice(json.as_ref()).map_err(|cause| Self::new(table, key, cause))
    }
}
