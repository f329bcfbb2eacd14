//! Makes what a caller sent fit to keep and to show to others.

use percent_encoding::percent_decode_str;

use crate::auth::Callers;

/// Of a path, an action, a user agent, or the names of filters.
pub const MAX_BYTES: usize = 256;
/// A token that begins in the part that is shown ends within this.
const SEARCHED_BYTES: usize = 1024;

/// Only whole tokens are looked for. The caller can read the result, so a match of less would confirm a guess.
pub fn shown(callers: &Callers, text: &str, max_bytes: usize) -> String {
    let searched = cut(text, max_bytes + SEARCHED_BYTES);
    if callers.holds_token(searched) || callers.holds_token(&percent_decode_str(searched).decode_utf8_lossy()) {
        return "(withheld, since it holds a token)".to_owned();
    }
    let kept = cut(text, max_bytes);
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

pub fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// All of a user agent that [`products_in`] reads.
pub fn searched_part(user_agent: &[u8]) -> &[u8] {
    &user_agent[..user_agent.len().min(SEARCHED_BYTES)]
}

/// Without the fields in which AWS's SDKs describe their platform and features, which differ from run to run.
pub fn products_in(user_agent: &[u8]) -> String {
    let is_metadata = |word: &str| {
        let name = word.split_once('/').map(|(name, _)| name);
        matches!(name, Some("ua" | "os" | "lang" | "md" | "m" | "api" | "cfg" | "ft" | "exec-env"))
    };
    let user_agent = String::from_utf8_lossy(searched_part(user_agent));
    Vec::from_iter(user_agent.split_ascii_whitespace().filter(|word| !is_metadata(word))).join(" ")
}

pub fn shown_user_agent(callers: &Callers, user_agent: &[u8]) -> Option<String> {
    let products = products_in(user_agent);
    (!products.is_empty()).then(|| shown(callers, &products, MAX_BYTES))
}
