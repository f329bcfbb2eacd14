//! Hands what an event names to the service that holds it. What nobody holds costs no call.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::marks::Marks;
use crate::config::CloudSettings;
use crate::model::event::Event;
use crate::model::image::ImageId;
use crate::service::Shared;
use crate::service::images::Images;
use crate::service::instances::Instances;
use crate::service::node_classes::NodeClasses;
use crate::service::node_groups::NodeGroups;
use crate::service::reservations::Reservations;

// The least time between two rounds of reads. A round of groups is a call for each hundred, while
// one of reservations or images may repeat every node class's search.
const GROUP_PAUSE: Duration = Duration::from_secs(2);
const RESERVATION_PAUSE: Duration = Duration::from_secs(5);
const IMAGE_PAUSE: Duration = Duration::from_secs(30);

pub struct Targets {
    pub instances: Arc<Instances>,
    pub node_groups: Arc<NodeGroups>,
    pub reservations: Arc<Reservations>,
    pub images: Arc<Images>,
    pub node_classes: Arc<NodeClasses>,
}

pub struct Dispatcher {
    targets: Targets,
    groups: Marks<String>,
    /// One listing reads them all.
    reservations: Marks<()>,
    images: Marks<ImageId>,
}

impl Dispatcher {
    pub fn start(shared: &Shared, settings: &CloudSettings, targets: Targets) -> Arc<Self> {
        let clock = &shared.clock;
        let this = Arc::new(Self {
            targets,
            groups: Marks::new(clock.clone(), settings.lag_window, GROUP_PAUSE),
            reservations: Marks::new(clock.clone(), settings.lag_window, RESERVATION_PAUSE),
            images: Marks::new(clock.clone(), settings.lag_window, IMAGE_PAUSE),
        });
        let task_name = |job: &str| format!("{}/{job}", settings.name);
        let follower = this.clone();
        shared.tasks.supervise(task_name("group events"), move || follower.clone().follow_groups());
        let follower = this.clone();
        shared.tasks.supervise(task_name("reservation events"), move || follower.clone().follow_reservations());
        let follower = this.clone();
        shared.tasks.supervise(task_name("image events"), move || follower.clone().follow_images());
        this
    }

    /// Whether it marked anything.
    pub fn dispatch(&self, event: &Event) -> bool {
        let Targets { instances, node_groups, reservations, images, node_classes } = &self.targets;
        let served_groups = event.groups.iter().filter(|name| node_groups.serves(name));
        let held_reservation = event.reservations.iter().find(|id| reservations.may_answer_with(id));
        let held_images = event.images.iter().filter(|id| images.may_answer_with(id) || node_classes.may_select(id));
        let marked = [
            instances.mark_announced(&event.instances, event.expected),
            mark_all(&self.groups, served_groups.cloned()),
            mark_all(&self.reservations, held_reservation.map(|_| ())),
            mark_all(&self.images, held_images.cloned()),
        ];
        marked.contains(&true)
    }

    async fn follow_groups(self: Arc<Self>) {
        loop {
            let ids = self.groups.next().await;
            self.targets.node_groups.read_again(&ids).await;
        }
    }

    async fn follow_reservations(self: Arc<Self>) {
        let mut selectable = None;
        loop {
            self.reservations.next().await;
            if self.targets.reservations.read_again(&mut selectable).await {
                self.targets.node_classes.reconcile_reservations_soon();
            }
        }
    }

    async fn follow_images(self: Arc<Self>) {
        loop {
            let ids = self.images.next().await;
            self.targets.images.mark_changed();
            self.targets.node_classes.reconcile_images_soon(&ids);
        }
    }
}

/// Whether any of the keys was taken.
fn mark_all<Key: Clone + Eq + Hash>(marks: &Marks<Key>, keys: impl IntoIterator<Item = Key>) -> bool {
    let mut any_taken = false;
    for key in keys {
        any_taken |= marks.add(key);
    }
    any_taken
}
