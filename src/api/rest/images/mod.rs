//! Routes of images and node classes.

mod node_classes;
mod terms_body;
mod wire;

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::terms_body::{Terms, TermsBody, kubernetes_version};
use self::wire::{Image, ImageCandidate};
use super::{AppState, CloudRead, Problem};
use crate::api::rest::reply::reply;
use crate::error::Error;
use crate::model::image::{ImageSelector, ImageTerm, Manifest, ManifestReport, TermProblem, WantedClass};
use crate::service::images::Resolution;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(resolve_images)).merge(node_classes::routes())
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
    /// Only if the body was a manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<ManifestReport>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ResolveQuery {
    /// Which EC2NodeClass of a manifest to take, if it has several.
    name: Option<String>,
    /// For an alias in a manifest, which states none.
    #[param(pattern = r"^v?[0-9]+\.[0-9]+(\.[0-9].*)?$")]
    kubernetes_version: Option<String>,
}

/// Resolve image terms
///
/// One image wins for each set of requirements: one that is not deprecated, then the newest, then the last by name,
/// then the first by id. Every image named by `id` is kept too. Needs the read role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/images/resolve", tag = "images", params(ResolveQuery),
    request_body(content = ImageSearch, description = "What to resolve. A whole Karpenter EC2NodeClass works too, in YAML or JSON."),
    responses((status = 200, description = "The winners, and why the others lost.", body = ResolvedImages))
)]
async fn resolve_images(request: CloudRead<ResolveQuery>, body: TermsBody) -> Result<Response, Problem> {
    let aws = request.cloud.aws()?;
    let ResolveQuery { name, kubernetes_version: in_query } = &request.params;
    let wanted = name.clone().map_or(WantedClass::TheOnly, WantedClass::Named);
    let (terms, version, manifest) = match body.read(&request, &aws.node_classes, wanted, in_query.as_deref()).await? {
        Terms::Fields(_) if name.is_some() => {
            return Err(Error::invalid("`name` chooses a class of a manifest, and the body is none").into());
        }
        Terms::Fields(ImageSearch { terms, kubernetes_version: in_body }) => {
            (terms, kubernetes_version(in_body, in_query.as_deref())?, None)
        }
        Terms::Manifest(manifest) => {
            let Manifest { spec, report } = manifest.without_reservations();
            (spec.ami_selector_terms, spec.kubernetes_version, Some(report))
        }
    };
    let selector = ImageSelector::parse("terms", &terms, version.as_deref()).map_err(Error::invalid)?;
    let served = aws.images.resolve(&selector, request.reader()).await?;
    let Resolution { choice, skipped, term_problems } = served.value;
    let items = choice.winners.into_iter().map(Image::from).collect();
    let candidates = choice.losers.into_iter().map(ImageCandidate::from).collect();
    reply(&ResolvedImages { items, candidates, skipped, term_problems, manifest }, Some(served.provenance))
}
