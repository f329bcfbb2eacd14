//! AWS's two profile files, joined by AWS's rules.
//!
//! The SDK's own reader refuses indented keys and skips names with spaces. So the files are read
//! here, and the SDK is given one tidy profile.

use std::path::Path;

use anyhow::anyhow;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};

use crate::cloud::credential_files::ini::{self, Indentation, Section, is_blank, unquoted};
use crate::cloud::credential_files::{Locate, Profile, list_names};
use crate::config::{Environment, read_text};
use crate::text::quoted;

pub const DEFAULT_PROFILE: &str = "default";
/// The kind of section that is a profile. The config file has other kinds too.
const PROFILE: &str = "profile";

#[derive(Default)]
pub struct ProfileFiles {
    config: Vec<Section>,
    credentials: Vec<Section>,
}

impl ProfileFiles {
    pub fn read(environment: &Environment) -> anyhow::Result<Self> {
        Ok(Self {
            config: read_file(environment, "AWS_CONFIG_FILE", "~/.aws/config")?,
            credentials: read_file(environment, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?,
        })
    }

    pub fn find(&self, name: &str) -> Option<Profile> {
        self.joined(PROFILE, name)
    }

    /// The error says why the profile was not found.
    pub fn require(&self, name: &str) -> anyhow::Result<Profile> {
        self.find(name).ok_or_else(|| self.explain_absence(name))
    }

    /// A config file whose default profile is `profile`, with the sections that it refers to.
    pub fn excerpt(&self, profile: &Profile) -> Excerpt {
        let mut text = write_section(DEFAULT_PROFILE, profile);
        for (key, kind) in [("sso_session", "sso-session"), ("services", "services")] {
            if let Some(name) = profile.get(key)
                && let Some(section) = self.joined(kind, name)
            {
                text += &write_section(&format!("{kind} {name}"), &section);
            }
        }
        Excerpt(text)
    }

    fn joined(&self, kind: &str, name: &str) -> Option<Profile> {
        let matching = self.titled().filter(|(title, _)| *title == (kind, name));
        Profile::from_sections(name, matching.map(|(_, section)| section), Locate::ByLine)
    }

    /// Each section with its kind and name. The credentials file comes last, so its values win.
    fn titled(&self) -> impl Iterator<Item = ((&str, &str), &Section)> {
        let config = self.config.iter().filter_map(|section| Some((kind_and_name(&section.heading)?, section)));
        let credentials = self.credentials.iter().map(|section| ((PROFILE, unquoted(&section.heading)), section));
        config.chain(credentials)
    }

    /// The two files write a heading differently, and people mix them up.
    fn explain_absence(&self, name: &str) -> anyhow::Error {
        if let Some(section) = self.config.iter().find(|section| section.heading == name) {
            return anyhow!("{}, line {}: in this file, write `[profile {name}]`", section.file, section.line);
        }
        let has_prefix = |section: &&Section| kind_and_name(&section.heading) == Some((PROFILE, name));
        if let Some(section) = self.credentials.iter().find(has_prefix) {
            return anyhow!("{}, line {}: in this file, write `[{name}]`", section.file, section.line);
        }
        let names = list_names(self.titled().filter_map(|((kind, name), _)| (kind == PROFILE).then_some(name)));
        anyhow!("the AWS config and credentials files have no profile {}; they have {names}", quoted(name))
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

/// A file that does not exist counts as empty.
fn read_file(environment: &Environment, variable: &str, default: &str) -> anyhow::Result<Vec<Section>> {
    let path = environment.get(variable).unwrap_or_else(|| default.to_owned());
    let path = environment.expand_home(Path::new(&path));
    if !path.exists() {
        return Ok(Vec::new());
    }
    ini::parse(&read_text(&path)?, &path.display().to_string(), Indentation::Continues)
}

/// Of a heading in the config file, where only the default profile goes without a kind.
fn kind_and_name(heading: &str) -> Option<(&str, &str)> {
    if heading == DEFAULT_PROFILE {
        return Some((PROFILE, DEFAULT_PROFILE));
    }
    heading.split_once(is_blank).map(|(kind, name)| (kind, unquoted(name)))
}

fn write_section(heading: &str, profile: &Profile) -> String {
    let mut text = format!("[{heading}]\n");
    for (key, value) in profile.entries() {
        // Quotes in a command belong to the shell.
        let is_literal = key == "credential_process" || value.contains('\n');
        let value = if is_literal { value } else { unquoted(value) };
        text += &format!("{key} = {}\n", value.replace('\n', "\n  "));
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn config(text: &str) -> anyhow::Result<ProfileFiles> {
        Ok(ProfileFiles { config: ini::parse(text, "file", Indentation::Continues)?, credentials: Vec::new() })
    }

    #[test]
    fn an_excerpt_keeps_commands_nested_settings_and_the_sections_that_it_needs() {
        let text = "[profile other]\nk = 1\n[profile \"a b\"]\n  Services = 's'\n  credential_process = \"x\" \\\n    \
                    --y=\"z\"\n[services s]\nsts =\n\tendpoint_url = u # note\n[services t]\nk = 2";
        let profiles = config(text).unwrap();
        let expected = "[default]\ncredential_process = \"x\" \\\n  --y=\"z\"\nservices = s\n\
                        [services s]\nsts = endpoint_url = u\n";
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
            prop_assert!(config(&text).err().is_none_or(|error| error.to_string().starts_with("file, line ")));
        }
    }
}
