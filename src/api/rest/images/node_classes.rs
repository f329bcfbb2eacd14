//! Node classes: terms that are kept, and kept resolved.

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Deserializer};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::terms_body::{Terms, TermsBody, kubernetes_version};
use super::wire::NodeClass;
use crate::api::rest::StoredResponse;
use crate::api::rest::list::{Paging, list_schema};
use crate::api::rest::reply::reply_versioned;
use crate::api::rest::{AppState, CloudRead, CloudWrite, Problem, RestRequest};
use crate::api::snapshot::Snapshot;
use crate::error::Error;
use crate::flow::cache::Provenance;
use crate::model::image::{ClassName, ClassSpec, ImageTerm, Manifest, Readiness, WantedClass};
use crate::model::reservation::ReservationTerm;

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

impl NodeClassSpec {
    fn into_spec(self, version_in_query: Option<&str>) -> Result<ClassSpec, Error> {
        Ok(ClassSpec {
            ami_selector_terms: self.ami_selector_terms,
            capacity_reservation_selector_terms: self.capacity_reservation_selector_terms.unwrap_or_default(),
            kubernetes_version: kubernetes_version(self.kubernetes_version, version_in_query)?,
        })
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
        views.retain(|view| readiness.is_none_or(|wanted| view.readiness().0 == wanted));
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

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PutQuery {
    /// For an alias in a manifest, which states none.
    #[param(pattern = r"^v?[0-9]+\.[0-9]+(\.[0-9].*)?$")]
    kubernetes_version: Option<String>,
    /// Answers with the class as it would be, and stores nothing.
    #[serde(default, deserialize_with = "in_any_case")]
    #[param(example = true)]
    dry_run: bool,
}

/// Python's `requests` writes `True`.
fn in_any_case<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    String::deserialize(input)?.to_ascii_lowercase().parse().map_err(serde::de::Error::custom)
}

/// Create or replace a node class
///
/// New terms are resolved at once. The answer waits a second for that, and otherwise has conditions that are
/// `Unknown`. Needs the write role, but not `allow_writes`.
#[utoipa::path(
    put, path = "/v1/clouds/{cloud}/node-classes/{name}", tag = "node-classes", params(ClassPath, PutQuery),
    request_body(
        content = NodeClassSpec,
        description = "The terms. A whole Karpenter EC2NodeClass works too, in YAML or JSON."
    ),
    responses(
        (status = 200, description = "Replaced, already so, or a dry run.", body = NodeClass),
        (status = 201, description = "Created.", body = NodeClass)
    )
)]
async fn put_node_class(request: CloudWrite<PutQuery>, body: TermsBody) -> Result<StoredResponse, Problem> {
    let classes = request.cloud.aws()?.node_classes.clone();
    let name = class_name(&request)?;
    let version = request.params.kubernetes_version.as_deref();
    let wanted = WantedClass::Preferably(name.to_string());
    let (spec, manifest) = match body.read(&request, &classes, wanted, version).await? {
        Terms::Fields(fields) => (NodeClassSpec::into_spec(fields, version)?, None),
        Terms::Manifest(Manifest { spec, report }) => (spec, Some(report)),
    };
    let client = request.caller.name.clone();
    let precondition = request.precondition.clone();
    if request.params.dry_run {
        let view = classes.dry_run(&client, &name, spec, &precondition, request.reader()).await?;
        return Ok(StoredResponse::json(StatusCode::OK, &NodeClass::from(&view).with_manifest(manifest))?);
    }
    let key = request.key_for(&spec)?;
    let put = async move {
        let (view, created) = classes.put(&client, name, spec, &precondition).await?;
        let status = if created { StatusCode::CREATED } else { StatusCode::OK };
        StoredResponse::json(status, &NodeClass::from(&view).with_manifest(manifest))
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
