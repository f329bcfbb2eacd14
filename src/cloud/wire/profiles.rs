//! Credential files in INI form, as people save them. No error repeats a value, because it may be a secret.

use std::collections::BTreeMap;
use std::path::Path;

use ini::{Ini, ParseOption};

use crate::config::read_text;
use crate::text::quoted;

pub struct Profiles {
    file: String,
    ini: Ini,
}

/// One section's keys in lower case, with their values.
pub struct Profile {
    place: String,
    values: BTreeMap<String, String>,
}

impl Profiles {
    pub fn read(file: &Path) -> Result<Self, String> {
        Self::parse(&read_text(file).map_err(|error| format!("{error:#}"))?, &file.display().to_string())
    }

    /// `file` names the text in errors.
    pub fn parse(text: &str, file: &str) -> Result<Self, String> {
        let mut plain = String::new();
        let mut in_profile = false;
        for (number, line) in (1..).zip(text.lines().map(without_comment)) {
            // The library would join a line that is neither of these to the next one.
            let name = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            let is_heading = name.is_some_and(|name| !name.contains(']'));
            let is_entry = !line.starts_with('[') && line.find(['=', ':']).is_some_and(|at| at > 0);
            in_profile |= is_heading;
            if !(line.is_empty() || is_heading || is_entry) {
                return Err(format!("{file}, line {number}: expected `[profile]` or `key = value`"));
            }
            if is_entry && !in_profile {
                return Err(format!("{file}, line {number}: this comes before the first `[profile]` line"));
            }
            // The space keeps a final backslash from continuing the line.
            plain.extend([line, if is_entry { " \n" } else { "\n" }]);
        }
        let literally = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
        let ini = Ini::load_from_str_opt(&plain, literally)
            .map_err(|error| format!("{file}, line {}: {}", error.line, error.msg))?;
        Ok(Self { file: file.to_owned(), ini })
    }

    pub fn has(&self, name: &str) -> bool {
        self.spelling(name).is_some()
    }

    pub fn profile(&self, name: &str) -> Result<Profile, String> {
        let Some(name) = self.spelling(name) else {
            let names: Vec<_> = self.ini.sections().flatten().take(20).map(quoted).collect();
            let others = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Err(format!("{} has no profile {}; it has {others}", self.file, quoted(name)));
        };
        let place = format!("{}, profile {}", self.file, quoted(name));
        let mut values = BTreeMap::new();
        for (key, value) in self.ini.section_all(Some(name)).flat_map(|section| section.iter()) {
            let value = unquoted(value);
            if values.insert(key.to_lowercase(), value.to_owned()).is_some_and(|earlier| earlier != value) {
                return Err(format!("{place}: {} is set twice, to different values; remove one", quoted(key)));
            }
        }
        Ok(Profile { place, values })
    }

    /// The clouds disagree on `[default]` and `[DEFAULT]`, so case matters only where it tells profiles apart.
    fn spelling(&self, name: &str) -> Option<&str> {
        let names = || self.ini.sections().flatten();
        names().find(|it| *it == name).or_else(|| names().find(|it| it.eq_ignore_ascii_case(name)))
    }
}

impl Profile {
    /// An empty value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn require(&self, key: &str) -> Result<&str, String> {
        self.get(key).ok_or_else(|| self.fault(key, "is missing"))
    }

    pub fn fault(&self, key: &str, what: &str) -> String {
        format!("{}: `{key}` {what}", self.place)
    }

    pub fn inheriting(self, mut parent: Self) -> Self {
        parent.values.extend(self.values);
        Self { place: self.place, values: parent.values }
    }
}

/// Oracle's console ends a line of its sample file with a comment, and people leave it there.
pub fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let mut previous = ' ';
    for (at, c) in line.char_indices() {
        match c {
            '#' | ';' if quote.is_none() && is_blank(previous) => return line[..at].trim_matches(is_blank),
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() && (is_blank(previous) || "=:".contains(previous)) => quote = Some(c),
            _ => {}
        }
        previous = c;
    }
    line.trim_matches(is_blank)
}

pub fn unquoted(value: &str) -> &str {
    let value = value.trim_matches(is_blank);
    let pairs = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
    let inner = pairs.into_iter().find_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(close));
    inner.unwrap_or(value).trim_matches(is_blank)
}

/// Includes what pasting and joining files leave behind unseen.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cloud::wire::seeded;

    fn profile(text: &str, name: &str) -> Result<Profile, String> {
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
            assert_eq!(profile(text, "a").err().as_deref(), Some(expected));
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
            prop_assert_eq!(profile(&text, "a").unwrap().values, values);
        }

        #[test]
        fn any_text_is_read_or_refused_by_name(text in "(\\[a\\]\n)?([\\[\\]=:#;\"'\\\\ \n\ra-c]|\\PC){0,60}") {
            prop_assert!(profile(&text, "a").err().is_none_or(|error| error.starts_with("file")));
        }
    }
}
