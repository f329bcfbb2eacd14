//! What a group's owner declares about its nodes, in tags and boot scripts. What cannot be read
//! becomes a warning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Machine, Taint, quantity};
use crate::text::quoted;

/// Cluster Autoscaler's convention.
const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";
const GPU: &str = "nvidia.com/gpu";
const PODS: &str = "pods";
/// The kubelet's own default.
const DEFAULT_PODS: u32 = 110;
const MIB: f64 = 1024.0 * 1024.0;
const MAX_TAINTS: usize = 100;
const MAX_WARNINGS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    pub labels: BTreeMap<String, String>,
    /// In the order of their keys.
    pub taints: Vec<Taint>,
    /// Each value is a valid Kubernetes quantity.
    pub resources: BTreeMap<String, String>,
    /// From the kubelet's flags or the group's settings. A `pods` among the resources replaces it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_pods: Option<u32>,
    /// The size of the disk that holds the pods, where that is beyond doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_gib: Option<u32>,
    pub warnings: Vec<String>,
}

impl Hints {
    pub fn from_tags<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut hints = Self::default();
        for (key, value) in tags {
            if let Some(hint) = key.trim().strip_prefix(TAG_PREFIX)
                && let Err(advice) = hints.add_tag(hint, value.trim())
            {
                hints.warn_of_tag(key, value, advice);
            }
        }
        hints
    }

    /// Adds the label `NAME` for each tag `{prefix}NAME`, unless it is declared already.
    pub fn with_label_tags<'a>(mut self, prefix: &str, tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        for (key, value) in tags {
            if let Some(name) = key.strip_prefix(prefix).filter(|name| !name.is_empty()) {
                self.labels.entry(name.to_owned()).or_insert_with(|| value.to_owned());
            }
        }
        self
    }

    fn add_tag(&mut self, hint: &str, value: &str) -> Result<(), &'static str> {
        let kind_and_name = hint.split_once('/').map(|(kind, name)| (kind, name.trim()));
        match kind_and_name.filter(|(_, name)| !name.is_empty()) {
            Some(("label", name)) => {
                self.labels.insert(name.to_owned(), value.to_owned());
            }
            Some(("taint", key)) => {
                let advice = "write `value:Effect`, where the effect is NoSchedule, PreferNoSchedule or NoExecute";
                self.add_taint(Taint::parse(key, value).ok_or(advice)?);
            }
            Some(("resources", name)) => self.add_resource(name, value)?,
            // These steer an autoscaler, and say nothing about a node.
            Some(("autoscaling-options", _)) => {}
            _ => return Err("after `node-template/`, write `label/NAME`, `taint/KEY` or `resources/NAME`"),
        }
        Ok(())
    }

    /// The error says how to write the value.
    pub fn add_resource(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let value = value.replace(char::is_whitespace, "");
        let amount = quantity::parse(&value).ok_or("write a Kubernetes quantity, such as 4, 1500m or 100Gi")?;
        if amount.fract() != 0.0 {
            match name {
                GPU | "amd.com/gpu" => return Err("write a whole number of GPUs"),
                PODS => return Err("write a whole number of pods"),
                _ => {}
            }
        }
        self.resources.insert(name.to_owned(), value);
        Ok(())
    }

    /// A node has one taint for each key and effect, and the first that is added stands.
    pub fn add_taint(&mut self, taint: Taint) {
        let order = |known: &Taint| (&known.key, &known.effect).cmp(&(&taint.key, &taint.effect));
        match self.taints.binary_search_by(order) {
            Ok(_) => {}
            Err(index) if self.taints.len() < MAX_TAINTS => self.taints.insert(index, taint),
            Err(_) => self.warn(format!("taints after the first {MAX_TAINTS} are left out")),
        }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn warn_of_tag(&mut self, key: &str, value: &str, advice: &str) {
        self.warn(format!("the tag {} = {} is ignored; {advice}", quoted(key), quoted(value)));
    }

    /// Fills in from `fallback` whatever these do not say.
    pub fn or(mut self, fallback: Self) -> Self {
        self.labels = fallback.labels.into_iter().chain(self.labels).collect();
        self.resources = fallback.resources.into_iter().chain(self.resources).collect();
        self.max_pods = self.max_pods.or(fallback.max_pods);
        self.disk_gib = self.disk_gib.or(fallback.disk_gib);
        fallback.taints.into_iter().for_each(|taint| self.add_taint(taint));
        fallback.warnings.into_iter().for_each(|warning| self.warn(warning));
        self
    }

    /// The most pods that a node runs.
    pub fn pods(&self) -> u32 {
        let tagged = self.resources.get(PODS).and_then(|pods| quantity::parse(pods));
        tagged.map(|pods| pods as u32).or(self.max_pods).unwrap_or(DEFAULT_PODS)
    }

    /// Replaces the sizes that the resources state, rounded up.
    pub fn apply(&self, machine: Machine) -> Machine {
        let amount = |name: &str| quantity::parse(self.resources.get(name)?);
        Machine {
            cpu: amount("cpu").map_or(machine.cpu, |cpu| cpu.ceil() as u32),
            memory_mib: amount("memory").map_or(machine.memory_mib, |bytes| (bytes / MIB).ceil() as u64),
            gpu: amount(GPU).map_or(machine.gpu, |gpu| gpu as u32),
            ..machine
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_of_pods_counts_only_if_it_is_whole() {
        for (value, pods, warnings) in [("58", 58, 0), ("1k", 1000, 0), ("1.5", 29, 1), ("many", 29, 1)] {
            let hints = Hints::from_tags([(format!("{TAG_PREFIX}resources/pods").as_str(), value)]);
            let hints = hints.or(Hints { max_pods: Some(29), ..Hints::default() });
            assert_eq!((hints.pods(), hints.warnings.len()), (pods, warnings), "{value}");
        }
    }
}
