//! A list as it stood when its first page was read. Every later page comes from the same one.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::cursors::{CursorScope, Cursors, Weighed};
use crate::clock::Clock;
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::flow::cache::{Provenance, Source};
use crate::model::instance::Listing;

pub struct Snapshot<R: ?Sized = dyn Rows> {
    pub rows: Arc<R>,
    pub provenance: Option<Provenance>,
}

/// Items in a stable order, each as JSON.
pub trait Rows: Send + Sync + 'static {
    fn count(&self) -> usize;
    fn json(&self, index: usize) -> Bytes;
    /// JSON that every page adds to the list's object, with a comma before each member.
    fn members(&self) -> String {
        String::new()
    }
    fn fingerprint(&self) -> Fingerprint;
    /// As in [`Weighed`].
    fn weight(&self) -> usize;
}

/// Rows with a fingerprint that is not that of their JSON.
struct TaggedRows {
    rows: Vec<Bytes>,
    fingerprint: Fingerprint,
}

impl Snapshot {
    pub fn of(items: impl IntoIterator<Item = impl Serialize>, provenance: Option<Provenance>) -> Result<Self, Error> {
        let rows: Vec<Bytes> = items.into_iter().map(|item| to_json(&item)).collect::<Result<_, _>>()?;
        Ok(Self { rows: Arc::new(rows), provenance })
    }

    /// For items with a field that changes with mere age, which `fingerprint` leaves out.
    pub fn tagged<T: Serialize>(
        items: &[T],
        fingerprint: impl Fn(&T) -> Fingerprint,
        provenance: Option<Provenance>,
    ) -> Result<Self, Error> {
        let rows = items.iter().map(to_json).collect::<Result<_, _>>()?;
        let fingerprint = Fingerprint::of_parts(items.iter().map(fingerprint));
        Ok(Self { rows: Arc::new(TaggedRows { rows, fingerprint }), provenance })
    }
}

impl<R: Rows + ?Sized> Snapshot<R> {
    /// The snapshot that `cursor` points into, as old as it is by now, and the index at which its page starts.
    pub fn resume(
        cursors: &Cursors<Self>,
        scope: &CursorScope,
        cursor: &str,
        clock: &Clock,
    ) -> Result<(Self, usize), Error> {
        let (pinned, start) = cursors.resume(scope, cursor, clock.moment())?;
        let Self { rows, provenance } = pinned.snapshot;
        let provenance = provenance.map(|provenance| aged(provenance, clock.since(pinned.at)));
        Ok((Self { rows, provenance }, start))
    }

    /// The indexes of up to `limit` rows from `start`.
    pub fn page(&self, start: usize, limit: usize) -> Range<usize> {
        let count = self.rows.count();
        start.min(count)..start.saturating_add(limit).min(count)
    }
}

fn aged(provenance: Provenance, by: Duration) -> Provenance {
    let age = provenance.age + by;
    let is_stale = provenance.source == Source::Stale || age > provenance.lifetime;
    let source = if is_stale { Source::Stale } else { Source::Hit };
    Provenance { source, age, ..provenance }
}

pub fn to_json(value: &impl Serialize) -> Result<Bytes, Error> {
    serde_json::to_vec(value).map(Bytes::from).map_err(Error::internal)
}

impl<R: ?Sized> Clone for Snapshot<R> {
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), provenance: self.provenance }
    }
}

impl<R: Rows + ?Sized> Weighed for Snapshot<R> {
    fn weight(&self) -> usize {
        self.rows.weight()
    }
}

impl Rows for Vec<Bytes> {
    fn count(&self) -> usize {
        self.len()
    }

    fn json(&self, index: usize) -> Bytes {
        self[index].clone()
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_parts(self)
    }

    fn weight(&self) -> usize {
        self.iter().map(|row| row.len() + size_of::<Bytes>()).sum()
    }
}

impl Rows for TaggedRows {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn json(&self, index: usize) -> Bytes {
        self.rows.json(index)
    }

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn weight(&self) -> usize {
        self.rows.weight()
    }
}

impl Rows for Listing {
    fn count(&self) -> usize {
        self.instances().len()
    }

    fn json(&self, index: usize) -> Bytes {
        self.nth_by_id(index).json()
    }

    fn fingerprint(&self) -> Fingerprint {
        self.content()
    }

    fn weight(&self) -> usize {
        self.own_bytes()
    }
}
