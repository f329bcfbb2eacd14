//! Why the gateway serves a group.

use crate::model::node_group::{Bounds, Group};

/// A group with none of these is retired. Its entry stays only until its writes are over.
#[derive(Clone, Copy, Debug, Default)]
pub struct Membership {
    pub settings: Option<Bounds>,
    pub api: Option<Registered>,
    pub discovered: bool,
}

/// A registration made through the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registered {
    With(Bounds),
    /// Its stored bounds cannot be read. The group is served, but takes no write.
    Unreadable,
}

impl Membership {
    pub fn is_member(&self) -> bool {
        self.settings.is_some() || self.api.is_some() || self.discovered
    }

    pub fn api_bounds(&self) -> Option<Bounds> {
        match self.api? {
            Registered::With(bounds) => Some(bounds),
            Registered::Unreadable => None,
        }
    }

    /// The cloud's bounds, narrowed by the settings and the registration.
    pub fn bounds(&self, group: Option<&Group>) -> Bounds {
        let in_cloud = group.map(|group| Bounds { min: group.min_size, max: group.max_size });
        let own = self.settings.into_iter().chain(self.api_bounds());
        own.fold(in_cloud.unwrap_or_default(), Bounds::narrowed_by)
    }
}
