//! Lists. Every page of one comes from the snapshot that its first page came from.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::cursors::{Pinned, Scope, Weighed, aged};
use super::reply::{entity_tag, to_json};
use super::{Context, Problem};
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::flow::cache::Provenance;

const DEFAULT_LIMIT: usize = 1000;
pub const MAX_LIMIT: u32 = 10_000;
const CHUNK_BYTES: usize = 64 * 1024;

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

pub(super) fn page_size(limit: Option<u32>) -> Result<usize, Error> {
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
        #[expect(dead_code, reason = "it only describes what `Context::list` writes")]
        struct $name {
            items: Vec<$item>,
            /// Pass it as `cursor` to get the next page. Null on the last page.
            #[schema(required)]
            next_cursor: Option<String>,
        }
    };
}
pub(crate) use list_schema;

/// Items in a stable order, each as ready-made JSON.
pub trait Rows: Send + Sync {
    fn count(&self) -> usize;
    fn json(&self, index: usize) -> &[u8];
    fn fingerprint(&self) -> Fingerprint;
    /// The bytes that keeping it costs.
    fn weight(&self) -> usize;
}

impl Rows for Vec<Bytes> {
    fn count(&self) -> usize {
        self.len()
    }

    fn json(&self, index: usize) -> &[u8] {
        &self[index]
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_parts(self)
    }

    fn weight(&self) -> usize {
        self.iter().map(|row| row.len() + size_of::<Bytes>()).sum()
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub rows: Arc<dyn Rows>,
    pub provenance: Option<Provenance>,
}

impl Weighed for Snapshot {
    fn weight(&self) -> usize {
        self.rows.weight()
    }
}

impl Snapshot {
    pub fn of(items: impl IntoIterator<Item = impl Serialize>, provenance: Option<Provenance>) -> Result<Self, Error> {
        let rows: Vec<Bytes> = items.into_iter().map(|item| to_json(&item)).collect::<Result<_, _>>()?;
        Ok(Self { rows: Arc::new(rows), provenance })
    }
}

impl Context {
    /// One page. `snapshot` is awaited only for a first page.
    pub async fn list(
        &self,
        paging: &Paging,
        snapshot: impl Future<Output = Result<Snapshot, Error>>,
    ) -> Result<Response, Problem> {
        self.list_and(paging, snapshot, "", "").await
    }

    /// `selector` is whatever beyond the URL chose the items. `members` are further members of the list's object, each with a comma before it.
    pub(super) async fn list_and(
        &self,
        paging: &Paging,
        snapshot: impl Future<Output = Result<Snapshot, Error>>,
        selector: &str,
        members: &str,
    ) -> Result<Response, Problem> {
        let limit = page_size(paging.limit)?;
        let cursors = &self.state.cursors;
        let clock = &self.state.fleet.shared.clock;
        let query = form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        let chosen_by: BTreeSet<_> = query.filter(|(name, _)| name != "limit" && name != "cursor").collect();
        let scope = || Scope::new(self.caller.lane, &format!("{} {chosen_by:?} {selector}", self.uri.path()));
        let (snapshot, start) = match paging.cursor.as_deref().filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => {
                let (Pinned { mut snapshot, at }, start) = cursors.resume(&scope(), cursor, clock.instant())?;
                snapshot.provenance = snapshot.provenance.map(|provenance| aged(provenance, clock.since(at)));
                (snapshot, start)
            }
            None => (snapshot.await?, 0),
        };
        let (count, fingerprint) = (snapshot.rows.count(), snapshot.rows.fingerprint());
        let page = start.min(count)..start.saturating_add(limit).min(count);
        let next = match page.end < count {
            true => {
                format!("\"{}\"", cursors.pin(&scope(), fingerprint, &snapshot, page.end, clock))
            }
            false => "null".to_owned(),
        };
        let tail = format!("],\"next_cursor\":{next}{members}}}");
        let tag = Fingerprint::of_parts([fingerprint.as_ref(), &start.to_le_bytes(), tail.as_bytes()]);
        Ok(self.reply_with(entity_tag(tag), snapshot.provenance, || page_body(snapshot.rows, page, tail)))
    }
}

fn page_body(rows: Arc<dyn Rows>, page: Range<usize>, tail: String) -> Body {
    let first = page.start;
    streamed("{\"items\":[".to_owned(), page, tail, move |index, chunk| {
        if index > first {
            chunk.push(b',');
        }
        chunk.extend_from_slice(rows.json(index));
    })
}

/// A body that is written a chunk at a time as the client reads it, so that no caller holds a copy of the whole.
pub fn streamed(
    head: String,
    mut items: Range<usize>,
    tail: String,
    write: impl Fn(usize, &mut Vec<u8>) + Send + 'static,
) -> Body {
    let mut fill = move |mut chunk: Vec<u8>| {
        while chunk.len() < CHUNK_BYTES {
            let Some(index) = items.next() else {
                chunk.extend_from_slice(tail.as_bytes());
                return (chunk, false);
            };
            write(index, &mut chunk);
        }
        (chunk, true)
    };
    let (first, mut more) = fill(head.into_bytes());
    if !more {
        return first.into();
    }
    let rest = std::iter::from_fn(move || {
        let chunk;
        (chunk, more) = more.then(|| fill(Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 4)))?;
        Some(chunk)
    });
    Body::from_stream(futures::stream::iter(std::iter::once(first).chain(rest).map(Ok::<_, std::convert::Infallible>)))
}
