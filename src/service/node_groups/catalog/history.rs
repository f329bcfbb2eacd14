//! How a group's size has changed since the gateway started.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};

const MAX_SAMPLES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct SizeSample {
    pub at: DateTime<Utc>,
    pub target_size: u32,
    pub running: u32,
}

#[derive(Default)]
pub struct SizeHistory(VecDeque<SizeSample>);

impl SizeHistory {
    /// Keeps the sample only if it differs from the last.
    pub fn record(&mut self, sample: SizeSample) {
        let is_same = |last: &SizeSample| last.target_size == sample.target_size && last.running == sample.running;
        if self.0.back().is_some_and(is_same) {
            return;
        }
        if self.0.len() == MAX_SAMPLES {
            self.0.pop_front();
        }
        self.0.push_back(sample);
    }

    /// Oldest first.
    pub fn samples(&self) -> Vec<SizeSample> {
        self.0.iter().copied().collect()
    }
}
