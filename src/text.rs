//! Small helpers for text that people typed or saved.

use std::borrow::Cow;

/// UTF-8, or the UTF-16 that Windows tools write, without its byte-order mark.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty()).map(Cow::Owned)
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => std::str::from_utf8(rest).ok().map(Cow::Borrowed),
    }
}

/// Outside text for a message: quoted, escaped and short.
pub fn quoted(text: &str) -> String {
    let end = text.floor_char_boundary(120);
    format!("{:?}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// Adds the nearest valid name to serde's message about an unknown field or variant.
pub fn with_suggestion(message: &str) -> String {
    let unknown = message.find("unknown field `").or_else(|| message.find("unknown variant `"));
    let mut names = message[unknown.unwrap_or(message.len())..].split('`').skip(1).step_by(2);
    let Some(typed) = names.next().filter(|typed| typed.len() <= 64) else { return message.to_owned() };
    let typed = typed.to_lowercase();
    let likeness = |name: &&str| (strsim::jaro_winkler(&typed, name) * 1e6) as u32;
    match names.max_by_key(likeness) {
        Some(nearest) => format!("{message}; did you mean `{nearest}`?"),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
