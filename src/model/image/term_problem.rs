//! Why a term leads to no usable image. Terms that give no winner have one of these each.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::alias::Alias;
use super::{Image, ImageId, TagSelector};
use crate::text::quoted;

/// Why a term, or a parameter of an alias, leads to no usable image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImageTermProblem)]
pub struct TermProblem {
    pub reason: TermProblemReason,
    #[schema(example = "SSM parameter /images/web does not exist")]
    pub message: String,
}

/// The kind of a term's problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = ImageTermProblemReason)]
pub enum TermProblemReason {
    ImageNotFound,
    ParameterNotFound,
    ParameterNotAnImageId,
    ParameterImageNotFound,
    AliasNotPublished,
    UnsupportedArchitecture,
    NoMatch,
}

impl TermProblem {
    pub fn image_not_found(id: &ImageId) -> Self {
        let message = format!("image {id} does not exist, or is not available to this account");
        Self { reason: TermProblemReason::ImageNotFound, message }
    }

    /// A value that only looks like an image id may be a secret, so `what_is_wrong` must not quote it.
    pub fn of_parameter(name: &str, reason: TermProblemReason, what_is_wrong: &str) -> Self {
        Self { reason, message: format!("SSM parameter {name} {what_is_wrong}") }
    }

    /// For an alias of which no parameter exists.
    pub fn alias_not_published(Alias { family, is_pinned, kubernetes }: &Alias) -> Self {
        let message = if *is_pinned {
            format!("AWS has not published this release of {family} for Kubernetes {kubernetes} in this region")
        } else {
            format!("AWS publishes no {family} image for Kubernetes {kubernetes} in this region")
        };
        Self { reason: TermProblemReason::AliasNotPublished, message }
    }

    /// `None` if a node can boot the image.
    pub fn of_architecture(image: &Image) -> Option<Self> {
        (!image.has_node_architecture()).then(|| {
            let architecture = quoted(&image.architecture);
            let kind = if image.architecture.ends_with("_mac") { "is a Mac image, with" } else { "has" };
            let message = format!("{} {kind} the architecture {architecture}; nodes need x86_64 or arm64", image.id);
            Self { reason: TermProblemReason::UnsupportedArchitecture, message }
        })
    }

    /// `None` if a node can boot one of the images that the search `found`.
    pub fn of_search(name: Option<&str>, owners: &[String], tags: &TagSelector, found: &[Image]) -> Option<Self> {
        if found.iter().any(Image::has_node_architecture) {
            return None;
        }
        let name = name.map(|name| format!("the name {}", quoted(name)));
        let tags = tags.pairs().map(|(key, value)| format!("the tag {}", quoted(&format!("{key}={value}"))));
        let owners = (!owners.is_empty()).then(|| format!("the owner {}", owners.join(" or ")));
        let wanted = name.into_iter().chain(tags).chain(owners).collect::<Vec<_>>().join(" and ");
        Some(match found.iter().min_by_key(|image| &image.id).and_then(Self::of_architecture) {
            Some(example) => {
                Self { message: format!("no image with {wanted} suits a node: {}", example.message), ..example }
            }
            None => Self { reason: TermProblemReason::NoMatch, message: format!("no available image has {wanted}") },
        })
    }
}
