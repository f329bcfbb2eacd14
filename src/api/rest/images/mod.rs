//! Routes of images and node classes.

mod node_classes;

use axum::response::Response;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{AppState, CloudRead, JsonBody, Problem};
use crate::api::rest::reply::reply;
use crate::error::Error;
use crate::model::image::{Candidate, ImageSelector, ImageTerm, Loser, Loss, Requirement, TermProblem, Win, WinReason};
use crate::service::images::Resolution;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(resolve_images)).merge(node_classes::routes())
}

/// An image, with what a node must be to boot it. One that serves two kinds of node is listed twice.
#[derive(Serialize, ToSchema)]
struct Image {
    #[schema(example = "ami-0123456789abcdef0")]
    id: String,
    #[schema(example = "web-node-20250601")]
    name: String,
    #[schema(required, example = "123456789012")]
    owner_id: Option<String>,
    /// As EC2 spells it.
    #[schema(example = "x86_64")]
    architecture: String,
    #[schema(required)]
    created_at: Option<DateTime<Utc>>,
    deprecated: bool,
    /// When it was, or will be, deprecated.
    #[schema(required)]
    deprecated_at: Option<DateTime<Utc>>,
    /// Whether a term names it by id.
    pinned: bool,
    /// Sorted by key length, then key.
    requirements: Vec<Requirement>,
    /// Absent for an image that lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    won: Option<ImageWin>,
}

/// Why an image won.
#[derive(Serialize, ToSchema)]
struct ImageWin {
    reason: WinReason,
    /// The rival that `reason` is about. Null for a pin and for the only match.
    #[schema(required, example = "ami-0fedcba9876543210")]
    over: Option<String>,
    #[schema(example = "it is the newest that is not deprecated; ami-0fedcba9876543210 is newer, but deprecated")]
    message: String,
}

impl From<Win> for ImageWin {
    fn from(win: Win) -> Self {
        Self { reason: win.reason, message: win.explanation(), over: win.over.map(|id| id.to_string()) }
    }
}

impl From<Candidate> for Image {
    fn from(Candidate { image, requirements, deprecated, pinned, win }: Candidate) -> Self {
        Self {
            id: image.id.to_string(),
            name: image.name,
            owner_id: image.owner_id,
            architecture: image.architecture,
            created_at: image.created_at,
            deprecated,
            deprecated_at: image.deprecated_at,
            pinned,
            requirements,
            won: win.map(ImageWin::from),
        }
    }
}

/// An image that matched and did not win.
#[derive(Serialize, ToSchema)]
struct ImageCandidate {
    #[serde(flatten)]
    image: Image,
    reason: Loss,
    /// The winner with the same requirements. Null for an unsupported architecture.
    #[schema(required, example = "ami-0fedcba9876543210")]
    lost_to: Option<String>,
    #[schema(example = "ami-0fedcba9876543210 is newer")]
    message: String,
}

impl From<Loser> for ImageCandidate {
    fn from(loser: Loser) -> Self {
        let message = loser.explanation();
        let lost_to = loser.lost_to.map(|id| id.to_string());
        Self { image: loser.candidate.into(), reason: loser.reason, lost_to, message }
    }
}

/// Terms that select images.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"terms": [{"alias": "al2023@latest"}], "kubernetes_version": "1.33"}))]
struct ImageSearch {
    /// An image competes if any term selects it.
    #[serde(alias = "ami_selector_terms", alias = "amiSelectorTerms")]
    #[schema(min_items = 1, max_items = 30)]
    terms: Vec<ImageTerm>,
    /// Needed by an alias.
    #[serde(alias = "kubernetesVersion")]
    #[schema(pattern = r"^v?[0-9]+\.[0-9]+(\.[0-9].*)?$", example = "1.33")]
    kubernetes_version: Option<String>,
}

/// The images that terms resolve to.
#[derive(Serialize, ToSchema)]
struct ResolvedImages {
    /// The winners, newest first and then by id. Empty if nothing matched.
    items: Vec<Image>,
    /// The others that matched, each with why it lost.
    candidates: Vec<ImageCandidate>,
    /// Ids and SSM parameters that led to no image.
    #[schema(example = json!(["SSM parameter /images/web does not exist"]))]
    skipped: Vec<String>,
    /// Why each term without a usable image has none. Never empty when `items` is.
    term_problems: Vec<TermProblem>,
}

/// Resolve image terms
///
/// One image wins for each set of requirements: one that is not deprecated, then the newest, then the last by name,
/// then the first by id. Every image named by `id` is kept too. Needs the read role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/images/resolve", tag = "images",
    request_body(content = ImageSearch, description = "What to resolve."),
    responses((status = 200, description = "The winners, and why the others lost.", body = ResolvedImages))
)]
async fn resolve_images(request: CloudRead, JsonBody(search): JsonBody<ImageSearch>) -> Result<Response, Problem> {
    let images = &request.cloud.aws()?.images;
    let selector = ImageSelector::parse("terms", &search.terms, search.kubernetes_version.as_deref());
    let served = images.resolve(&selector.map_err(Error::invalid)?, request.reader()).await?;
    let Resolution { choice, skipped, term_problems } = served.value;
    let items = choice.winners.into_iter().map(Image::from).collect();
    let candidates = choice.losers.into_iter().map(ImageCandidate::from).collect();
    reply(&ResolvedImages { items, candidates, skipped, term_problems }, Some(served.provenance))
}
