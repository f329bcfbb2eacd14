//! An id that is safe to put in a shared call: it cannot fail a batch by its shape, or act as a
//! wildcard.

use std::fmt;
use std::str::FromStr;

use crate::text::quoted;

/// `i-` and 8 or 17 lower-case hex digits. Short ids are padded with zero bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId([u8; 19]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not an instance id, which is `i-` and 8 or 17 lower-case hex digits", quoted(.0))]
pub struct MalformedId(String);

impl InstanceId {
    pub fn as_str(&self) -> &str {
        let length = if self.0[10] == 0 { 10 } else { 19 };
        std::str::from_utf8(&self.0[..length]).unwrap_or_default()
    }
}

impl FromStr for InstanceId {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        let is_hex = |digits: &str| digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        if !text.strip_prefix("i-").is_some_and(|digits| matches!(digits.len(), 8 | 17) && is_hex(digits)) {
            return Err(MalformedId(text.to_owned()));
        }
        let mut bytes = [0; 19];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Ok(Self(bytes))
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn well_formed_ids_round_trip(text in "i-([0-9a-f]{8}|[0-9a-f]{17})") {
            prop_assert_eq!(text.parse::<InstanceId>().unwrap().to_string(), text);
        }

        #[test]
        fn one_foreign_character_or_a_wrong_length_is_refused(
            text in "i-[0-9a-f]{3}[^0-9a-f][0-9a-f]{0,13}|i-([0-9a-f]{0,7}|[0-9a-f]{9,16}|[0-9a-f]{18,30})|[^i].{0,20}"
        ) {
            prop_assert!(text.parse::<InstanceId>().is_err());
        }
    }
}
