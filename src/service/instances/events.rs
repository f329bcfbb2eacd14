//! Marks the instances that events name, in the rounds that `announced` plans.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Instances;
use super::announced::{Announced, Seen};
use crate::clock::Clock;
use crate::model::event::Expected;
use crate::model::instance::InstanceId;

pub struct EventRounds {
    clock: Clock,
    announced: Mutex<Announced>,
    added: Notify,
}

impl EventRounds {
    pub fn new(clock: Clock, lag_window: Duration, batch_size: usize) -> Self {
        Self { clock, announced: Mutex::new(Announced::new(lag_window, batch_size)), added: Notify::new() }
    }

    /// Those that will be read again.
    pub fn followed_ids(&self) -> BTreeSet<InstanceId> {
        self.announced.lock().ids().collect()
    }

    async fn until_due(&self) {
        loop {
            let due = self.announced.lock().due_at();
            match due {
                Some(due) if due <= self.clock.moment() => return,
                Some(due) => tokio::select! {
                    () = self.clock.sleep_until(due) => {}
                    () = self.added.notified() => {}
                },
                None => self.added.notified().await,
            }
        }
    }
}

impl Instances {
    /// Says that an event names these instances. Unlike [`Self::mark_changed`], it outdates them
    /// only with the next round, or each reader meanwhile would make a call of its own.
    ///
    /// False if it took none.
    pub fn mark_announced(&self, ids: &BTreeSet<InstanceId>, expected: Expected) -> bool {
        let ids = ids.iter().map(|id| (*id, self.last_seen(*id))).collect();
        let is_taken = self.events.announced.lock().add(ids, expected, self.events.clock.moment());
        self.events.added.notify_one();
        is_taken
    }

    pub(super) async fn follow_events(self: Arc<Self>) {
        loop {
            self.events.until_due().await;
            self.begin_next_round();
        }
    }

    fn begin_next_round(&self) {
        // Under one lock, so that the recorder finds each id either still followed or marked.
        let mut announced = self.events.announced.lock();
        let ids = announced.next_round(self.events.clock.moment(), |id| self.last_seen(id));
        if !ids.is_empty() {
            self.changes.log_now(&ids);
            drop(announced);
            self.read_ahead(&ids);
        }
    }

    fn last_seen(&self, id: InstanceId) -> Option<Seen> {
        self.by_id.peek(id).map(Seen::from)
    }
}
