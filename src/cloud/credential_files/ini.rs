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
    pub line: usize,
    /// In the file's order.
    pub entries: Vec<IniEntry>,
}

#[derive(Clone)]
pub struct IniEntry {
    pub key: String,
    /// With its quotes.
    pub value: String,
    pub line: usize,
}

struct Tidied {
    text: String,
    /// Where each heading and each entry was in the file, in order. The library keeps no lines.
    lines: Vec<usize>,
}

pub fn parse(text: &str, file: &str, indentation: Indentation) -> anyhow::Result<Vec<Section>> {
    // Quotes and backslashes belong to the value: it may be a command or a Windows path.
    let options = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..ParseOption::default()
    };
    let Tidied { text, lines } = tidy(text, file, indentation)?;
    let ini = Ini::load_from_str_opt(&text, options).with_context(|| format!("{file} is not an INI file"))?;
    let trimmed = |text: &str| text.trim_matches(is_blank).to_owned();
    let mut lines = lines.into_iter();
    let mut next_line = || lines.next().unwrap_or_default();
    let mut sections = Vec::new();
    for (heading, properties) in &ini {
        let Some(heading) = heading else { continue };
        let line = next_line();
        let entry = |(key, value)| IniEntry { key: trimmed(key), value: trimmed(value), line: next_line() };
        let entries = properties.iter().map(entry).collect();
        sections.push(Section { file: file.to_owned(), heading: trimmed(heading), line, entries });
    }
    Ok(sections)
}

/// Removes what the library would misread: comments after a value, and indentation that is only
/// layout. It also refuses a stray line, which the library would make part of the next key.
///
/// A line stays indented, and so continues the entry above, if that entry has no value of its own
/// (nested settings) or if the line is no entry itself (a command on several lines).
fn tidy(text: &str, file: &str, indentation: Indentation) -> anyhow::Result<Tidied> {
    let may_continue = indentation == Indentation::Continues;
    let mut tidied = String::new();
    let mut numbers = Vec::new();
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
            numbers.push(number);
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
            numbers.push(number);
            above = Some((indent, !value.is_empty()));
        }
    }
    Ok(Tidied { text: tidied, lines: numbers })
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
