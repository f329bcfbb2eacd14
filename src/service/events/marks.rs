//! Things that wait to be read again: soon, and once more when the cloud must show the change.
//! They are handed out in rounds, with a pause between, however many events arrive.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{Clock, Moment};

/// A round waits this long for the rest of a burst.
const GATHER: Duration = Duration::from_millis(300);
const MAX_KEYS: usize = 10_000;

pub struct Marks<Key> {
    clock: Clock,
    lag_window: Duration,
    pause: Duration,
    waiting: Mutex<Waiting<Key>>,
    added: Notify,
}

struct Waiting<Key> {
    marks: HashMap<Key, Mark>,
    last_round: Option<Moment>,
}

struct Mark {
    due: Moment,
    /// A read from this time on is the last.
    visible_by: Moment,
}

impl<Key: Clone + Eq + Hash> Marks<Key> {
    pub fn new(clock: Clock, lag_window: Duration, pause: Duration) -> Self {
        let waiting = Mutex::new(Waiting { marks: HashMap::new(), last_round: None });
        Self { clock, lag_window, pause, waiting, added: Notify::new() }
    }

    /// False if too many wait already.
    pub fn add(&self, key: Key) -> bool {
        let now = self.clock.moment();
        let marks = &mut self.waiting.lock().marks;
        if marks.len() >= MAX_KEYS && !marks.contains_key(&key) {
            return false;
        }
        let due = marks.get(&key).map_or(now, |earlier| earlier.due.min(now));
        marks.insert(key, Mark { due, visible_by: now + self.lag_window });
        self.added.notify_one();
        true
    }

    /// Waits for the next round.
    pub async fn next(&self) -> Vec<Key> {
        loop {
            match self.next_round_at() {
                Some(round_at) => tokio::select! {
                    () = self.clock.sleep_until(round_at) => return self.take_due(),
                    () = self.added.notified() => {}
                },
                None => self.added.notified().await,
            }
        }
    }

    fn next_round_at(&self) -> Option<Moment> {
        let waiting = self.waiting.lock();
        let gathered_at = waiting.marks.values().map(|mark| mark.due).min()? + GATHER;
        Some(waiting.last_round.map_or(gathered_at, |last| gathered_at.max(last + self.pause)))
    }

    fn take_due(&self) -> Vec<Key> {
        let now = self.clock.moment();
        let mut waiting = self.waiting.lock();
        waiting.last_round = Some(now);
        let mut due = Vec::new();
        waiting.marks.retain(|key, mark| {
            if mark.due <= now {
                due.push(key.clone());
                mark.due = mark.visible_by;
            }
            mark.visible_by > now
        });
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_is_due_soon_and_after_the_lag_and_rounds_keep_their_distance() {
        let clock = Clock::default();
        let marks = Marks::new(clock.clone(), Duration::from_secs(10), Duration::from_secs(2));
        let start = clock.moment();
        let next = async || (marks.next().await, clock.since(start).as_millis());
        marks.add("a");
        marks.add("a");
        assert_eq!(next().await, (vec!["a"], 300));
        marks.add("a");
        assert_eq!(next().await, (vec!["a"], 2300));
        assert_eq!(next().await, (vec!["a"], 10_600));
        assert_eq!(marks.next_round_at(), None);
    }
}
