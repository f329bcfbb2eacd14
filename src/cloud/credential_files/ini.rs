//! The one INI reader, for the files of every cloud.

use anyhow::{Context, ensure};
use ini::{Ini, ParseOption};

const SEPARATORS: [char; 2] = ['=', ':'];

#[derive(Clone, Copy, PartialEq)]
pub enum Indentation {
    Ignored,
    /// AWS's rule: an indented line may continue the entry above it. See [`tidy`].
    Continues,
}

pub struct Section {
    /// Names the file in errors.
    pub file: String,
    /// The text between the brackets.
    pub heading: String,
    /// In the file's order. Values keep their quotes.
    pub entries: Vec<(String, String)>,
}

pub fn parse(text: &str, file: &str, indentation: Indentation) -> anyhow::Result<Vec<Section>> {
    // Quotes and backslashes belong to the value: it may be a command or a Windows path.
    let options = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..ParseOption::default()
    };
    let ini = Ini::load_from_str_opt(&tidy(text, file, indentation)?, options)
        .with_context(|| format!("{file} is not an INI file"))?;
    let trimmed = |text: &str| text.trim_matches(is_blank).to_owned();
    let sections = ini.iter().filter_map(|(heading, entries)| {
        let entries = entries.iter().map(|(key, value)| (trimmed(key), trimmed(value))).collect();
        Some(Section { file: file.to_owned(), heading: trimmed(heading?), entries })
    });
    Ok(sections.collect())
}

/// Removes what the library would misread: comments after a value, and indentation that is only
/// layout. It also refuses a stray line, which the library would make part of the next key.
///
/// A line stays indented, and so continues the entry above, if that entry has no value of its own
/// (nested settings) or if the line is no entry itself (a command on several lines).
fn tidy(text: &str, file: &str, indentation: Indentation) -> anyhow::Result<String> {
    let may_continue = indentation == Indentation::Continues;
    let mut tidied = String::new();
    // The indent of the entry above, and whether it has a value.
    let mut above: Option<(usize, bool)> = None;
    // The library also ends a line at a lone carriage return.
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (number, written) in (1..).zip(lines) {
        let line = without_comment(written);
        let indent = written.chars().take_while(|c| c.is_whitespace()).count();
        let is_command_flag = may_continue && line.starts_with('-');
        let may_be_entry = !line.starts_with(['[', '=', ':']) && !is_command_flag;
        let entry = line.split_once(SEPARATORS).filter(|_| may_be_entry);
        let continues = above.is_some_and(|(outer, has_value)| indent > outer && (entry.is_none() || !has_value));
        // Each part is followed by a space, so that a final backslash escapes nothing.
        if let Some((heading, _)) = line.split_once(']').filter(|_| line.starts_with('[')) {
            tidied += &format!("{heading} ]\n");
            above = None;
        } else if line.is_empty() {
            continue;
        } else if may_continue && continues {
            tidied += &format!(" {line} \n");
        } else {
            let place = || format!("{file}, line {number}");
            let (key, value) = entry.with_context(|| format!("{}: expected `[profile]` or `key = value`", place()))?;
            ensure!(!tidied.is_empty(), "{}: this comes before the first `[profile]` line", place());
            tidied += &format!("{key} = {value} \n");
            above = Some((indent, !value.is_empty()));
        }
    }
    Ok(tidied)
}

/// Oracle's console ends a line of its sample file with a comment, and people leave it there.
fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let mut previous = ' ';
    for (at, c) in line.char_indices() {
        match c {
            '#' | ';' if quote.is_none() && is_blank(previous) => return line[..at].trim_matches(is_blank),
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() && (is_blank(previous) || SEPARATORS.contains(&previous)) => quote = Some(c),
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

/// White space, and the invisible characters that pasting and joining files leave behind.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}
