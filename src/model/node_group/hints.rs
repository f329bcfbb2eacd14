//! What a group's owner declares about its nodes, in tags and boot scripts. What cannot be read
//! becomes a warning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Machine, Taint, quantity};
use crate::text::quoted;

/// Cluster Autoscaler's convention.
const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";
const GPU: &str = "nvidia.com/gpu";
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
        if name == GPU && amount.fract() != 0.0 {
            return Err("write a whole number of GPUs");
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
        fallback.taints.into_iter().for_each(|taint| self.add_taint(taint));
        fallback.warnings.into_iter().for_each(|warning| self.warn(warning));
        self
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
