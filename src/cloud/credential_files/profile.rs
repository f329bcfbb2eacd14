//! One profile's values, each with the place that it came from, for errors.

use std::collections::BTreeMap;

use anyhow::anyhow;

use super::ini::{IniEntry, Section, unquoted};
use crate::text::quoted;

#[derive(Clone, Default)]
pub struct Profile {
    place: String,
    /// By key, in lower case.
    entries: BTreeMap<String, Entry>,
}

#[derive(Clone)]
struct Entry {
    value: String,
    /// Differs from the profile's own if the entry is inherited, or is from another file.
    place: String,
}

/// How an error says where a key is, after the file's name.
#[derive(Clone, Copy)]
pub enum Locate {
    ByProfile,
    /// For AWS, where one profile has sections under several headings.
    ByLine,
}

impl Profile {
    /// Joins the sections that are all named `name`. A later value wins. `None` if there are none.
    pub fn from_sections<'a>(name: &str, sections: impl Iterator<Item = &'a Section>, locate: Locate) -> Option<Self> {
        sections.map(|section| Self::from_section(name, section, locate)).reduce(Self::overridden_by)
    }

    fn from_section(name: &str, section: &Section, locate: Locate) -> Self {
        let in_profile = format!("{}, profile {}", section.file, quoted(name));
        let mut entries = BTreeMap::new();
        for IniEntry { key, value, line } in &section.entries {
            let place = match locate {
                Locate::ByProfile => in_profile.clone(),
                Locate::ByLine => format!("{}, line {line}", section.file),
            };
            entries.insert(key.to_lowercase(), Entry { value: value.clone(), place });
        }
        Self { place: in_profile, entries }
    }

    /// Without any quotes around it. An empty value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        let value = unquoted(&self.entries.get(key)?.value);
        (!value.is_empty()).then_some(value)
    }

    pub fn require(&self, key: &str) -> anyhow::Result<&str> {
        self.get(key).ok_or_else(|| self.error(key, "is missing"))
    }

    /// Every key with its value as it was written, quotes included.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(key, entry)| (key.as_str(), entry.value.as_str()))
    }

    /// `problem` completes a sentence that starts with the key.
    pub fn error(&self, key: &str, problem: &str) -> anyhow::Error {
        let place = self.entries.get(key).map_or(&self.place, |entry| &entry.place);
        anyhow!("{place}: `{key}` {problem}")
    }

    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let mut kept = self.clone();
        kept.entries.retain(|key, _| is_kept(key));
        kept
    }

    pub fn overridden_by(mut self, other: Self) -> Self {
        self.entries.extend(other.entries);
        Self { place: other.place, entries: self.entries }
    }
}
