//! An instance search within the caller's scope, as a snapshot that the API and the dashboard can page through.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::access::Access;
use super::current_request;
use super::snapshot::{Rows, Snapshot};
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::flow::Reader;
use crate::model::instance::InstanceId;
use crate::model::operation::OperationError;
use crate::service::search::{Query, SearchResult, search};

/// A cloud that was searched.
#[derive(Serialize, ToSchema)]
pub struct AnsweredCloud<'a> {
    #[schema(example = "aws")]
    cloud: &'a str,
    /// The cloud is failing or slow, so its items come from an expired read.
    stale: bool,
}

/// A cloud that could not be searched. It may have matching instances.
#[derive(Serialize, ToSchema)]
pub struct UnansweredCloud<'a> {
    #[schema(example = "staging")]
    cloud: &'a str,
    /// As a problem's `code`.
    #[schema(example = "cloud-denied")]
    code: String,
    detail: String,
    /// The cloud's own error code.
    #[schema(required)]
    cloud_code: Option<String>,
    #[schema(required)]
    cloud_request_id: Option<String>,
}

impl Access {
    /// The cloud that was named, or else all of the caller's AWS clouds.
    pub(super) fn clouds_to_search(&self, named: Option<&str>) -> Result<Vec<String>, Error> {
        named.map_or_else(|| Ok(self.aws_cloud_names()), |name| Ok(vec![self.require_visible(name)?.to_owned()]))
    }

    /// `clouds` come from [`Self::clouds_to_search`].
    pub(super) async fn search(
        &self,
        clouds: &[String],
        query: Query,
        reader: Reader,
    ) -> Result<Snapshot<SearchResult>, Error> {
        let result = search(&self.state.fleet.clouds, clouds, query, reader).await;
        // If none answers, the error is the first one's.
        if let (Err(_), Some(first)) = (&result, clouds.first()) {
            current_request::note_failed_cloud(first, clouds);
        }
        let result = result?;
        // The status will not show it.
        if let Some((cloud, error)) = result.unanswered.first() {
            current_request::note_failed_cloud(cloud, clouds);
            current_request::note_error(error);
        }
        Ok(Snapshot { provenance: result.provenance(), rows: Arc::new(result) })
    }
}

impl Rows for SearchResult {
    fn count(&self) -> usize {
        self.count()
    }

    fn json(&self, index: usize) -> Bytes {
        let Some((cloud, instance)) = self.get(index) else { return Bytes::new() };
        // The record's own JSON is cached, so it is reused from after its opening brace.
        [format!("{{\"cloud\":{},", json!(cloud)).as_bytes(), &instance.json()[1..]].concat().into()
    }

    fn members(&self) -> String {
        let answered = self.answered.iter().map(|it| AnsweredCloud { cloud: &it.cloud, stale: it.is_stale() });
        let unanswered = self.unanswered.iter().map(|(cloud, error)| {
            let OperationError { code, detail, cloud_code, cloud_request_id } = error.into();
            UnansweredCloud { cloud, code, detail, cloud_code, cloud_request_id }
        });
        let unfound = Vec::from_iter(self.unfound_ids().iter().map(InstanceId::to_string));
        let is_certain = unfound.is_empty() || self.unanswered.is_empty();
        let members = [
            ("searched_for", json!(self.query.meaning)),
            ("answered", json!(Vec::from_iter(answered))),
            ("unanswered", json!(Vec::from_iter(unanswered))),
            ("missing", json!(is_certain.then_some(unfound))),
        ];
        members.map(|(name, value)| format!(",\"{name}\":{value}")).concat()
    }

    fn fingerprint(&self) -> Fingerprint {
        let listings = self.answered.iter().map(|matches| matches.listing.content());
        Fingerprint::of_parts(listings.chain([Fingerprint::of(self.members().as_bytes())]))
    }

    fn weight(&self) -> usize {
        self.answered.iter().map(|matches| matches.listing.own_bytes()).sum()
    }
}
