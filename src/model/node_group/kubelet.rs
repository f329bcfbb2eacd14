//! What a node's boot script and its kubelet's command line say of it. Scripts are searched, never run.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Hints, Taint, labels};
use crate::text::quoted;

const TAINTS_FLAG: &str = "--register-with-taints";
const PODS_FLAG: &str = "--max-pods";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Decodes user data, which all three clouds give in base64. The error completes "the script is".
pub fn boot_script(user_data: &str) -> Result<String, &'static str> {
    match BASE64_STANDARD.decode(user_data.replace(char::is_whitespace, "")) {
        Ok(script) if script.starts_with(&GZIP_MAGIC) => Err("compressed"),
        Ok(script) => Ok(String::from_utf8_lossy(&script).into_owned()),
        Err(_) => Err("not base64"),
    }
}

impl Hints {
    pub fn from_user_data(user_data: &str) -> Self {
        let mut hints = Self::default();
        match boot_script(user_data) {
            Ok(script) => {
                hints = Self::from_kubelet_arguments(&script);
                if is_for_windows(&script) {
                    hints.labels.insert(labels::OS.to_owned(), "windows".to_owned());
                }
            }
            Err(why) => {
                hints.warn(format!(
                    "the boot script is {why}, so any taints or limit on pods that it sets are not shown"
                ));
            }
        }
        hints
    }

    /// Reads `--register-with-taints=key=value:Effect,key:Effect` and `--max-pods=N`, also with a
    /// space or quotes, and more than once.
    pub fn from_kubelet_arguments(text: &str) -> Self {
        let text = text.replace(['"', '\'', '\\'], "");
        let mut hints = Self::default();
        for list in values_of(TAINTS_FLAG, &text) {
            hints.add_written_taints(list);
        }
        for value in values_of(PODS_FLAG, &text) {
            hints.add_written_pods(value.split(',').next().unwrap_or_default());
        }
        hints
    }

    fn add_written_taints(&mut self, list: &str) {
        let items = list.split(',').take_while(|item| !item.starts_with("--"));
        for written in items.filter(|item| !item.is_empty()) {
            match parse_taint(written) {
                Some(taint) => self.add_taint(taint),
                None => self.warn(format!(
                    "{} in `{TAINTS_FLAG}` is ignored; write `key=value:Effect`, with no variable",
                    quoted(written)
                )),
            }
        }
    }

    fn add_written_pods(&mut self, written: &str) {
        match written.parse::<u32>() {
            // The kubelet takes zero for its default.
            Ok(0) => {}
            // Which of several applies depends on how the script runs, and the least is safe.
            Ok(pods) => self.max_pods = Some(self.max_pods.map_or(pods, |earlier| earlier.min(pods))),
            Err(_) => {
                self.warn(format!("{} in `{PODS_FLAG}` is ignored; write a number, with no variable", quoted(written)));
            }
        }
    }
}

/// By the marks that EC2's launch agent and cloudbase-init look for.
fn is_for_windows(script: &str) -> bool {
    script.trim_start().starts_with("#ps1") || script.lines().any(|line| line.trim_start().starts_with("<powershell>"))
}

fn values_of<'a>(flag: &str, text: &'a str) -> Vec<&'a str> {
    let mut words = text.lines().flat_map(words_before_comment);
    let mut values = Vec::new();
    while let Some(word) = words.next() {
        let value = match word.split_once(flag) {
            Some((_, "")) => words.next(),
            Some((_, rest)) => rest.strip_prefix('='),
            None => None,
        };
        // A shell command, or a list of flags in YAML, may end or go on within the same word.
        values.extend(value.and_then(|value| value.split([';', ')', ']']).next()));
    }
    values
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
            let hints = Hints::from_kubelet_arguments(&format!("{other}{TAINTS_FLAG}{joint}{quote}{list}{quote} {other}"));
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
    fn the_limit_on_pods_is_read_however_it_is_written() {
        for (text, pods, warnings) in [
            ("--kubelet-extra-args '--max-pods=29'", Some(29), 0),
            ("--max-pods 29;", Some(29), 0),
            (r#"flags: ["--max-pods=29","--v=2"]"#, Some(29), 0),
            ("--max-pods=17 --max-pods=58", Some(17), 0),
            ("--use-max-pods false --max-pods-extra=3 # --max-pods=9", None, 0),
            ("--max-pods=0", None, 0),
            ("--max-pods=$PODS", None, 1),
            ("--max-pods=-1", None, 1),
        ] {
            let hints = Hints::from_kubelet_arguments(text);
            assert_eq!((hints.max_pods, hints.warnings.len()), (pods, warnings), "{text}");
        }
    }

    #[test]
    fn only_the_marks_of_a_windows_script_count() {
        assert!(is_for_windows("<persist>true</persist>\r\n<powershell>\r\n") && is_for_windows("#ps1_sysnative\n"));
        assert!(!is_for_windows("#!/bin/sh\n# not <powershell>\n#ps1"));
    }

    #[test]
    fn a_script_that_cannot_be_searched_is_a_warning() {
        for (user_data, cause) in [("H4sIAAAA", "compressed"), ("#!/bin/sh", "not base64")] {
            assert!(Hints::from_user_data(user_data).warnings[0].contains(cause));
        }
        assert_eq!(Hints::from_user_data(""), Hints::default());
    }
}
