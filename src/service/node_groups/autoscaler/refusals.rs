//! Pauses the clearing away of failed launches in a group where that keeps failing.
//!
//! An autoscaler would ask in every loop, and after a quarter of an hour try to repair the group's
//! size, whose failure ends the loop for all groups. During a pause the launches are listed without
//! their error, which resets that timer, and repeats cost no cloud call.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};
use crate::error::{Code, Error};

const TRIES_BEFORE_PAUSE: u32 = 3;
/// Longer than the two minutes for which an autoscaler keeps a listing.
const PAUSE: Duration = Duration::from_secs(180);

pub struct Refusals {
    clock: Clock,
    by_group: Mutex<HashMap<String, Streak>>,
}

struct Streak {
    tries: u32,
    last_at: Moment,
    error: Error,
}

impl Refusals {
    pub fn new(clock: Clock) -> Self {
        Self { clock, by_group: Mutex::default() }
    }

    /// The last error, during a pause.
    pub fn standing(&self, group: &str) -> Option<Error> {
        let by_group = self.by_group.lock();
        let streak = by_group.get(group)?;
        (streak.tries >= TRIES_BEFORE_PAUSE && self.clock.since(streak.last_at) < PAUSE).then(|| streak.error.clone())
    }

    pub fn record(&self, group: &str, error: Option<&Error>) {
        let mut by_group = self.by_group.lock();
        by_group.retain(|_, streak| self.clock.since(streak.last_at) < 3 * PAUSE);
        let earlier = by_group.remove(group).map_or(0, |streak| streak.tries);
        // These cost no call, and end the moment that an admin acts.
        if let Some(error) = error.filter(|error| !matches!(error.code, Code::Frozen | Code::WritesDisabled)) {
            let streak =
                Streak { tries: earlier.saturating_add(1), last_at: self.clock.moment(), error: error.clone() };
            by_group.insert(group.to_owned(), streak);
        }
    }
}
