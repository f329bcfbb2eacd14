//! Decides when the instances that events name are read again.
//!
//! Reads go in rounds, so events of any number cost one round in each [`ROUND_INTERVAL`] at most.
//! An instance is read in the next round, then again while its record does not show the change, and
//! a last time after `lag_window`, whatever its record showed.

#[cfg(test)]
mod tests;
mod wave;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub use self::wave::Seen;
use self::wave::{Followed, Wave};
use super::MAX_IDS;
use crate::clock::Moment;
use crate::model::event::Expected;
use crate::model::instance::InstanceId;

/// Leaves the rest of a second for the batch, the call and the correction of a listing.
const ROUND_INTERVAL: Duration = Duration::from_millis(600);
/// Events are gathered until none has come for this long, and for [`MAX_GATHER`] at most.
const GATHER_IDLE: Duration = Duration::from_millis(100);
const MAX_GATHER: Duration = Duration::from_millis(500);

pub struct Announced {
    lag_window: Duration,
    batch_size: usize,
    gathered: Option<Gathered>,
    /// The oldest first.
    waves: Vec<Wave>,
    /// When the waves were last looked at, and when that last led to a read.
    last_look: Option<Moment>,
    last_round: Option<Moment>,
}

/// The events since the last round.
struct Gathered {
    first_at: Moment,
    last_at: Moment,
    events: usize,
    instances: HashMap<InstanceId, Followed>,
}

impl Announced {
    pub fn new(lag_window: Duration, batch_size: usize) -> Self {
        Self { lag_window, batch_size, gathered: None, waves: Vec::new(), last_look: None, last_round: None }
    }

    /// Takes one event's ids, each with what was held of it. False if there are none or no room:
    /// more ids than the change log holds would outdate every listing, which is worse than a lost
    /// event.
    pub fn add(&mut self, ids: Vec<(InstanceId, Option<Seen>)>, expected: Expected, now: Moment) -> bool {
        let gathered_ids = self.gathered.as_ref().map_or(0, |gathered| gathered.instances.len());
        let followed_ids: usize = self.waves.iter().map(|wave| wave.ids().len()).sum();
        if ids.is_empty() || gathered_ids + followed_ids + ids.len() > MAX_IDS {
            return false;
        }
        let begin = || Gathered { first_at: now, last_at: now, events: 0, instances: HashMap::new() };
        let gathered = self.gathered.get_or_insert_with(begin);
        gathered.last_at = now;
        gathered.events += 1;
        for (id, before) in ids {
            Followed::new(expected, before).merge_into(id, &mut gathered.instances);
        }
        true
    }

    /// An id may come more than once.
    pub fn ids(&self) -> impl Iterator<Item = InstanceId> {
        let gathered = self.gathered.iter().flat_map(|gathered| gathered.instances.keys().copied());
        gathered.chain(self.waves.iter().flat_map(Wave::ids))
    }

    /// When to call [`Self::next_round`]. `None` while nothing is followed.
    pub fn due_at(&self) -> Option<Moment> {
        let for_new = self.gathered.as_ref().map(|gathered| {
            let complete_at = (gathered.last_at + GATHER_IDLE).min(gathered.first_at + MAX_GATHER);
            self.last_round.map_or(complete_at, |last| complete_at.max(last + ROUND_INTERVAL))
        });
        let for_waves = self.last_look.filter(|_| !self.waves.is_empty()).map(|last| last + ROUND_INTERVAL);
        for_new.into_iter().chain(for_waves).min()
    }

    /// The ids to read now, which may be none. `held` gives the latest read of an id.
    pub fn next_round(&mut self, now: Moment, held: impl Fn(InstanceId) -> Option<Seen>) -> Vec<InstanceId> {
        let mut round = HashSet::new();
        for wave in &mut self.waves {
            wave.take_in_reads(now, &held);
        }
        if let Some(Gathered { events, instances, .. }) = self.gathered.take() {
            round.extend(instances.keys().copied());
            let open = self.waves.pop_if(|wave| wave.is_open(now));
            let mut wave = open.unwrap_or_else(|| Wave::new(now, self.lag_window, self.batch_size));
            wave.add(instances, events, now);
            self.waves.push(wave);
        }
        for wave in self.waves.extract_if(.., |wave| wave.visible_by() <= now) {
            round.extend(wave.ids());
        }
        for wave in &mut self.waves {
            round.extend(wave.lagging_if_due(now));
        }
        // The round's last call has room that costs nothing.
        for wave in self.waves.iter_mut().rev() {
            let room = round.len().next_multiple_of(self.batch_size) - round.len();
            round.extend(wave.lagging_if_at_most(room, now));
        }
        self.last_look = Some(now);
        if !round.is_empty() {
            self.last_round = Some(now);
        }
        Vec::from_iter(round)
    }
}
