//! A file in which each section is a profile, as Tencent Cloud and OCI have.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{bail, ensure};

use super::ini::{self, Indentation, IniEntry, Section, unquoted};
use super::{Locate, Profile};
use crate::config::read_text;
use crate::text::quoted;

const MAX_NAMES_LISTED: usize = 20;

pub struct Profiles {
    file: String,
    sections: Vec<Section>,
}

impl Profiles {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        Self::parse(&read_text(file)?, &file.display().to_string())
    }

    fn parse(text: &str, file: &str) -> anyhow::Result<Self> {
        Ok(Self { file: file.to_owned(), sections: ini::parse(text, file, Indentation::Ignored)? })
    }

    pub fn has(&self, name: &str) -> bool {
        self.spelling(name).is_some()
    }

    /// Refuses a profile that sets one key to two values.
    pub fn profile(&self, name: &str) -> anyhow::Result<Profile> {
        let file = &self.file;
        let name = self.spelling(name).unwrap_or(name);
        let sections = || self.sections.iter().filter(|section| section.heading == name);
        let mut values = HashMap::new();
        for IniEntry { key, value, .. } in sections().flat_map(|section| &section.entries) {
            let value = unquoted(value);
            let agrees = values.insert(key.to_lowercase(), value).is_none_or(|earlier| earlier == value);
            ensure!(
                agrees,
                "{file}, profile {}: {} is set twice, to different values; remove one",
                quoted(name),
                quoted(key)
            );
        }
        match Profile::from_sections(name, sections(), Locate::ByProfile) {
            Some(profile) => Ok(profile),
            None => bail!("{file} has no profile {}; it has {}", quoted(name), list_names(self.names())),
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(|section| section.heading.as_str())
    }

    /// The clouds disagree on `[default]` and `[DEFAULT]`, so case matters only where it tells
    /// profiles apart.
    fn spelling(&self, name: &str) -> Option<&str> {
        let exact = self.names().find(|written| *written == name);
        exact.or_else(|| self.names().find(|written| written.eq_ignore_ascii_case(name)))
    }
}

/// For the error about a profile that does not exist.
pub fn list_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = BTreeSet::from_iter(names.take(MAX_NAMES_LISTED).map(quoted));
    if names.is_empty() {
        return "none".to_owned();
    }
    Vec::from_iter(names).join(", ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn profile(text: &str, name: &str) -> anyhow::Result<Profile> {
        Profiles::parse(text, "file")?.profile(name)
    }

    #[test]
    fn values_are_taken_literally() {
        let text =
            "[a]\nwindows = C:\\keys\\new\\\nurl: a=b#c;d\nquoted = \"x # y\" # z\nname = it's # z\nempty =\nlast=1";
        let profile = profile(text, "a").unwrap();
        let values = ["windows", "url", "quoted", "name", "empty", "last"].map(|key| profile.get(key));
        assert_eq!(values, [Some("C:\\keys\\new\\"), Some("a=b#c;d"), Some("x # y"), Some("it's"), None, Some("1")]);
    }

    #[test]
    fn indentation_never_nests_even_below_an_empty_value() {
        let profile = profile("[a]\ntoken =\n  # note\n  key = 1\n  [b] ; note\nkey = 2", "a").unwrap();
        assert_eq!([profile.get("token"), profile.get("key")], [None, Some("1")]);
    }

    #[test]
    fn the_exact_name_wins_and_case_is_otherwise_ignored() {
        let text = "[prod]\nk=1\n[PROD]\nk=2\n[Default]\nk=3";
        let values = ["prod", "PROD", "DEFAULT"].map(|name| profile(text, name).unwrap().get("k").unwrap().to_owned());
        assert_eq!(values, ["1", "2", "3"]);
    }

    #[test]
    fn errors_name_the_place_and_never_the_value() {
        for (text, expected) in [
            ("[a]\nhunter2\nk=1", "file, line 2: expected `[profile]` or `key = value`"),
            ("[a\nk=hunter2", "file, line 1: expected `[profile]` or `key = value`"),
            ("\nk=hunter2", "file, line 2: this comes before the first `[profile]` line"),
            ("[b]\nk=hunter2", "file has no profile \"a\"; it has \"b\""),
            ("", "file has no profile \"a\"; it has none"),
            ("[a]\nk=1\n[a]\nK=hunter2", "file, profile \"a\": \"K\" is set twice, to different values; remove one"),
        ] {
            assert_eq!(profile(text, "a").err().unwrap().to_string(), expected);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn layout_never_changes_a_value(
            values in prop::collection::btree_map("[a-z_]{1,8}", "[A-Za-z0-9/+=:\\\\~.-]{1,20}", 1..6),
            pad in "[ \t\u{a0}]{0,3}",
            separator in "[=:]",
            quote in "[\"']?",
            end in "( [#;][ -~]{0,9})?\r?\n(\n|# note\n)?",
        ) {
            let mut text = format!("\u{feff}{pad}[{pad}a{pad}]{pad}{end}");
            for (key, value) in &values {
                text += &format!("{pad}{}{pad}{separator}{pad}{quote}{value}{quote}{pad}{end}", key.to_uppercase());
            }
            let profile = profile(&text, "a").unwrap();
            let read = profile.entries().map(|(key, value)| (key.to_owned(), unquoted(value).to_owned()));
            prop_assert_eq!(Vec::from_iter(read), Vec::from_iter(values));
        }

        #[test]
        fn any_text_is_read_or_refused_by_name(text in "(\\[a\\]\n)?([\\[\\]=:#;\"'\\\\ \n\ra-c]|\\PC){0,60}") {
            prop_assert!(profile(&text, "a").err().is_none_or(|error| error.to_string().starts_with("file")));
        }
    }
}
