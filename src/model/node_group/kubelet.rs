//! Taints that a node gives itself on its kubelet's command line. Scripts are searched, never run.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Hints, Taint};
use crate::text::quoted;

const FLAG: &str = "--register-with-taints";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl Hints {
    /// `user_data` is a boot script in base64, as all three clouds give it.
    pub fn from_user_data(user_data: &str) -> Self {
        let mut hints = Self::default();
        match BASE64_STANDARD.decode(user_data.replace(char::is_whitespace, "")) {
            Ok(script) if script.starts_with(&GZIP_MAGIC) => {
                hints.warn("the boot script is compressed, so any taints that it sets are not shown");
            }
            Ok(script) => return Self::from_kubelet_arguments(&String::from_utf8_lossy(&script)),
            Err(_) => hints.warn("the boot script is not base64, so any taints that it sets are not shown"),
        }
        hints
    }

    /// Reads `--register-with-taints=key=value:Effect,key:Effect`, also with a space or quotes, and
    /// more than once.
    pub fn from_kubelet_arguments(text: &str) -> Self {
        let text = text.replace(['"', '\'', '\\'], "");
        let mut words = text.lines().flat_map(words_before_comment);
        let mut hints = Self::default();
        while let Some(word) = words.next() {
            let list = match word.split_once(FLAG) {
                Some((_, "")) => words.next(),
                Some((_, rest)) => rest.strip_prefix('='),
                None => None,
            };
            // A shell command, or a list of flags in YAML, may end or go on within the same word.
            let list = list.and_then(|list| list.split([';', ')', ']']).next()).unwrap_or_default();
            let items = list.split(',').take_while(|item| !item.starts_with("--"));
            for written in items.filter(|item| !item.is_empty()) {
                match parse_taint(written) {
                    Some(taint) => hints.add_taint(taint),
                    None => hints.warn(format!(
                        "{} in `{FLAG}` is ignored; write `key=value:Effect`, with no variable",
                        quoted(written)
                    )),
                }
            }
        }
        hints
    }
}

fn words_before_comment(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace().take_while(|word| !word.starts_with('#'))
}

fn parse_taint(written: &str) -> Option<Taint> {
    if written.contains(['$', '`', '{']) {
        return None;
    }
    let (key_and_value, _effect) = written.split_once(':')?;
    let key_length = key_and_value.find('=').unwrap_or(key_and_value.len());
    let (key, rest) = written.split_at(key_length);
    Taint::parse(key, rest.strip_prefix('=').unwrap_or(rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::node_group::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn taints_come_back_however_the_flag_is_written(
            taints in prop::collection::btree_map("[a-z./]{1,9}", ("[a-z0-9]{0,4}", "NoSchedule|NoExecute"), 1..4),
            joint in "=| +",
            quote in "[\"']?",
            other in "(--node-labels=a=b:NoSchedule |--register-with-taints-not=a:NoExecute )?",
        ) {
            let written = taints.iter().map(|(key, (value, effect))| match value.as_str() {
                "" => format!("{key}:{effect}"),
                _ => format!("{key}={value}:{effect}"),
            });
            let list = written.collect::<Vec<_>>().join(",");
            let expected: Vec<_> = taints.into_iter().map(|(key, (value, effect))| Taint { key, value, effect }).collect();
            let hints = Hints::from_kubelet_arguments(&format!("{other}{FLAG}{joint}{quote}{list}{quote} {other}"));
            prop_assert_eq!(hints, Hints { taints: expected, ..Hints::default() });
        }

        #[test]
        fn noise_yields_no_taint_without_a_key(text in "(--register-with-taints|NoSchedule|[=:, \"]|\\PC){0,12}") {
            prop_assert!(Hints::from_kubelet_arguments(&text).taints.iter().all(|taint| !taint.key.is_empty()));
        }
    }

    #[test]
    fn the_flag_ends_where_a_list_of_flags_goes_on() {
        let hints = Hints::from_kubelet_arguments(r#"flags: ["--register-with-taints=a=b:NoExecute","--v=2"]"#);
        assert_eq!(hints, Hints { taints: vec![Taint::parse("a", "b:NoExecute").unwrap()], ..Hints::default() });
    }

    #[test]
    fn a_script_that_cannot_be_searched_is_a_warning() {
        for (user_data, cause) in [("H4sIAAAA", "compressed"), ("#!/bin/sh", "not base64")] {
            assert!(Hints::from_user_data(user_data).warnings[0].contains(cause));
        }
        assert_eq!(Hints::from_user_data(""), Hints::default());
    }
}
