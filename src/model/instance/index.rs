//! Finds the instances that may have an attribute's entry, in about two bytes for each entry.
//!
//! Entries share buckets by their hash. The filters decide among a bucket's instances, so sharing
//! costs time and never changes an answer.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::Instance;
use super::record::prefetched;

const MIN_BUCKETS: usize = 1024;
const MAX_BUCKETS: usize = 1 << u16::BITS;

pub struct Index {
    hasher: RandomState,
    /// Where each bucket begins in `gaps`, and then where the last one ends.
    starts: Box<[usize]>,
    /// The distance from each position to the next, seven bits to a byte. A high bit says that more follow.
    gaps: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Bucket<'a>(&'a [u8]);

impl Index {
    /// With more, buckets grow. Up to this size, the tables that building writes to at random stay in a core's cache.
    pub const BEST_SIZE: usize = 2 * MAX_BUCKETS;

    pub fn new(instances: &[Arc<Instance>]) -> Self {
        let buckets = (instances.len() / 2).clamp(MIN_BUCKETS, MAX_BUCKETS);
        let hasher = RandomState::default();
        let entries = Entries::of(instances, |entry| bucket_of(entry, &hasher, buckets));
        // Measured first, so that `gaps` never takes more than its final size.
        let mut starts = vec![0; buckets + 1];
        entries.for_each_byte(buckets, |bucket, _| starts[bucket + 1] += 1);
        let mut length = 0;
        for start in &mut starts {
            length += std::mem::replace(start, length);
        }
        // Each bucket's start is one place late for now. Writing moves it to the bucket's end, where the next one starts.
        let mut gaps = vec![0; length];
        entries.for_each_byte(buckets, |bucket, byte| {
            gaps[starts[bucket + 1]] = byte;
            starts[bucket + 1] += 1;
        });
        Self { hasher, starts: starts.into(), gaps }
    }

    pub fn bucket_of(&self, entry: &str) -> Bucket<'_> {
        let bucket = usize::from(bucket_of(entry.as_bytes(), &self.hasher, self.starts.len() - 1));
        Bucket(&self.gaps[self.starts[bucket]..self.starts[bucket + 1]])
    }
}

impl Bucket<'_> {
    /// No less than the number of its instances, and about twice that.
    pub fn size(self) -> usize {
        self.0.len()
    }

    /// In rising order.
    pub fn positions(self) -> impl Iterator<Item = usize> {
        let gaps = self.0.split_inclusive(|byte| *byte < 0x80);
        gaps.scan(0, |count, gap| {
            *count += gap.iter().rfold(0, |high, byte| high << 7 | usize::from(byte & 0x7f));
            Some(*count - 1)
        })
    }
}

fn bucket_of(entry: &[u8], hasher: &RandomState, buckets: usize) -> u16 {
    ((u128::from(hasher.hash_one(entry)) * buckets as u128) >> 64) as u16
}

/// The bucket of every entry of every instance.
struct Entries {
    buckets: Vec<u16>,
    /// Where those of each instance end.
    ends: Vec<usize>,
}

impl Entries {
    fn of(instances: &[Arc<Instance>], bucket_of: impl Fn(&[u8]) -> u16) -> Self {
        let mut buckets = Vec::new();
        let add = |instance: &Arc<Instance>| {
            instance.attributes.for_each_entry(|entry| buckets.push(bucket_of(entry)));
            buckets.len()
        };
        let ends = prefetched(instances).flatten().map(add).collect();
        Self { buckets, ends }
    }

    /// Gives `write` each byte of each bucket, in their order within that bucket.
    fn for_each_byte(&self, buckets: usize, mut write: impl FnMut(usize, u8)) {
        let mut latest = vec![0u32; buckets];
        let mut start = 0;
        for (end, count) in self.ends.iter().zip(1..) {
            for bucket in self.buckets[std::mem::replace(&mut start, *end)..*end].iter().map(|it| usize::from(*it)) {
                let mut gap = count - std::mem::replace(&mut latest[bucket], count);
                while gap > 0 {
                    write(bucket, gap as u8 & 0x7f | if gap < 0x80 { 0 } else { 0x80 });
                    gap >>= 7;
                }
            }
        }
    }
}
