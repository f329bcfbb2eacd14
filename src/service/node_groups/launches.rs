//! Why capacity has not arrived. Asked only for groups that are short, and never while a reader waits.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::NodeGroups;
use super::slot::{Slot, State};
use crate::flow::budget::Priority;

/// However often a group is read, its activities are read no more often than this.
const PAUSE: Duration = Duration::from_secs(5);
const CONCURRENT_LOOKUPS: usize = 4;
/// Clouds give times in whole seconds, by their own clocks.
const SKEW: Duration = Duration::from_secs(2);

impl NodeGroups {
    pub(super) async fn keep_explaining_launches(self: Arc<Self>) {
        loop {
            self.wake.launch_failures.notified().await;
            let mut due = self.registry.members();
            due.retain(|slot| {
                let state = slot.state.lock();
                let is_old = |asked| state.last_asked() > Some(asked) && self.shared.clock.since(asked) >= PAUSE;
                needs_explaining(&state) && state.launch_failure_asked.is_none_or(is_old)
            });
            let this = &self;
            let explain = |slot: Arc<Slot>| async move { this.explain_launches(&slot, Priority::Background).await };
            stream::iter(due).for_each_concurrent(CONCURRENT_LOOKUPS, explain).await;
        }
    }

    /// If the lookup fails, the last reason stands.
    pub(super) async fn explain_launches(&self, slot: &Slot, priority: Priority) {
        let asked = self.shared.clock.instant();
        {
            let mut state = slot.state.lock();
            if !needs_explaining(&state) {
                return;
            }
            state.launch_failure_asked = Some(asked);
        }
        let Ok(failure) = self.provider.launch_failure(&slot.id, priority.into()).await else { return };
        let mut state = slot.state.lock();
        let since = state.satisfied_at.map(|at| at - self.settings.lag_window - SKEW);
        let failure = failure.filter(|(_, began)| Some(*began) >= since).map(|(fault, _)| fault);
        // A later lookup that is still running must not hide what this one found.
        if failure.is_some() || state.launch_failure_asked == Some(asked) {
            state.launch_failure = failure;
            state.show_again(self.shared.clock.now());
        }
    }
}

/// By the cloud's own figures, since a size that was just requested has no activity yet. Nor has a blocked group any.
fn needs_explaining(state: &State) -> bool {
    let group = state.known.as_ref().map(|known| &known.read.group);
    group.is_some_and(|group| group.target_size > group.delivered() && group.launch_block.is_none())
}
