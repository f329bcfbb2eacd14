//! What the gateway holds about one cloud, and how old it is. Nothing here visits an instance or a node.

use std::time::Duration;

use crate::model::image::{ClassStatus, ConditionKind, Truth};
use crate::service::{Cloud, Fleet};

/// Data that is read again in the background, whether or not anyone asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    Inventory,
    NodeGroups,
    Reservations,
}

impl Kept {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Inventory => "inventory",
            Self::NodeGroups => "node-groups",
            Self::Reservations => "reservations",
        }
    }

    /// Whether data of this age has missed two turns.
    pub fn is_overdue(self, cloud: &Cloud, age: Duration) -> bool {
        let settings = cloud.settings();
        let interval = settings.inventory.filter(|_| self == Self::Inventory).unwrap_or(settings.refresh);
        age > interval * 2 + settings.timeout
    }
}

#[derive(Clone, Debug, Default)]
pub struct Holdings {
    /// The age of the oldest piece of each kind that is held.
    pub ages: Vec<(Kept, Duration)>,
    pub groups: usize,
    pub groups_off_target: usize,
    pub unreadable_groups: usize,
    pub pending_operations: usize,
    pub unknown_operations: usize,
    pub freezes: usize,
    pub unready_classes: usize,
}

impl Holdings {
    pub(super) fn of(fleet: &Fleet, cloud: &Cloud) -> Self {
        let now = fleet.shared.clock.now();
        let mut held = Self::default();
        if let Ok(aws) = cloud.aws() {
            held.ages.extend(aws.instances.inventory_age().map(|age| (Kept::Inventory, age)));
            let synced = aws.reservations.known().iter().filter(|one| one.active).map(|one| one.synced_at).min();
            held.ages.extend(synced.map(|at| (Kept::Reservations, (now - at).to_std().unwrap_or_default())));
            held.unready_classes =
                aws.node_classes.known().iter().filter(|view| is_unready(&view.class.status)).count();
        }
        held
    }

    pub fn oldest(&self) -> Option<(Kept, Duration)> {
        self.ages.iter().copied().max_by_key(|(_, age)| *age)
    }
}

fn is_unready(status: &ClassStatus) -> bool {
    let is = |kind, truth| status.condition(kind).is_some_and(|condition| condition.status == truth);
    is(ConditionKind::AMIsReady, Truth::False) || is(ConditionKind::Degraded, Truth::True)
}
