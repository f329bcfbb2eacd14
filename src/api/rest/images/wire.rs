//! Images and node classes as the API shows them.

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::rest::reservations::Reservation;
use crate::model::image::{
    self, Candidate, Condition, ImageChange, ImageTerm, Loser, Loss, ManifestReport, Readiness, Requirement,
    TermProblem, Win, WinReason,
};
use crate::model::reservation::ReservationTerm;
use crate::service::node_classes::ClassView;

/// An image, with what a node must be to boot it. One that serves two kinds of node is listed twice.
#[derive(Serialize, ToSchema)]
pub struct Image {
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
pub struct ImageCandidate {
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

/// A node class: its terms, and what they resolve to.
#[derive(Serialize, ToSchema)]
pub struct NodeClass {
    #[schema(example = "web")]
    name: String,
    ami_selector_terms: Vec<ImageTerm>,
    capacity_reservation_selector_terms: Vec<ReservationTerm>,
    #[schema(required, example = "1.33")]
    kubernetes_version: Option<String>,
    /// Rises by one with each change of the terms.
    #[schema(minimum = 1, example = 1)]
    generation: u64,
    created_at: DateTime<Utc>,
    /// When the terms last changed.
    updated_at: DateTime<Utc>,
    status: NodeClassStatus,
    /// Only in the answer to a `PUT` of a manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<ManifestReport>,
}

/// What a node class's present terms resolve to.
#[derive(Serialize, ToSchema)]
struct NodeClassStatus {
    readiness: Readiness,
    /// Newest first.
    amis: Vec<Image>,
    /// False until a read of the terms has succeeded, and after a day of failed ones. Empty lists of images then mean
    /// unknown, not none.
    amis_known: bool,
    /// Images that matched and did not win, each with why it lost. Pinned ones first, then newest first.
    #[schema(max_items = 100)]
    candidates: Vec<ImageCandidate>,
    /// How many more images lost than `candidates` holds.
    #[schema(example = 0)]
    candidates_omitted: usize,
    /// Ids and SSM parameters that led to no image.
    #[schema(example = json!(["SSM parameter /images/web does not exist"]))]
    skipped: Vec<String>,
    /// Why each image term without a usable image has none. These are the causes of `not-ready`.
    term_problems: Vec<TermProblem>,
    /// When the calls behind `amis` began.
    #[schema(required)]
    amis_read_at: Option<DateTime<Utc>>,
    /// The active reservations that the terms select, by id, with their present counts.
    capacity_reservations: Vec<Reservation>,
    /// As `amis_known`, for `capacity_reservations`.
    capacity_reservations_known: bool,
    conditions: Vec<Condition>,
    /// In the past while a reconcile is waiting or running.
    next_reconcile_at: DateTime<Utc>,
    /// The latest changes in the set of images, newest first.
    #[schema(max_items = 20)]
    history: Vec<ImageChange>,
}

impl NodeClass {
    pub fn with_manifest(self, manifest: Option<ManifestReport>) -> Self {
        Self { manifest, ..self }
    }
}

impl From<&ClassView> for NodeClass {
    fn from(view: &ClassView) -> Self {
        let image::NodeClass { name, spec, generation, created_at, updated_at, status, .. } = (*view.class).clone();
        let status = NodeClassStatus {
            readiness: view.readiness().0,
            amis: status.images.found.into_iter().flatten().map(Image::from).collect(),
            amis_known: view.images_known(),
            candidates: status.passed_over.losers.iter().cloned().map(ImageCandidate::from).collect(),
            candidates_omitted: status.passed_over.losers_omitted,
            skipped: status.passed_over.skipped.clone(),
            term_problems: status.passed_over.term_problems.clone(),
            amis_read_at: status.images_read_at,
            capacity_reservations: view.reservations.iter().map(Reservation::from).collect(),
            capacity_reservations_known: view.reservations_known,
            conditions: status.conditions,
            next_reconcile_at: view.next_reconcile_at,
            history: status.history,
        };
        Self {
            name: name.to_string(),
            ami_selector_terms: spec.ami_selector_terms,
            capacity_reservation_selector_terms: spec.capacity_reservation_selector_terms,
            kubernetes_version: spec.kubernetes_version,
            generation,
            created_at,
            updated_at,
            status,
            manifest: None,
        }
    }
}
