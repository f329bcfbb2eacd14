//! Oracle's ids: `ocid1.KIND.REALM.[REGION].UNIQUE`.

use crate::cloud::groups::InvalidId;

const MAX_BYTES: usize = 255;

pub fn is_ocid(text: &str, kind: &str) -> bool {
    let Some(rest) = text.strip_prefix(&format!("ocid1.{kind}.")) else { return false };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    text.len() <= MAX_BYTES && !rest.is_empty() && rest.bytes().all(is_plain)
}

pub fn check(text: &str, kind: &str) -> Result<(), InvalidId> {
    if is_ocid(text, kind) {
        Ok(())
    } else {
        Err(InvalidId::new(text, &format!("an OCID that starts with \"ocid1.{kind}.\"")))
    }
}
