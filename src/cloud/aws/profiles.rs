//! AWS's two profile files, as people save them. No error repeats a value, because it may be a secret.
//!
//! The SDK's own reader refuses indented keys, skips names with spaces and hides the line of a fault. So the files are
//! read here, and the SDK is given one tidy profile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};

use crate::cloud::wire::{is_blank, unquoted, without_comment};
use crate::config::{Environment, read_text};
use crate::text::quoted;

const PROFILE: &str = "profile";
pub const DEFAULT_PROFILE: &str = "default";

#[derive(Clone, Copy, PartialEq)]
enum File {
    Config,
    Credentials,
}

#[derive(Default)]
pub struct Profiles {
    /// In the order of the files, the config file first, so that a later value wins.
    sections: Vec<Section>,
}

struct Section {
    file: File,
    /// The text between the brackets.
    heading: String,
    place: String,
    entries: Vec<(String, Entry)>,
}

#[derive(Clone)]
struct Entry {
    /// Lines that continue it, such as nested settings, follow after line breaks.
    value: String,
    place: String,
}

/// One profile's entries, by their keys in lower case.
#[derive(Clone, Default)]
pub struct Profile(BTreeMap<String, Entry>);

impl Profiles {
    /// A file that does not exist counts as empty.
    pub fn read(environment: &Environment) -> Result<Self, String> {
        let mut profiles = Self::default();
        for (file, variable, default) in [
            (File::Config, "AWS_CONFIG_FILE", "~/.aws/config"),
            (File::Credentials, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        ] {
            let path = environment.expand_home(Path::new(environment.get(variable).as_deref().unwrap_or(default)));
            if path.exists() {
                profiles.sections.extend(parse(
                    &read_text(&path).map_err(|error| format!("{error:#}"))?,
                    file,
                    &path.display().to_string(),
                )?);
            }
        }
        Ok(profiles)
    }

    pub fn find(&self, name: &str) -> Option<Profile> {
        self.merged(PROFILE, name)
    }

    /// The error says why the profile was not found.
    pub fn require(&self, name: &str) -> Result<Profile, String> {
        self.find(name).ok_or_else(|| self.explain_absence(name))
    }

    /// A config file whose default profile is `profile`, with the sections that it refers to.
    pub fn excerpt(&self, profile: &Profile) -> Excerpt {
        let mut text = profile.to_section(DEFAULT_PROFILE);
        for (key, kind) in [("sso_session", "sso-session"), ("services", "services")] {
            if let Some(name) = profile.get(key)
                && let Some(section) = self.merged(kind, name)
            {
                text += &section.to_section(&format!("{kind} {name}"));
            }
        }
        Excerpt(text)
    }

    fn merged(&self, kind: &str, name: &str) -> Option<Profile> {
        let mut sections = self.sections.iter().filter(|section| section.title() == Some((kind, name))).peekable();
        sections.peek()?;
        let mut entries = BTreeMap::new();
        entries.extend(sections.flat_map(|section| section.entries.iter().cloned()));
        Some(Profile(entries))
    }

    fn explain_absence(&self, name: &str) -> String {
        for section in &self.sections {
            let Section { heading, place, .. } = section;
            match section.file {
                File::Config if heading == name => return format!("{place}: in this file, write `[profile {name}]`"),
                File::Credentials if split_heading(heading) == Some((PROFILE, name)) => {
                    return format!("{place}: in this file, write `[{name}]`");
                }
                _ => {}
            }
        }
        let titles = self.sections.iter().filter_map(Section::title);
        let names: BTreeSet<_> =
            titles.filter(|(kind, _)| *kind == PROFILE).map(|(_, name)| quoted(name)).take(20).collect();
        let others = if names.is_empty() { "none".to_owned() } else { Vec::from_iter(names).join(", ") };
        format!("the AWS config and credentials files have no profile {}; they have {others}", quoted(name))
    }
}

impl Section {
    /// Its kind and its name. Only the config file has kinds, and there only the default profile goes without one.
    fn title(&self) -> Option<(&str, &str)> {
        if self.file == File::Credentials || self.heading == DEFAULT_PROFILE {
            Some((PROFILE, unquoted(&self.heading)))
        } else {
            split_heading(&self.heading)
        }
    }
}

impl Profile {
    /// Without any quotes around it. An empty value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|entry| unquoted(&entry.value)).filter(|value| !value.is_empty())
    }

    pub fn fault(&self, key: &str, what: &str) -> String {
        let place = self.0.get(key).map_or("the AWS profile", |entry| &entry.place);
        format!("{place}: `{key}` {what}")
    }

    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|key, _| is_kept(key));
        kept
    }

    pub fn overridden_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    fn to_section(&self, heading: &str) -> String {
        let mut text = format!("[{heading}]\n");
        for (key, entry) in &self.0 {
            // Quotes in a command belong to the shell, and nested settings begin with a line break.
            let is_literal = key == "credential_process" || entry.value.contains('\n');
            let value = if is_literal { &entry.value } else { unquoted(&entry.value) };
            text += &format!("{key} = {}\n", value.replace('\n', "\n  "));
        }
        text
    }
}

/// The text of a config file for the SDK. It may hold secrets.
#[derive(Clone, PartialEq)]
pub struct Excerpt(String);

impl Excerpt {
    pub fn files(&self) -> EnvConfigFiles {
        EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Config, &self.0).build()
    }
}

fn split_heading(heading: &str) -> Option<(&str, &str)> {
    heading.split_once(is_blank).map(|(kind, name)| (kind, unquoted(name)))
}

/// An indented line continues the entry above it if that has no value of its own, or if the line is no entry itself.
fn parse(text: &str, file: File, file_name: &str) -> Result<Vec<Section>, String> {
    let mut sections: Vec<Section> = Vec::new();
    let mut entry_indent = 0;
    for (number, written) in (1..).zip(text.lines()) {
        let line = without_comment(written);
        if line.is_empty() {
            continue;
        }
        let place = format!("{file_name}, line {number}");
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let heading = heading.trim_matches(is_blank).to_owned();
            sections.push(Section { file, heading, place, entries: Vec::new() });
            continue;
        }
        let indent = written.chars().take_while(|c| c.is_whitespace()).count();
        let entry = split_entry(line);
        if let Some((_, above)) = sections.last_mut().and_then(|section| section.entries.last_mut())
            && indent > entry_indent
            && (entry.is_none() || above.value.is_empty() || above.value.starts_with('\n'))
        {
            above.value.extend(["\n", line]);
            continue;
        }
        let (key, value) = entry.ok_or_else(|| format!("{place}: expected `[profile]` or `key = value`"))?;
        let section = sections.last_mut();
        let section = section.ok_or_else(|| format!("{place}: this comes before the first `[profile]` line"))?;
        section.entries.push((key.to_lowercase(), Entry { value: value.to_owned(), place }));
        entry_indent = indent;
    }
    Ok(sections)
}

/// A line that starts with a hyphen is part of a command.
fn split_entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(['=', ':']).filter(|_| !line.starts_with(['[', '-', '=', ':']))?;
    Some((key.trim_matches(is_blank), value.trim_matches(is_blank)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cloud::wire::seeded;

    fn config(text: &str) -> Result<Profiles, String> {
        Ok(Profiles { sections: parse(text, File::Config, "file")? })
    }

    #[test]
    fn an_excerpt_keeps_commands_nested_settings_and_the_sections_that_it_needs() {
        let text = "[profile other]\nk = 1\n[profile \"a b\"]\n  Services = 's'\n  credential_process = \"x\" \\\n    \
                    --y=\"z\"\n[services s]\nsts =\n\tendpoint_url = u # note\n[services t]\nk = 2";
        let profiles = config(text).unwrap();
        let expected = "[default]\ncredential_process = \"x\" \\\n  --y=\"z\"\nservices = s\n\
                        [services s]\nsts = \n  endpoint_url = u\n";
        assert_eq!(profiles.excerpt(&profiles.require("a b").unwrap()).0, expected);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn layout_never_changes_a_value(
            entries in prop::collection::btree_map("[a-z_]{1,8}", ("[A-Za-z0-9/+=:~.-]{1,20}", "[ \t\u{a0}]{0,3}"), 1..6),
            separator in "[=:]",
            quote in "[\"']?",
            end in "( [#;][ -~]{0,9})?\r?\n(\n|# note\n)?",
        ) {
            let mut text = format!("\u{feff}[ profile  {quote}a b{quote} ]{end}");
            for (key, (value, pad)) in &entries {
                text += &format!("{pad}{}{pad}{separator}{pad}{quote}{value}{quote}{pad}{end}", key.to_uppercase());
            }
            let profile = config(&text).unwrap().require("a b").unwrap();
            for (key, (value, _)) in &entries {
                prop_assert_eq!(profile.get(key), Some(value.as_str()));
            }
        }

        #[test]
        fn any_text_is_read_or_refused_by_line(text in "(\\[default\\]\n)?([\\[\\]=:#;\"' \n\ra-c]|\\PC){0,60}") {
            prop_assert!(config(&text).err().is_none_or(|error| error.starts_with("file, line ")));
        }
    }
}
