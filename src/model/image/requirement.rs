//! What a node must be for an image to boot on it, in Kubernetes' terms.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const GPUS: &str = "karpenter.k8s.aws/instance-gpu-count";
const ACCELERATORS: &str = "karpenter.k8s.aws/instance-accelerator-count";

/// A condition on a node's label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = ImageRequirement)]
pub struct Requirement {
    #[schema(example = "kubernetes.io/arch")]
    pub key: String,
    pub operator: Operator,
    /// Empty unless the operator is `In`.
    #[schema(example = json!(["amd64"]))]
    pub values: Vec<String>,
}

/// As in a Kubernetes node selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = RequirementOperator)]
pub enum Operator {
    In,
    Exists,
    DoesNotExist,
}

/// What an image was built for. Only an alias tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    Unspecified,
    Standard,
    Nvidia,
    Neuron,
    Windows { build: &'static str },
}

/// Kubernetes' name for one of EC2's architectures, if its nodes can have that.
pub(super) fn node_architecture(architecture: &str) -> Option<&'static str> {
    match architecture {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

/// Sorted by key length, then key. `None` for an architecture that Kubernetes nodes do not have.
pub(super) fn requirements(architecture: &str, variant: Variant) -> Option<Vec<Requirement>> {
    let equals =
        |key: &str, value: &str| Requirement { key: key.into(), operator: Operator::In, values: vec![value.into()] };
    let bare = |key: &str, operator| Requirement { key: key.into(), operator, values: Vec::new() };
    let architecture = node_architecture(architecture)?;
    let mut requirements = match variant {
        Variant::Unspecified => Vec::new(),
        Variant::Standard => vec![bare(GPUS, Operator::DoesNotExist), bare(ACCELERATORS, Operator::DoesNotExist)],
        Variant::Nvidia => vec![bare(GPUS, Operator::Exists)],
        Variant::Neuron => vec![bare(ACCELERATORS, Operator::Exists)],
        Variant::Windows { build } => {
            vec![equals("kubernetes.io/os", "windows"), equals("node.kubernetes.io/windows-build", build)]
        }
    };
    requirements.push(equals("kubernetes.io/arch", architecture));
    requirements.sort_by(|a, b| (a.key.len(), &a.key).cmp(&(b.key.len(), &b.key)));
    Some(requirements)
}
