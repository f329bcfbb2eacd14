//! All SQL.

use std::path::Path;

#[derive(Clone)]
pub struct Store;

impl Store {
    pub async fn open(_path: &Path) -> Result<Self, String> {
        Ok(Self)
    }

    pub async fn close(&self) {}

    /// Copies the database at `source`, which a gateway may be using, to the new file `target`.
    pub async fn backup(_source: &Path, _target: &Path) -> Result<(), String> {
        Err("there is no database".into())
    }
}
