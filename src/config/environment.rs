//! Where credentials and tokens are looked up.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::text::decode;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The process's variables, or a fixed set that keeps the demo and tests from real credentials.
#[derive(Clone)]
pub struct Environment(Option<Arc<HashMap<String, String>>>);

impl Environment {
    pub fn process() -> Self {
        Self(None)
    }

    pub fn isolated(variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        Self(Some(Arc::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())))
    }

    pub fn is_isolated(&self) -> bool {
        self.0.is_some()
    }

    /// Trimmed; an empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = match &self.0 {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var(name).ok(),
        };
        value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Replaces a leading `~` with the home folder.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.get("HOME").or_else(|| self.get("USERPROFILE"))) {
            (Ok(rest), Some(home)) => Path::new(&home).join(rest),
            _ => path.to_owned(),
        }
    }
}

/// Reads a small text file however an editor saved it: UTF-8 or UTF-16, with any line ends.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let failed = || format!("cannot read {}", path.display());
    let mut bytes = Vec::new();
    let file = File::open(path).with_context(failed)?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(failed)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{}: it is larger than 4 MiB", failed());
    let text = decode(&bytes).context("it is not UTF-8 text; save it as UTF-8").with_context(failed)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
