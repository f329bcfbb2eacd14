//! Machine images: how terms select them, which of them win, and the node classes that follow a
//! selection.

mod alias;
mod choice;
mod class_status;
mod manifest;
mod node_class;
mod passed_over;
mod requirement;
mod selector;
mod term_problem;
#[cfg(test)]
mod tests;
mod win;

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

pub use self::choice::{Candidate, Choice, Loser, Loss, SelectedImage, choose};
pub use self::class_status::{ClassStatus, Condition, ConditionKind, Finding, ImageChange, Readiness, Truth};
pub use self::manifest::{Manifest, ManifestError, ManifestReport, Parsed, WantedClass};
pub use self::node_class::{ClassName, ClassSpec, NodeClass};
pub use self::passed_over::PassedOver;
pub use self::requirement::{Requirement, Variant};
pub use self::selector::{ImageQuery, ImageSelector, ImageTerm};
pub use self::term_problem::{TermProblem, TermProblemReason};
pub use self::win::{Win, WinReason};
use super::selection::{InvalidId, prefixed_id};
pub use super::selection::{TagSelector, Tags};

/// `ami-` and then letters and digits, so it holds no wildcard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ImageId(String);

impl ImageId {
    pub fn parse(text: &str) -> Result<Self, InvalidId> {
        prefixed_id(text, "ami-", "an image").map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub id: ImageId,
    pub name: String,
    pub owner_id: Option<String>,
    /// As EC2 spells it.
    pub architecture: String,
    pub created_at: Option<DateTime<Utc>>,
    pub deprecated_at: Option<DateTime<Utc>>,
}

impl Image {
    fn has_node_architecture(&self) -> bool {
        requirement::node_architecture(&self.architecture).is_some()
    }
}
