//! Node classes: terms that are kept, and kept resolved.

use axum::http::StatusCode;
use axum::response::Response;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Image, ImageCandidate};
use crate::api::rest::StoredResponse;
use crate::api::rest::list::{Paging, list_schema};
use crate::api::rest::reply::reply_versioned;
use crate::api::rest::reservations::Reservation;
use crate::api::rest::{AppState, CloudRead, CloudWrite, JsonBody, Problem, RestRequest};
use crate::api::snapshot::Snapshot;
use crate::error::Error;
use crate::flow::cache::Provenance;
use crate::model::image::{self, ClassName, ClassSpec, Condition, ImageChange, ImageTerm, Readiness, TermProblem};
use crate::model::reservation::ReservationTerm;
use crate::service::node_classes::ClassView;

pub fn routes() -> OpenApiRouter<AppState> {
    let one = routes!(get_node_class, put_node_class, delete_node_class);
    OpenApiRouter::new().routes(routes!(list_node_classes)).routes(one)
}

/// What nodes of a class boot from, and which reservations they may use.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"ami_selector_terms": [{"alias": "al2023@latest"}], "kubernetes_version": "1.33"}))]
struct NodeClassSpec {
    /// Also spelled `amiSelectorTerms`.
    #[serde(alias = "amiSelectorTerms")]
    #[schema(min_items = 1, max_items = 30)]
    ami_selector_terms: Vec<ImageTerm>,
    /// Also spelled `capacityReservationSelectorTerms`.
    #[serde(alias = "capacityReservationSelectorTerms")]
    #[schema(max_items = 30)]
    capacity_reservation_selector_terms: Option<Vec<ReservationTerm>>,
    /// Needed by an alias.
    #[serde(alias = "kubernetesVersion")]
    #[schema(pattern = r"^v?[0-9]+\.[0-9]+(\.[0-9].*)?$", example = "1.33")]
    kubernetes_version: Option<String>,
}

/// A node class: its terms, and what they resolve to.
#[derive(Serialize, ToSchema)]
struct NodeClass {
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

impl From<&ClassView> for NodeClass {
    fn from(view: &ClassView) -> Self {
        let image::NodeClass { name, spec, generation, created_at, updated_at, status, .. } = (*view.class).clone();
        let status = NodeClassStatus {
            readiness: status.readiness().0,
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
        }
    }
}

list_schema!(NodeClassList, NodeClass);

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct ClassPath {
    /// The node class's name.
    #[param(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length = 253, example = "web")]
    name: String,
}

fn class_name(request: &RestRequest) -> Result<ClassName, Error> {
    ClassName::parse(request.segment("name")).map_err(Error::invalid)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ClassQuery {
    /// Only the classes with this `status.readiness`.
    #[param(inline)]
    readiness: Option<Readiness>,
    /// The most items in one page; 1,000 when absent.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before. It is good for five minutes.
    cursor: Option<String>,
}

/// List node classes
///
/// Ordered by name. Calls the cloud only if `Cache-Control` asks for a newer status. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-classes", tag = "node-classes", params(ClassQuery),
    responses((status = 200, description = "The node classes.", body = NodeClassList))
)]
async fn list_node_classes(request: CloudRead<ClassQuery>) -> Result<Response, Problem> {
    let classes = &request.cloud.aws()?.node_classes;
    let ClassQuery { readiness, limit, cursor } = &request.params;
    let listed = async {
        let mut views = classes.list(request.reader()).await?;
        let provenance = views.iter().filter_map(|view| view.provenance).reduce(Provenance::and);
        views.retain(|view| readiness.is_none_or(|wanted| view.class.status.readiness().0 == wanted));
        Snapshot::of(views.iter().map(NodeClass::from), provenance)
    };
    request.list(&Paging { limit: *limit, cursor: cursor.clone() }, listed).await
}

/// Get a node class
///
/// Calls the cloud only if `Cache-Control` asks for a newer status. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-classes/{name}", tag = "node-classes", params(ClassPath),
    responses((status = 200, description = "The node class.", body = NodeClass))
)]
async fn get_node_class(request: CloudRead) -> Result<Response, Problem> {
    let classes = &request.cloud.aws()?.node_classes;
    let view = classes.get(&class_name(&request)?, request.reader()).await?;
    reply_versioned(&NodeClass::from(&view), &view.class.spec, view.provenance)
}

/// Create or replace a node class
///
/// New terms are resolved at once. The answer waits a second for that, and otherwise has conditions that are
/// `Unknown`. Needs the write role, but not `allow_writes`.
#[utoipa::path(
    put, path = "/v1/clouds/{cloud}/node-classes/{name}", tag = "node-classes", params(ClassPath),
    request_body(content = NodeClassSpec, description = "The terms."),
    responses(
        (status = 200, description = "Replaced, or already so.", body = NodeClass),
        (status = 201, description = "Created.", body = NodeClass)
    )
)]
async fn put_node_class(
    request: CloudWrite,
    JsonBody(body): JsonBody<NodeClassSpec>,
) -> Result<StoredResponse, Problem> {
    let classes = request.cloud.aws()?.node_classes.clone();
    let name = class_name(&request)?;
    let spec = ClassSpec {
        ami_selector_terms: body.ami_selector_terms,
        capacity_reservation_selector_terms: body.capacity_reservation_selector_terms.unwrap_or_default(),
        kubernetes_version: body.kubernetes_version,
    };
    let key = request.key_for(&spec)?;
    let client = request.caller.name.clone();
    let precondition = request.precondition.clone();
    let put = async move {
        let (view, created) = classes.put(&client, name, spec, &precondition).await?;
        let status = if created { StatusCode::CREATED } else { StatusCode::OK };
        StoredResponse::json(status, &NodeClass::from(&view))
    };
    request.once(key, put).await
}

/// Delete a node class
///
/// Never touches the cloud. Needs the write role, but not `allow_writes`.
#[utoipa::path(
    delete, path = "/v1/clouds/{cloud}/node-classes/{name}", tag = "node-classes", params(ClassPath),
    responses((status = 204, description = "Deleted."))
)]
async fn delete_node_class(request: CloudWrite) -> Result<StoredResponse, Problem> {
    let classes = request.cloud.aws()?.node_classes.clone();
    let name = class_name(&request)?;
    let client = request.caller.name.clone();
    let delete = async move { classes.delete(&client, &name).await.map(|()| StoredResponse::NO_CONTENT) };
    let key = request.key_for(&())?;
    request.once(key, delete).await
}
