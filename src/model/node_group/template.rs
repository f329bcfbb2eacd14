//! What a new node of a group would be.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Where a group's instance type comes from. Groups with equal values share one lookup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launch {
    /// The group names the type itself.
    Type(String),
    /// The group gives the size too, as with a flexible shape. Without a type, it is a minimum.
    Sized { instance_type: Option<String>, machine: Machine },
    /// A launch configuration, by name or id.
    Configuration(String),
    /// A launch template, by id or else by name.
    Template { id: Option<String>, name: Option<String>, version: String },
    #[default]
    Unknown,
}

/// The size of an instance type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    /// Virtual CPUs.
    pub cpu: u32,
    /// Known only where a launch template can change it.
    pub threads_per_core: Option<u32>,
    pub memory_mib: u64,
    pub gpu: u32,
    /// None without GPUs, and in records that were stored before makers were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_maker: Option<GpuMaker>,
    /// As Kubernetes spells it: `amd64` or `arm64`.
    pub architecture: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuMaker {
    Nvidia,
    Amd,
    /// Another maker, or one that the cloud does not tell.
    Unknown,
}

impl GpuMaker {
    /// The resource under which its device plugin offers the cards.
    pub fn resource(self) -> Option<&'static str> {
        match self {
            Self::Nvidia => Some("nvidia.com/gpu"),
            Self::Amd => Some("amd.com/gpu"),
            Self::Unknown => None,
        }
    }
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
    /// Reads `value:Effect` or a bare effect, also as EKS spells them: `NO_SCHEDULE`. None for any
    /// other effect.
    pub fn parse(key: &str, value_and_effect: &str) -> Option<Self> {
        let (value, written) = value_and_effect.rsplit_once(':').unwrap_or(("", value_and_effect));
        let written = written.trim().replace('_', "");
        let effect = EFFECTS.iter().find(|effect| effect.eq_ignore_ascii_case(&written))?;
        let key = Some(key.trim()).filter(|key| !key.is_empty())?;
        Some(Self { key: key.to_owned(), value: value.trim().to_owned(), effect: (*effect).to_owned() })
    }
}
