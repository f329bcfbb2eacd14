//! Small helpers for text that people typed or saved.

use std::borrow::Cow;

/// Comparing names takes quadratic time, and none that is valid is this long.
const MAX_TYPED_BYTES: usize = 64;

/// UTF-8, or the UTF-16 that Windows tools write, without its byte-order mark.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

/// Outside text for a message: quoted, [`visible`] and short.
pub fn quoted(text: &str) -> String {
    let end = text.floor_char_boundary(120);
    format!("\"{}\"{}", visible(&text[..end]), if end < text.len() { "…" } else { "" })
}

/// As it was typed, but with escapes for the characters that cannot be seen, or that break or reorder a line.
pub fn visible(text: &str) -> String {
    let is_hidden = |letter: char| {
        letter.is_control()
            || (letter.is_whitespace() && letter != ' ')
            || matches!(letter, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(letter, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_hidden(letter) {
            shown.extend(letter.escape_debug());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Adds "did you mean" to serde's message about an unknown field or variant.
pub fn with_suggestion(message: &str) -> String {
    let Some(start) = message.find("unknown field `").or_else(|| message.find("unknown variant `")) else {
        return message.to_owned();
    };
    // The first name in backticks is the one that was typed, and the others are the valid ones.
    let mut names = message[start..].split('`').skip(1).step_by(2);
    match names.next().and_then(|typed| nearest(typed, names)) {
        Some(nearest) => format!("{message}; did you mean `{nearest}`?"),
        None => message.to_owned(),
    }
}

/// The name that `typed` is most likely a typo for. Apart from case, it may differ by one edit in
/// three characters.
fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > MAX_TYPED_BYTES {
        return None;
    }
    let typed = typed.to_lowercase();
    let edits = |name: &&str| strsim::osa_distance(&typed, &name.to_lowercase());
    let allowed = (typed.chars().count() / 3).max(1);
    names.into_iter().min_by_key(edits).filter(|name| edits(name) <= allowed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quoted_text_is_as_typed_but_for_what_cannot_be_seen() {
        assert_eq!(quoted(r#""drill" ⚠️ C:\ops"#), r#"""drill" ⚠️ C:\ops""#);
        assert_eq!(quoted("\u{feff}a\r\nb\u{a0}\u{202e}"), r#""\u{feff}a\r\nb\u{a0}\u{202e}""#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_is_the_same_in_every_encoding_and_half_a_unit_is_refused(text in "[ -~é测🚀]{0,20}") {
            let marked = format!("\u{feff}{text}");
            let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
            for bytes in [text.clone().into_bytes(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                prop_assert_eq!(decode(&bytes), Some(Cow::from(&text)));
            }
            let odd = [utf16(u16::to_le_bytes), vec![b'a']].concat();
            prop_assert_eq!(decode(&odd), None);
        }
    }
}
