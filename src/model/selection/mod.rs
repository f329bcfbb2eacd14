//! What the selectors of images and of reservations share: lists of terms, ids and tags.

mod error;
mod tags;

pub use self::error::{AliasError, InvalidId, SelectorError, TermError};
pub use self::tags::{TagSelector, Tags, check_name_pattern};

const MAX_TERMS: usize = 30;
const MAX_ID_BYTES: usize = 64;

/// Checks the length of a list of terms, and puts a term's place before its error.
pub fn read_terms<Term>(
    field: &'static str,
    terms: &[Term],
    mut read: impl FnMut(&Term) -> Result<(), TermError>,
) -> Result<(), SelectorError> {
    if !(1..=MAX_TERMS).contains(&terms.len()) {
        return Err(SelectorError::TermCount { field, count: terms.len(), max: MAX_TERMS });
    }
    for (index, term) in terms.iter().enumerate() {
        read(term).map_err(|cause| SelectorError::Term { field, index, cause })?;
    }
    Ok(())
}

/// An EC2 id without the spaces around it. `noun` comes with its article.
pub fn prefixed_id(text: &str, prefix: &'static str, noun: &'static str) -> Result<String, InvalidId> {
    let id = text.trim();
    let is_plain = |rest: &str| !rest.is_empty() && rest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z'));
    if id.len() <= MAX_ID_BYTES && id.strip_prefix(prefix).is_some_and(is_plain) {
        return Ok(id.to_owned());
    }
    Err(InvalidId { text: text.to_owned(), noun, prefix })
}

pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}
