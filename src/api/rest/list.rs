//! Lists. Every page of one comes from the snapshot that its first page came from.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;

use super::RestRequest;
use super::reply::reply_tagged;
use crate::api::Problem;
use crate::api::cursors::CursorScope;
use crate::api::query::query_pairs;
use crate::api::snapshot::{Rows, Snapshot};
use crate::api::streaming::streamed_body;
use crate::error::Error;
use crate::fingerprint::Fingerprint;

const DEFAULT_LIMIT: usize = 1000;
pub const MAX_LIMIT: u32 = 10_000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items in one page; 1,000 when absent.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before. It is good for five minutes.
    pub cursor: Option<String>,
}

pub fn page_size(limit: Option<u32>) -> Result<usize, Error> {
    match limit {
        Some(limit @ 1..=MAX_LIMIT) => Ok(limit as usize),
        Some(_) => Err(Error::invalid(format!("`limit` must be from 1 to {MAX_LIMIT}"))),
        None => Ok(DEFAULT_LIMIT),
    }
}

/// Declares the schema of a list of `$item`, for the OpenAPI document.
macro_rules! list_schema {
    ($name:ident, $item:ty) => {
        /// One page of a list.
        #[derive(utoipa::ToSchema)]
        #[expect(dead_code, reason = "it only describes what `RestRequest::list` writes")]
        struct $name {
            items: Vec<$item>,
            /// Pass it as `cursor` to get the next page. Null on the last page.
            #[schema(required)]
            next_cursor: Option<String>,
        }
    };
}
pub(crate) use list_schema;

impl RestRequest {
    /// One page. `load` is awaited only for a first page.
    pub async fn list(
        &self,
        paging: &Paging,
        load: impl Future<Output = Result<Snapshot, Error>>,
    ) -> Result<Response, Problem> {
        self.list_search(paging, load, "", "").await
    }

    /// As [`Self::list`], for items that the request's body chose.
    ///
    /// A cursor works only with the same `criteria`. `extra_members` is JSON to add to the list's object, with a comma
    /// before each member.
    pub async fn list_search(
        &self,
        paging: &Paging,
        load: impl Future<Output = Result<Snapshot, Error>>,
        criteria: &str,
        extra_members: &str,
    ) -> Result<Response, Problem> {
        let limit = page_size(paging.limit)?;
        let cursors = &self.state.cursors;
        let clock = &self.state.fleet.shared.clock;
        let (snapshot, start) = match paging.cursor.as_deref() {
            None | Some("") => (load.await?, 0),
            Some(cursor) => Snapshot::resume(cursors, &self.cursor_scope(criteria), cursor, clock)?,
        };
        let page = snapshot.page(start, limit);
        let content = snapshot.rows.fingerprint();
        let next_cursor = if page.end < snapshot.rows.count() {
            let cursor = cursors.pin(&self.cursor_scope(criteria), content, &snapshot, page.end, clock);
            format!("\"{cursor}\"")
        } else {
            "null".to_owned()
        };
        let tail = format!("],\"next_cursor\":{next_cursor}{extra_members}{}}}", snapshot.rows.members());
        let tag = Fingerprint::of_parts([content.as_ref(), &start.to_le_bytes(), tail.as_bytes()]);
        Ok(reply_tagged(tag, snapshot.provenance, page_body(snapshot.rows, page, tail)))
    }

    fn cursor_scope(&self, criteria: &str) -> CursorScope {
        let filters: BTreeSet<_> =
            query_pairs(&self.uri).filter(|(name, _)| name != "limit" && name != "cursor").collect();
        // A reload may take from a client some of what its first page was made of.
        let reach = format!("{:?} {:?}", self.scope(), self.caller.groups);
        CursorScope::new(self.caller.lane, &format!("{} {filters:?} {criteria} {reach}", self.uri.path()))
    }
}

fn page_body(rows: Arc<dyn Rows>, page: Range<usize>, tail: String) -> Body {
    let first = page.start;
    streamed_body("{\"items\":[".to_owned(), page, tail, move |index, chunk| {
        if index > first {
            chunk.push(b',');
        }
        chunk.extend_from_slice(&rows.json(index));
    })
}
