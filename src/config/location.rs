//! Gives an error in the settings its file and line.

use anyhow::anyhow;
use toml::de::DeValue;

use crate::text::with_suggestion;

pub struct SettingsText<'a> {
    pub text: &'a str,
    pub file: &'a str,
}

impl SettingsText<'_> {
    /// `prefix` goes before TOML's own message.
    pub fn toml_error(&self, error: &toml::de::Error, prefix: &str) -> anyhow::Error {
        let offset = error.span().map(|span| span.start);
        self.error_at(offset, &format!("{prefix}{}", with_suggestion(error.message())))
    }

    pub fn key_error(&self, document: &DeValue, path: &[String], message: &str) -> anyhow::Error {
        self.error_at(offset_of(document, path), &format!("{}: {message}", path.join(".")))
    }

    fn error_at(&self, offset: Option<usize>, message: &str) -> anyhow::Error {
        let file = self.file;
        let Some(offset) = offset else { return anyhow!("{file}: {message}") };
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        anyhow!("{file}, line {line}: {message}")
    }
}

/// The offset of the deepest part of `path` that the file spells out.
fn offset_of(document: &DeValue, path: &[String]) -> Option<usize> {
    let mut value = document;
    let mut offset = None;
    for key in path {
        let child = match value {
            DeValue::Array(_) => key.parse::<usize>().ok().and_then(|index| value.get(index)),
            _ => value.get(key.as_str()),
        };
        let Some(child) = child else { break };
        value = child.get_ref();
        offset = Some(child.span().start);
    }
    offset
}
