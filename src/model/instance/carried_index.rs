//! The index of one crawl, in parts. Few instances change between two crawls, so most parts are those of an earlier one.

use std::num::NonZero;
use std::sync::Arc;
use std::thread;

use super::Listing;
use super::index::{Bucket, Index};

/// A part is built again once more than its size divided by this has changed or gone.
const REBUILD_DIVISOR: usize = 8;
/// So is one that is smaller than a whole part divided by this, since each part adds to the cost of a search.
const SMALL_DIVISOR: usize = 4;
const MAX_THREADS: usize = 4;
const GONE: u32 = u32::MAX;

pub struct CarriedIndex {
    /// Each record is in exactly one.
    parts: Vec<Part>,
    part_size: usize,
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

/// How many threads may work on an inventory while there is none to serve.
pub fn loading_threads() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
}

impl CarriedIndex {
    pub fn new(listing: &Listing) -> Self {
        Self::in_parts_of(Index::BEST_SIZE, listing)
    }

    fn in_parts_of(part_size: usize, listing: &Listing) -> Self {
        let all = Vec::from_iter(0..listing.instances().len() as u32);
        let parts = thread::scope(|scope| {
            let threads = loading_threads().min(all.len().div_ceil(part_size));
            let start = |share| scope.spawn(move || Vec::from_iter(Part::covering(listing, share, part_size)));
            let building = Vec::from_iter(split_evenly(&all, threads).map(start));
            let finish = |thread: thread::ScopedJoinHandle<Vec<_>>| thread.join().expect("building cannot fail");
            building.into_iter().flat_map(finish).collect()
        });
        Self { parts, part_size }
    }

    /// `self` is the index of `earlier`. It takes one thread, and leaves the others to the readers of that.
    pub fn carried_over(&self, earlier: &Listing, later: &Listing) -> Self {
        let moved = Vec::from_iter(earlier.positions_in(later).map(|position| position.map_or(GONE, |it| it as u32)));
        let smallest = self.part_size.min(later.instances().len()) / SMALL_DIVISOR;
        let large = self.parts.iter().filter(|part| part.positions.len() >= smallest);
        let mut parts = Vec::from_iter(large.filter_map(|part| part.carried_over(&moved)));

        let mut is_covered = vec![false; later.instances().len()];
        for position in parts.iter().flat_map(|part| &part.positions).filter(|position| **position != GONE) {
            is_covered[*position as usize] = true;
        }
        let uncovered = Vec::from_iter((0..).zip(&is_covered).filter(|(_, is_covered)| !**is_covered).map(|it| it.0));
        parts.extend(Part::covering(later, &uncovered, self.part_size));
        Self { parts, ..*self }
    }

    pub fn candidates(&self, entry: String) -> impl Iterator<Item = Candidates<'_>> {
        let parts = self.parts.iter();
        parts.map(move |part| Candidates { bucket: part.index.bucket_of(&entry), positions: &part.positions })
    }
}

impl Part {
    fn covering(listing: &Listing, positions: &[u32], part_size: usize) -> impl Iterator<Item = Self> {
        split_evenly(positions, positions.len().div_ceil(part_size)).map(|positions| {
            let records = Vec::from_iter(positions.iter().map(|at| listing.instances()[*at as usize].clone()));
            Self { index: Index::new(&records).into(), positions: positions.into() }
        })
    }

    /// `moved` has the later position of each earlier one. `None` if too many are gone.
    fn carried_over(&self, moved: &[u32]) -> Option<Self> {
        let follow = |position: &u32| moved.get(*position as usize).copied().unwrap_or(GONE);
        let positions: Box<[u32]> = self.positions.iter().map(follow).collect();
        let gone = positions.iter().filter(|position| **position == GONE).count();
        (gone <= positions.len() / REBUILD_DIVISOR).then(|| Self { index: self.index.clone(), positions })
    }
}

fn split_evenly(positions: &[u32], pieces: usize) -> impl Iterator<Item = &[u32]> {
    positions.chunks(positions.len().div_ceil(pieces.max(1)).max(1))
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::instance::tests::record;
    use crate::model::instance::{Attributes, Records};

    const PART_SIZE: usize = 16;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each edit of a crawl gives an instance a value or takes it out, and swaps it with another.
        #[test]
        fn parts_that_are_carried_from_crawl_to_crawl_stay_few_and_offer_each_record_once(
            crawls in prop::collection::vec(prop::collection::vec((0..64_usize, 0..21_usize, 0..64_usize), 0..6), 1..12)
        ) {
            let records = Records::new(100);
            let with = |number: usize, value: usize| record(&records, number, &[("k", &value.to_string())]);
            let mut slots = Vec::from_iter((0..64).map(|number| (number, (number < 48).then(|| with(number, number % 20)))));
            let listing_of = |slots: &[(_, Option<_>)]| Listing::new(slots.iter().filter_map(|it| it.1.clone()).collect());
            let mut listing = listing_of(&slots);
            let mut index = CarriedIndex::in_parts_of(PART_SIZE, &listing);
            for edits in crawls {
                for (slot, value, other) in edits {
                    slots[slot].1 = (value > 2).then(|| with(slots[slot].0, value));
                    slots.swap(slot, other);
                }
                let earlier = std::mem::replace(&mut listing, listing_of(&slots));
                index = index.carried_over(&earlier, &listing);
                prop_assert!(index.parts.len() <= 1 + 64 * SMALL_DIVISOR / PART_SIZE);
                for (position, record) in listing.instances().iter().enumerate() {
                    let entry = Attributes::tag_prefix("k").unwrap() + &record.details().tags["k"];
                    let offered = index.candidates(entry).flat_map(Candidates::positions);
                    prop_assert_eq!(offered.filter(|offered| *offered == position).count(), 1);
                }
            }
        }
    }

    #[test]
    fn only_a_part_of_which_much_has_changed_is_built_again() {
        let records = Records::new(100);
        let fleet = |changed: &[usize]| {
            let value = |number| if changed.contains(&number) { "new" } else { "old" };
            Listing::new((0..2 * PART_SIZE).map(|number| record(&records, number, &[("k", value(number))])).collect())
        };
        let earlier = fleet(&[]);
        let first = CarriedIndex::in_parts_of(PART_SIZE, &earlier);
        let next = first.carried_over(&earlier, &fleet(&[0, 1, 16, 17, 18]));
        let is_kept = |part: &Part| next.parts.iter().any(|later| Arc::ptr_eq(&later.index, &part.index));
        assert_eq!(Vec::from_iter(first.parts.iter().map(is_kept)), [true, false]);
    }
}
