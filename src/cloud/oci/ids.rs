//! Oracle's ids: `ocid1.KIND.REALM.[REGION].UNIQUE`.

use crate::cloud::groups::InvalidId;

const MAX_BYTES: usize = 255;

pub fn is_ocid(text: &str, kind: &str) -> bool {
    let Some(rest) = text.strip_prefix(&format!("ocid1.{kind}.")) else { return false };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    text.len() <= MAX_BYTES && !rest.is_empty() && rest.bytes().all(is_plain)
}

pub fn region(id: &str) -> Option<&str> {
    let (before_unique, _) = id.rsplit_once('.')?;
    before_unique.split('.').nth(3).filter(|region| !region.is_empty())
}

pub fn check(text: &str, kind: &str) -> Result<(), InvalidId> {
    if is_ocid(text, kind) {
        Ok(())
    } else {
        Err(InvalidId::new(text, &format!("an OCID that starts with \"ocid1.{kind}.\"")))
    }
}

#[cfg(test)]
mod tests {
    use super::region;

    #[test]
    fn only_a_regional_id_has_a_region() {
        assert_eq!(region("ocid1.nodepool.oc1.eu-frankfurt-1.aaaa"), Some("eu-frankfurt-1"));
        assert_eq!([region("ocid1.nodepool.oc1..aaaa"), region("ocid1.nodepool.oc1.aaaa")], [None, None]);
    }
}
