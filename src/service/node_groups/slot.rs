//! Everything that is known about one group.

use std::collections::VecDeque;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::SizeSample;
use crate::cloud::CloudError;
use crate::flow::cache::Observed;
use crate::flow::client_limit::ClientLimit;
use crate::model::node_group::{Bounds, Census, Fault, Group, Recent};
use crate::model::operation::{Doubt, Tracked};

/// For each client.
pub const MAX_QUEUED_WRITES: usize = 128;
const MAX_SIZE_SAMPLES: usize = 256;

pub struct Slot {
    pub id: String,
    pub state: Mutex<State>,
    /// Held by whoever changes the group, or a record of a write to it. First come, first served.
    pub turn: tokio::sync::Mutex<()>,
    pub queue: ClientLimit,
    /// Lets one write of each client wait for `turn`, so that clients alternate.
    pub waiting_for_turn: ClientLimit,
}

/// Why the gateway serves a group. Without any of these, its slot stays only until its writes have run their course.
#[derive(Clone, Copy, Debug, Default)]
pub struct Membership {
    pub settings: Option<Bounds>,
    pub api: Option<Bounds>,
    pub discovered: bool,
}

#[derive(Clone)]
pub struct Read {
    pub group: Arc<Group>,
    /// When the call began, on both clocks.
    pub at: Instant,
    pub observed_at: DateTime<Utc>,
}

#[derive(Clone)]
pub struct Known {
    pub read: Read,
    /// The read, corrected for writes that it may not show.
    pub group: Arc<Group>,
    pub census: Arc<Census>,
}

#[derive(Default)]
pub struct State {
    pub membership: Membership,
    pub known: Option<Known>,
    /// Of the latest read, if that failed.
    pub failure: Option<Observed<CloudError>>,
    /// Reads that began before this count as expired.
    pub invalidated: Option<Instant>,
    /// On Tokio's clock: since when readers have been waiting for the cloud.
    pub awaited_since: Option<Instant>,
    /// It made a shared call fail, so it is read by itself until it recovers.
    pub read_alone: bool,
    /// The read whose nodes are in the index.
    pub indexed: Option<Arc<Group>>,
    pub unsaved: bool,

    pub recent: Recent,
    /// When the cloud will show the latest write, and so is worth reading again.
    pub read_again_at: Option<DateTime<Utc>>,
    /// As on disk, oldest first. Changed only in the group's turn.
    pub tracked: Vec<Tracked>,
    pub next_settling: Option<Instant>,

    /// The size that the write in progress is heading for, as resource limits must count it.
    pub reserved: Option<u32>,

    pub launch_failure: Option<Fault>,
    pub launch_failure_asked: Option<Instant>,
    /// When the group last had all its capacity. A failure from before then explains nothing.
    pub satisfied_at: Option<DateTime<Utc>>,
    pub instance_type_asked: Option<Instant>,
    pub history: VecDeque<SizeSample>,
}

impl Slot {
    pub fn new(id: &str) -> Arc<Self> {
        Arc::new(Self {
            id: id.to_owned(),
            state: Mutex::default(),
            turn: Default::default(),
            queue: ClientLimit::new(MAX_QUEUED_WRITES),
            waiting_for_turn: ClientLimit::new(1),
        })
    }
}

impl Membership {
    pub fn is_member(&self) -> bool {
        self.settings.is_some() || self.api.is_some() || self.discovered
    }

    pub fn bounds(&self, group: Option<&Group>) -> Bounds {
        let clouds = group.map(|group| Bounds { min: group.min_size, max: group.max_size }).unwrap_or_default();
        self.settings.into_iter().chain(self.api).fold(clouds, Bounds::narrowed_by)
    }
}

impl State {
    /// When the latest read began, whether or not it succeeded.
    pub fn last_asked(&self) -> Option<Instant> {
        self.known.as_ref().map(|known| known.read.at).max(self.failure.as_ref().map(|failure| failure.at))
    }

    pub fn doubt(&self) -> Option<(&Tracked, &Doubt)> {
        self.tracked.iter().find_map(|write| Some((write, write.tracking.doubt.as_ref()?)))
    }

    pub fn show(&mut self, read: Read, now: DateTime<Utc>) {
        let group = self.recent.correct(&read.group, read.observed_at);
        if read.group.target_size <= read.group.delivered() {
            (self.launch_failure, self.launch_failure_asked) = (None, None);
            self.satisfied_at = Some(read.observed_at);
        }
        let census = Arc::new(Census::of(&group, self.launch_failure.as_ref()));
        let (target_size, running) = (group.target_size, census.counts.running);
        if self.history.back().is_none_or(|last| (last.target_size, last.running) != (target_size, running)) {
            if self.history.len() == MAX_SIZE_SAMPLES {
                self.history.pop_front();
            }
            self.history.push_back(SizeSample { at: now, target_size, running });
        }
        self.known = Some(Known { read, group, census });
    }

    /// After a change of `recent` or `launch_failure`.
    pub fn show_again(&mut self, now: DateTime<Utc>) {
        if let Some(known) = self.known.take() {
            self.show(known.read, now);
        }
    }

    /// Forgets all but the gateway's own writes, which a cloud may still be slow to show when the group comes back.
    pub fn retire(&mut self, now: Instant) {
        *self = Self {
            invalidated: Some(now),
            unsaved: true,
            indexed: self.indexed.take(),
            recent: std::mem::take(&mut self.recent),
            tracked: std::mem::take(&mut self.tracked),
            ..Self::default()
        };
    }
}
