//! The sizes that a group may be given.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: Option<u32>,
    pub max: Option<u32>,
}

impl Bounds {
    /// Never wider than `self`. A bound of `inner` that lies outside is moved to the nearest edge.
    pub fn narrowed_by(self, inner: Self) -> Self {
        let within = |size: u32| size.max(self.min.unwrap_or(0)).min(self.max.unwrap_or(u32::MAX));
        Self { min: inner.min.map(within).or(self.min), max: inner.max.map(within).or(self.max) }
    }
}
