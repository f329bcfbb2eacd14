//! The labels of a new node, and Kubernetes' names for the well-known ones.

use std::collections::BTreeMap;

pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";

const BETA_NAMES: [(&str, &str); 5] = [
    (OS, "beta.kubernetes.io/os"),
    (ARCH, "beta.kubernetes.io/arch"),
    (INSTANCE_TYPE, "beta.kubernetes.io/instance-type"),
    (REGION, "failure-domain.beta.kubernetes.io/region"),
    (ZONE, "failure-domain.beta.kubernetes.io/zone"),
];

/// The first value that a key is given stands, so a group's own labels win.
#[derive(Debug)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// A label under its beta name counts for the current name too, as a node's two never differ.
    pub fn new(own: BTreeMap<String, String>) -> Self {
        let mut labels = Self(own);
        for (name, beta) in BETA_NAMES {
            labels.copy(beta, name);
        }
        labels
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn add(&mut self, key: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.0.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
    }

    pub fn copy(&mut self, from: &str, to: &str) {
        let value = self.0.get(from).cloned();
        self.add(to, value.as_deref());
    }

    pub fn add_beta_names(&mut self) {
        for (name, beta) in BETA_NAMES {
            self.copy(name, beta);
        }
    }

    pub fn into_map(self) -> BTreeMap<String, String> {
        self.0
    }
}
