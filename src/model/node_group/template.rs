//! What a new node of a group would be.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const LABEL_TAG: &str = "k8s.io/cluster-autoscaler/node-template/label/";
const TAINT_TAG: &str = "k8s.io/cluster-autoscaler/node-template/taint/";

/// Where a group's instance type comes from. Groups with equal values share one lookup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launch {
    /// The group names the type itself.
    Type(String),
    /// The group gives the size too, as with a flexible shape. Without a type, these are its least requirements.
    Sized { instance_type: Option<String>, machine: Machine },
    /// A launch configuration, by name or id.
    Configuration(String),
    /// A launch template, by id or else by name.
    Template { id: Option<String>, name: Option<String>, version: String },
    #[default]
    Unknown,
}

/// The size of an instance type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    /// Virtual CPUs.
    pub cpu: u32,
    pub memory_mib: u64,
    pub gpu: u32,
    /// As Kubernetes spells it: `amd64` or `arm64`.
    pub architecture: Option<String>,
}

/// A Kubernetes taint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Taint {
    #[schema(example = "dedicated")]
    pub key: String,
    #[schema(example = "batch")]
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    #[schema(example = "NoSchedule")]
    pub effect: String,
}

impl Taint {
    /// Reads `value:Effect`. None if the effect is not one of Kubernetes' three.
    pub fn parse(key: &str, value_and_effect: &str) -> Option<Self> {
        let (value, effect) = value_and_effect.rsplit_once(':')?;
        let (key, value, effect) = (key.trim(), value.trim(), effect.trim());
        (!key.is_empty() && matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute")).then(|| Self {
            key: key.to_owned(),
            value: value.to_owned(),
            effect: effect.to_owned(),
        })
    }
}

/// The labels and taints that a group's tags declare, by Cluster Autoscaler's convention.
pub fn from_template_tags<'a>(
    tags: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> (BTreeMap<String, String>, Vec<Taint>) {
    let (mut labels, mut taints) = (BTreeMap::new(), Vec::new());
    for (key, value) in tags {
        if let Some(label) = key.strip_prefix(LABEL_TAG).map(str::trim).filter(|label| !label.is_empty()) {
            labels.insert(label.to_owned(), value.trim().to_owned());
        } else if let Some(taint) = key.strip_prefix(TAINT_TAG) {
            taints.extend(Taint::parse(taint, value));
        }
    }
    taints.sort_by(|a, b| a.key.cmp(&b.key));
    (labels, taints)
}
