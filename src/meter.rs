//! Lock-free counters that each mechanism keeps about itself.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const SECONDS: &[f64] = &[0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.5, 5.0, 15.0];
pub const SIZES: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0];

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug)]
pub struct Histogram {
    bounds: &'static [f64],
    counts: Box<[Counter]>,
    sum_millionths: Counter,
}

impl Histogram {
    pub fn new(bounds: &'static [f64]) -> Self {
        let counts = (0..=bounds.len()).map(|_| Counter::default()).collect();
        Self { bounds, counts, sum_millionths: Counter::default() }
    }

    pub fn observe(&self, value: f64) {
        self.counts[self.bounds.partition_point(|bound| *bound < value)].add(1);
        self.sum_millionths.add((value * 1e6).round() as u64);
    }

    pub fn snapshot(&self) -> Distribution {
        Distribution {
            bounds: self.bounds,
            counts: self.counts.iter().map(Counter::get).collect(),
            sum: self.sum_millionths.get() as f64 / 1e6,
        }
    }
}

/// `counts[i]` holds the values above the previous bound and up to `bounds[i]`; the last count
/// holds the rest.
#[derive(Clone, Debug)]
pub struct Distribution {
    pub bounds: &'static [f64],
    pub counts: Vec<u64>,
    pub sum: f64,
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }
}
