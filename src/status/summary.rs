//! What the gateway holds about one cloud, and how old it is. Nothing here visits an instance or a node.

use std::time::Duration;

use crate::auth::Caller;
use crate::model::image::{ConditionKind, Truth};
use crate::service::instances::InventoryStatus;
use crate::service::node_groups::GroupView;
use crate::service::{Cloud, Fleet};

/// Data that is read again in the background, whether or not anyone asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Dataset {
    Inventory,
    NodeGroups,
    Reservations,
}

impl Dataset {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether data of this age has missed two refreshes.
    pub fn is_overdue(self, cloud: &Cloud, age: Duration) -> bool {
        let settings = cloud.settings();
        let interval = settings.inventory.filter(|_| self == Self::Inventory).unwrap_or(settings.refresh);
        age > interval * 2 + settings.timeout
    }
}

#[derive(Clone, Debug, Default)]
pub struct CloudSummary {
    /// The age of the oldest piece of each kind that is held.
    pub ages: Vec<(Dataset, Duration)>,
    pub inventory: Option<InventoryStatus>,
    pub groups: usize,
    pub off_target: Vec<GroupView>,
    pub unreadable_groups: usize,
    /// Writes whose outcome is unknown.
    pub unsettled_operations: usize,
    pub freezes: usize,
    /// Node classes whose terms match no usable image.
    pub imageless_classes: usize,
    /// Node classes whose latest read failed.
    pub degraded_classes: usize,
}

impl CloudSummary {
    /// Of the node groups and freezes, it holds those that `reader` may see.
    pub(super) fn of(fleet: &Fleet, cloud: &Cloud, reader: &Caller) -> Self {
        let now = fleet.shared.clock.now();
        let own = cloud.node_groups.scoped(&reader.groups);
        let groups = own.overview();
        let visibility = fleet.visibility(&reader.name, Some(vec![cloud.name().to_owned()]), &reader.groups);
        let mut held = Self {
            ages: own.data_age().map(|age| (Dataset::NodeGroups, age)).into_iter().collect(),
            groups: groups.len(),
            unreadable_groups: groups.iter().filter(|group| group.error.is_some()).count(),
            off_target: groups.into_iter().filter(is_off_target).collect(),
            unsettled_operations: cloud.node_groups.unsettled(),
            freezes: fleet.freezes.list(&visibility).len(),
            ..Self::default()
        };
        if let Ok(aws) = cloud.aws() {
            held.inventory = aws.instances.inventory_status();
            held.ages.extend(held.inventory.as_ref().and_then(|it| it.age).map(|age| (Dataset::Inventory, age)));
            let synced = aws.reservations.known().iter().filter(|one| one.active).map(|one| one.synced_at).min();
            held.ages.extend(synced.map(|at| (Dataset::Reservations, (now - at).to_std().unwrap_or_default())));
            let classes = aws.node_classes.known();
            let count = |kind, truth| {
                let conditions = classes.iter().filter_map(|view| view.class.status.condition(kind));
                conditions.filter(|condition| condition.status == truth).count()
            };
            held.imageless_classes = count(ConditionKind::AMIsReady, Truth::False);
            held.degraded_classes = count(ConditionKind::Degraded, Truth::True);
        }
        held
    }

    pub fn oldest(&self) -> Option<(Dataset, Duration)> {
        self.ages.iter().copied().max_by_key(|(_, age)| *age)
    }
}

/// Whether nodes are still on their way or have failed. Comparing sizes would not do: nodes can have weights.
pub fn is_off_target(group: &GroupView) -> bool {
    group.undelivered > Some(0) || group.node_counts.is_some_and(|counts| counts.creating + counts.failed > 0)
}
