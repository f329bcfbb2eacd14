//! A pool declares taints only through its kubelet's command line.

use crate::model::node_group::Taint;

const FLAG: &str = "--register-with-taints";

/// Reads `--register-with-taints=key=value:Effect,key:Effect`, also with a space or quotes, and more than once.
pub fn from_kubelet_arguments(arguments: &str) -> Vec<Taint> {
    let arguments = arguments.replace(['"', '\''], "");
    let mut words = arguments.split_whitespace();
    let mut taints = Vec::new();
    while let Some(word) = words.next() {
        let list =
            if word == FLAG { words.next() } else { word.strip_prefix(FLAG).and_then(|it| it.strip_prefix('=')) };
        for taint in list.unwrap_or_default().split(',') {
            let (key, rest) = taint.split_at(taint.find(['=', ':']).unwrap_or(0));
            taints.extend(Taint::parse(key, rest.strip_prefix('=').unwrap_or(rest)));
        }
    }
    taints.sort_by(|a, b| a.key.cmp(&b.key));
    taints
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cloud::wire::seeded;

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
            prop_assert_eq!(from_kubelet_arguments(&format!("{other}{FLAG}{joint}{quote}{list}{quote} {other}")), expected);
        }

        #[test]
        fn noise_yields_no_taint_without_a_key(text in "(--register-with-taints|NoSchedule|[=:, \"]|\\PC){0,12}") {
            prop_assert!(from_kubelet_arguments(&text).iter().all(|taint| !taint.key.is_empty()));
        }
    }
}
