//! The index of one crawl. Few instances change between two, so it is mostly that of an earlier one.

use std::sync::Arc;

use super::Listing;
use super::index::{Bucket, Index};

/// All is indexed again once the fleet divided by this is outside the older part, or gone from it.
const REBUILD_DIVISOR: usize = 4;
const GONE: u32 = u32::MAX;

pub struct CarriedIndex {
    older: Part,
    /// The records that `older` lacks.
    newer: Part,
}

struct Part {
    index: Arc<Index>,
    /// Where each record of `index` is in the listing, or `GONE`.
    positions: Box<[u32]>,
}

/// The records that may have an entry.
#[derive(Clone, Copy)]
pub struct Candidates<'a> {
    bucket: Bucket<'a>,
    positions: &'a [u32],
}

impl CarriedIndex {
    pub fn new(listing: &Listing) -> Self {
        let index = Index::new(listing.instances()).into();
        let older = Part { index, positions: (0..listing.instances().len() as u32).collect() };
        Self { older, newer: Part::of(listing, Vec::new()) }
    }

    /// `self` is the index of `earlier`.
    pub fn carried_over(&self, earlier: &Listing, later: &Listing) -> Self {
        let moved = Vec::from_iter(earlier.positions_in(later).map(|position| position.map_or(GONE, |it| it as u32)));
        let follow = |position: &u32| moved.get(*position as usize).copied().unwrap_or(GONE);
        let positions: Box<[u32]> = self.older.positions.iter().map(follow).collect();
        let mut is_covered = vec![false; later.instances().len()];
        let mut gone = 0;
        for position in &positions {
            match is_covered.get_mut(*position as usize) {
                Some(is_covered) => *is_covered = true,
                None => gone += 1,
            }
        }
        let uncovered = Vec::from_iter((0..).zip(&is_covered).filter(|(_, is_covered)| !**is_covered).map(|it| it.0));
        if gone + uncovered.len() > is_covered.len() / REBUILD_DIVISOR {
            return Self::new(later);
        }
        Self { older: Part { index: self.older.index.clone(), positions }, newer: Part::of(later, uncovered) }
    }

    pub fn candidates(&self, entry: &str) -> [Candidates<'_>; 2] {
        [&self.older, &self.newer]
            .map(|part| Candidates { bucket: part.index.bucket_of(entry), positions: &part.positions })
    }
}

impl Part {
    fn of(listing: &Listing, positions: Vec<u32>) -> Self {
        let records = Vec::from_iter(positions.iter().map(|position| listing.instances()[*position as usize].clone()));
        Self { index: Index::new(&records).into(), positions: positions.into() }
    }
}

impl Candidates<'_> {
    /// No less than their number, and about twice that.
    pub fn size(self) -> usize {
        self.bucket.size()
    }

    /// In the listing, and in any order.
    pub fn positions(self) -> impl Iterator<Item = usize> {
        let positions = self.bucket.positions().map(move |indexed| self.positions[indexed]);
        positions.filter(|position| *position != GONE).map(|position| position as usize)
    }
}
