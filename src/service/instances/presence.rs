//! What is known of one id, before and after filters are applied.

use std::sync::Arc;

use crate::flow::cache::Cacheable;
use crate::model::instance::{Instance, LocalFilters};

/// What the cloud said about one id.
#[derive(Clone, Debug)]
pub enum Presence {
    Found(Arc<Instance>),
    Absent,
    /// EC2 rejects some ids of the right shape.
    Malformed,
}

impl Cacheable for Presence {
    fn is_absent(&self) -> bool {
        !matches!(self, Self::Found(_))
    }
}

/// What a caller is told about one id.
#[derive(Clone, Debug)]
pub enum Lookup {
    Found(Arc<Instance>),
    /// It exists, and fails a filter.
    NoMatch,
    Absent,
    Malformed,
}

impl Lookup {
    pub fn found(self) -> Option<Arc<Instance>> {
        if let Self::Found(instance) = self { Some(instance) } else { None }
    }

    pub(super) fn filtered(self, filters: &LocalFilters) -> Self {
        match self {
            Self::Found(instance) if !filters.matches(&instance) => Self::NoMatch,
            other => other,
        }
    }
}

impl From<Presence> for Lookup {
    fn from(presence: Presence) -> Self {
        match presence {
            Presence::Found(instance) => Self::Found(instance),
            Presence::Absent => Self::Absent,
            Presence::Malformed => Self::Malformed,
        }
    }
}
