//! Oracle's ids: `ocid1.KIND.REALM.[REGION].UNIQUE`.

use crate::text::quoted;

const MAX_BYTES: usize = 255;

pub fn is_ocid(text: &str, kind: &str) -> bool {
    let rest = text.strip_prefix("ocid1.").and_then(|rest| rest.strip_prefix(kind)?.strip_prefix('.'));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    text.len() <= MAX_BYTES && rest.is_some_and(|rest| !rest.is_empty() && rest.bytes().all(is_plain))
}

pub fn check(text: &str, kind: &str) -> Result<(), String> {
    if is_ocid(text, kind) {
        Ok(())
    } else {
        Err(format!("{} is not an OCID that starts with \"ocid1.{kind}.\"", quoted(text)))
    }
}
