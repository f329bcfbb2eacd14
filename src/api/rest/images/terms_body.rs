//! A body with terms: a route's own fields or a Karpenter manifest, in JSON or YAML, whatever its content type says.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::api::body::read_authenticated_body;
use crate::api::rest::{AppState, Problem, RestRequest, json_body};
use crate::error::Error;
use crate::model::image::{Manifest, ManifestError, Parsed, WantedClass};
use crate::service::node_classes::NodeClasses;

pub struct TermsBody(Bytes);

pub enum Terms<Fields> {
    Fields(Fields),
    Manifest(Manifest),
}

impl FromRequest<AppState> for TermsBody {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Problem> {
        Ok(Self(read_authenticated_body(request, state).await?))
    }
}

impl TermsBody {
    pub async fn read<Fields: DeserializeOwned>(
        self,
        request: &RestRequest,
        classes: &Arc<NodeClasses>,
        wanted: WantedClass,
        kubernetes_version: Option<&str>,
    ) -> Result<Terms<Fields>, Error> {
        // The usual body is tried first, so that it pays nothing for the others.
        let refusal = match json_body::parse(&self.0) {
            Ok(fields) => return Ok(Terms::Fields(fields)),
            Err(refusal) => refusal,
        };
        let text = json_body::text_of(&self.0)?;
        let is_json = text.trim_start().starts_with('{');
        if text.trim().is_empty() || (is_json && !is_manifest(&text)) {
            return Err(refusal);
        }
        let version = kubernetes_version.map(str::to_owned);
        match classes.read_manifest(&request.caller.name, text.to_string(), wanted, version).await? {
            Ok(Parsed::Manifest(manifest)) => Ok(Terms::Manifest(manifest)),
            Ok(Parsed::Fields(fields)) => json_body::from_value(fields).map(Terms::Fields),
            Err(error @ ManifestError::NoKubernetesVersion) => {
                Err(Error::invalid(format!("{error}; give it in the query, as in ?kubernetes_version=1.33")))
            }
            Err(error @ (ManifestError::Syntax { .. } | ManifestError::NoClass { .. }))
                if !is_json && text.trim().lines().count() == 1 =>
            {
                let advice = "the body is a single line: curl's -d drops line breaks, and --data-binary keeps them";
                Err(Error::invalid(format!("{error}; {advice}")))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn is_manifest(json: &str) -> bool {
    let members = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(json);
    members.is_ok_and(|members| members.keys().any(|key| Manifest::is_marked_by(key)))
}

/// The version that the body or the query gives.
pub fn kubernetes_version(in_body: Option<String>, in_query: Option<&str>) -> Result<Option<String>, Error> {
    match (in_body, in_query) {
        (Some(in_body), Some(in_query)) if in_body != in_query => {
            Err(Error::invalid("the body and the query differ in `kubernetes_version`; give it once"))
        }
        (in_body, in_query) => Ok(in_body.or_else(|| in_query.map(str::to_owned))),
    }
}
