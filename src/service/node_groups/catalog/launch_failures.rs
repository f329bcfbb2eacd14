//! Looks up why capacity has not arrived: only for groups that are short of nodes, and apart from
//! the reads that found them so.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Notify;

use super::entry::Entry;
use super::registry::{Event, Listener, Registry};
use crate::flow::budget::Priority;
use crate::service::node_groups::context::CloudContext;

/// However often a group is read, its activities are read no more often than this.
const PAUSE: Duration = Duration::from_secs(5);
const CONCURRENT_LOOKUPS: usize = 4;
/// Clouds give times in whole seconds, by their own clocks.
const SKEW: Duration = Duration::from_secs(2);

pub struct LaunchFailures {
    context: Arc<CloudContext>,
    registry: Arc<Registry>,
    group_read: Notify,
}

impl LaunchFailures {
    pub(super) fn new(context: &Arc<CloudContext>, registry: &Arc<Registry>) -> Arc<Self> {
        registry.subscribe(Self { context: context.clone(), registry: registry.clone(), group_read: Notify::new() })
    }

    pub(super) fn start(self: &Arc<Self>) {
        self.context.supervise("launch failures", self, Self::keep_looking_up);
    }

    async fn keep_looking_up(self: Arc<Self>) {
        let this = &self;
        let is_old = |asked_at| this.context.clock.since(asked_at) >= PAUSE;
        loop {
            self.group_read.notified().await;
            let mut due = self.registry.members();
            due.retain(|entry| entry.is_due_for_launch_lookup(is_old));
            let look_up = |entry: Arc<Entry>| async move { this.look_up(&entry, Priority::Background).await };
            stream::iter(due).for_each_concurrent(CONCURRENT_LOOKUPS, look_up).await;
        }
    }

    /// If the lookup fails, the last reason stands.
    pub async fn look_up(&self, entry: &Entry, priority: Priority) {
        let CloudContext { clock, provider, settings, .. } = &*self.context;
        let asked_at = clock.moment();
        if !entry.begin_launch_lookup(asked_at) {
            return;
        }
        let Ok(latest) = provider.launch_failure(entry.id(), priority.into()).await else { return };
        entry.end_launch_lookup(asked_at, clock.now(), |satisfied_at| {
            let (fault, began) = latest?;
            // A failure from before the group last had all its capacity explains nothing.
            let is_current = satisfied_at.is_none_or(|at| began >= at - settings.lag_window - SKEW);
            is_current.then_some((fault, began + SKEW))
        });
    }
}

impl Listener for LaunchFailures {
    fn notify(&self, event: Event) {
        if let Event::Read(..) = event {
            self.group_read.notify_one();
        }
    }
}
