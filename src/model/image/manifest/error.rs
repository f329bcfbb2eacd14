//! Why a manifest was refused. Each message says what to change.

use crate::model::selection::{AliasError, SelectorError, TermError};
use crate::text::quoted;

/// How many names a message lists.
const MAX_NAMES: usize = 10;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error("the YAML cannot be read at line {line}: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("{cause}; line {line} has a no-break space, which YAML does not take for a space")]
    NoBreakSpace { line: usize, cause: Box<Self> },
    #[error("the YAML is nested more than {max} levels deep")]
    TooDeep { max: usize },
    #[error(
        "with its aliases expanded, the YAML has more than {max_values} values or {max_mib} MiB of text; send the one \
         EC2NodeClass alone"
    )]
    TooLarge { max_values: usize, max_mib: usize },

    #[error("there is no object with `kind: EC2NodeClass`; found: {}", listed(.found))]
    NoClass { found: Vec<String> },
    #[error("no EC2NodeClass is named {}; found: {}", quoted(.wanted), listed(.found))]
    NoSuchClass { wanted: String, found: Vec<String> },
    #[error("there are several EC2NodeClasses; choose one by `name`: {}", listed(.found))]
    SeveralClasses { found: Vec<String> },
    #[error("several EC2NodeClasses are named {}; keep one", quoted(.0))]
    RepeatedName(String),

    #[error("the EC2NodeClass has the `apiVersion` {}; write karpenter.k8s.aws/v1", quoted(.0))]
    ApiVersion(String),
    #[error(
        "the EC2NodeClass has no `spec.amiSelectorTerms`, and `amiFamily` alone selects no image; add a term such as \
         `alias: al2023@latest`"
    )]
    NoImageTerms,
    #[error("the EC2NodeClass has {}; did you mean `spec.{meant}`?", quoted(.path))]
    Misspelt { path: String, meant: &'static str },
    #[error("in `{path}`: {cause}")]
    Field { path: String, cause: String },
    #[error("an alias needs a Kubernetes version, which a manifest does not state")]
    NoKubernetesVersion,
    #[error(transparent)]
    Terms(SelectorError),
}

impl ManifestError {
    /// Text that was copied from a web page may have spaces that only look right.
    pub(super) fn with_hint_about(self, text: &str) -> Self {
        let is_about_structure =
            matches!(self, Self::Syntax { .. } | Self::NoClass { .. } | Self::NoImageTerms | Self::Misspelt { .. });
        match text.lines().position(|line| line.contains('\u{a0}')) {
            Some(index) if is_about_structure => Self::NoBreakSpace { line: index + 1, cause: Box::new(self) },
            _ => self,
        }
    }
}

impl From<SelectorError> for ManifestError {
    fn from(error: SelectorError) -> Self {
        match error {
            SelectorError::Term { cause: TermError::Alias { cause: AliasError::NoKubernetesVersion, .. }, .. } => {
                Self::NoKubernetesVersion
            }
            other => Self::Terms(other),
        }
    }
}

fn listed(names: &[String]) -> String {
    let shown = names.iter().take(MAX_NAMES).map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => "none".to_owned(),
        count if count > MAX_NAMES => format!("{shown} and {} more", count - MAX_NAMES),
        _ => shown,
    }
}
