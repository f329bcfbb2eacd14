//! Finds the instances that may have an attribute's entry, in about two bytes for each entry.
//!
//! Entries share buckets by their hash. The filters decide among a bucket's instances, so sharing
//! costs time and never changes an answer.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::Instance;
use super::record::prefetching;

const MIN_BUCKETS: usize = 1024;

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
    /// Goes over the instances twice, to measure and to write, so that it never holds more than its final size.
    pub fn new(instances: &[Arc<Instance>]) -> Self {
        let buckets = (instances.len() / 2).max(MIN_BUCKETS);
        let hasher = RandomState::default();
        let mut starts = vec![0; buckets + 1];
        for_each_byte(instances, &hasher, buckets, |bucket, _| starts[bucket + 1] += 1);
        let mut length = 0;
        for start in &mut starts {
            length += std::mem::replace(start, length);
        }
        // Each bucket's start is one place late for now. Writing moves it to the bucket's end, where the next one starts.
        let mut gaps = vec![0; length];
        for_each_byte(instances, &hasher, buckets, |bucket, byte| {
            gaps[starts[bucket + 1]] = byte;
            starts[bucket + 1] += 1;
        });
        Self { hasher, starts: starts.into(), gaps }
    }

    pub fn bucket_of(&self, entry: &str) -> Bucket<'_> {
        let bucket = bucket_of(entry.as_bytes(), &self.hasher, self.starts.len() - 1);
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

fn bucket_of(entry: &[u8], hasher: &RandomState, buckets: usize) -> usize {
    ((u128::from(hasher.hash_one(entry)) * buckets as u128) >> 64) as usize
}

/// Gives `write` each byte of each bucket, in their order within that bucket.
fn for_each_byte(instances: &[Arc<Instance>], hasher: &RandomState, buckets: usize, mut write: impl FnMut(usize, u8)) {
    let mut latest = vec![0u32; buckets];
    let mut own_buckets = Vec::new();
    for (instance, count) in prefetching(instances).zip(1..) {
        // Found first, so that the memory of all of them is fetched at once.
        instance.attributes.for_each_entry(|entry| own_buckets.push(bucket_of(entry, hasher, buckets)));
        for bucket in own_buckets.drain(..) {
            let mut gap = count - std::mem::replace(&mut latest[bucket], count);
            while gap > 0 {
                write(bucket, gap as u8 & 0x7f | if gap < 0x80 { 0 } else { 0x80 });
                gap >>= 7;
            }
        }
    }
}
