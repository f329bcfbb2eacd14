//! The instances that were announced at about the same time. They share their last read, and a
//! large wave has an allowance of calls for waiting out EC2's lag.

use std::collections::HashMap;
use std::time::Duration;

use crate::clock::Moment;
use crate::fingerprint::Fingerprint;
use crate::flow::cache::Observed;
use crate::model::event::{Expected, InstanceState};
use crate::model::instance::{Field, InstanceId};
use crate::service::instances::presence::Presence;

/// A wave takes new events until they pause for this long, and for [`MAX_LENGTH`] at most.
const MAX_GAP: Duration = Duration::from_millis(1500);
const MAX_LENGTH: Duration = Duration::from_secs(4);
/// A read that has not ended by then is taken to have failed, and is made again.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// Up to this many events and instances, those that lag are read in every round.
const MAX_SMALL_WAVE: usize = 100;
/// For all reads of a large wave of up to two batches. It keeps a thousand events within ten calls,
/// with one to spare for a retry.
const MIN_CALL_ALLOWANCE: usize = 9;
const CALLS_PER_BATCH: usize = 4;

/// The latest read of an instance.
#[derive(Clone, Copy)]
pub struct Seen {
    pub at: Moment,
    /// Both are `None` if EC2 did not know it.
    pub fingerprint: Option<Fingerprint>,
    pub state: Option<InstanceState>,
}

impl From<Observed<Presence>> for Seen {
    fn from(Observed { value, at }: Observed<Presence>) -> Self {
        let Presence::Found(instance) = value else { return Self { at, fingerprint: None, state: None } };
        let state = instance.attributes.first(Field::State).and_then(|state| state.parse().ok());
        Self { at, fingerprint: Some(instance.fingerprint), state }
    }
}

pub struct Followed {
    expected: Expected,
    /// Where nothing was held before the event, the first read after it takes this place.
    before: Option<Seen>,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Gathered,
    /// No read since this time has ended. Marking it in every round would pile reads up in an outage.
    Marked(Moment),
    Lagging,
    Shown,
}

impl Followed {
    pub fn new(expected: Expected, before: Option<Seen>) -> Self {
        Self { expected, before, progress: Progress::Gathered }
    }

    /// An earlier event about the same instance still counts, unless it has been shown.
    pub fn merge_into(mut self, id: InstanceId, all: &mut HashMap<InstanceId, Self>) {
        if let Some(earlier) = all.get(&id).filter(|earlier| earlier.progress != Progress::Shown) {
            self.expected = earlier.expected.and(self.expected);
            self.before = earlier.before.or(self.before);
        }
        all.insert(id, self);
    }
}

pub struct Wave {
    lag_window: Duration,
    batch_size: usize,
    began: Moment,
    last_added: Moment,
    last_read: Moment,
    events: usize,
    /// An estimate, since the batcher makes them.
    calls: usize,
    instances: HashMap<InstanceId, Followed>,
}

impl Wave {
    pub fn new(now: Moment, lag_window: Duration, batch_size: usize) -> Self {
        let instances = HashMap::new();
        Self { lag_window, batch_size, began: now, last_added: now, last_read: now, events: 0, calls: 0, instances }
    }

    pub fn is_open(&self, now: Moment) -> bool {
        now - self.last_added < MAX_GAP && now - self.began < MAX_LENGTH
    }

    /// When EC2 must show all of its changes.
    pub fn visible_by(&self) -> Moment {
        self.last_added + self.lag_window
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = InstanceId> {
        self.instances.keys().copied()
    }

    /// Adds instances that are being read now.
    pub fn add(&mut self, instances: HashMap<InstanceId, Followed>, events: usize, now: Moment) {
        self.events += events;
        self.calls += self.batches(instances.len());
        self.last_added = now;
        self.last_read = now;
        for (id, followed) in instances {
            Followed { progress: Progress::Marked(now), ..followed }.merge_into(id, &mut self.instances);
        }
    }

    /// Judges each instance that has been read since it was marked.
    pub fn take_in_reads(&mut self, now: Moment, held: impl Fn(InstanceId) -> Option<Seen>) {
        let mut read = 0;
        let mut unknown = 0;
        for (id, followed) in &mut self.instances {
            let Progress::Marked(marked_at) = followed.progress else { continue };
            let Some(seen) = held(*id).filter(|seen| seen.at >= marked_at) else {
                if now - marked_at >= READ_TIMEOUT {
                    followed.progress = Progress::Lagging;
                }
                continue;
            };
            let has_changed = followed.before.get_or_insert(seen).fingerprint != seen.fingerprint;
            let is_shown = followed.expected.is_met(seen.state, has_changed);
            followed.progress = if is_shown { Progress::Shown } else { Progress::Lagging };
            read += 1;
            unknown += usize::from(seen.fingerprint.is_none());
        }
        // An unknown id fails its call, and the others are then asked for again.
        if 0 < unknown && unknown < read {
            self.calls += self.batches(read).min(unknown);
        }
    }

    /// The instances that lag, if it is time to spend calls on them.
    pub fn lagging_if_due(&mut self, now: Moment) -> Vec<InstanceId> {
        let cost = self.batches(self.lagging());
        if cost == 0 || !self.is_due(cost, now) {
            return Vec::new();
        }
        self.calls += cost;
        self.mark_lagging(now)
    }

    /// The instances that lag, if they fit into a call that is made anyway.
    pub fn lagging_if_at_most(&mut self, room: usize, now: Moment) -> Vec<InstanceId> {
        if (1..=room).contains(&self.lagging()) { self.mark_lagging(now) } else { Vec::new() }
    }

    /// A large wave spreads the reads that its allowance pays for evenly over the time that is left.
    fn is_due(&self, cost: usize, now: Moment) -> bool {
        if self.events.max(self.instances.len()) <= MAX_SMALL_WAVE {
            return true;
        }
        let last_read_cost = self.batches(self.instances.len());
        let allowance = (last_read_cost * CALLS_PER_BATCH).max(MIN_CALL_ALLOWANCE);
        let reads_left = allowance.saturating_sub(self.calls + last_read_cost) / cost;
        now >= self.last_read + (self.visible_by() - self.last_read) / (reads_left as u32 + 1)
    }

    fn mark_lagging(&mut self, now: Moment) -> Vec<InstanceId> {
        self.last_read = now;
        let mut ids = Vec::new();
        for (id, followed) in &mut self.instances {
            if followed.progress == Progress::Lagging {
                followed.progress = Progress::Marked(now);
                ids.push(*id);
            }
        }
        ids
    }

    fn lagging(&self) -> usize {
        self.instances.values().filter(|followed| followed.progress == Progress::Lagging).count()
    }

    fn batches(&self, ids: usize) -> usize {
        ids.div_ceil(self.batch_size)
    }
}
