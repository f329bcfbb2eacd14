//! The fields behind an entry's lock. Nothing outside the entry sees them.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use crate::clock::Moment;
use crate::cloud::{CloudError, Kind};
use crate::flow::cache::Observed;
use crate::model::node_group::{Census, Fault, Group, Headcount, Placeholders, RecentWrites, Uncountable};
use crate::service::node_groups::catalog::history::{SizeHistory, SizeSample};
use crate::service::node_groups::catalog::membership::Membership;

/// A group as the cloud showed it.
#[derive(Clone)]
pub struct GroupRead {
    pub group: Arc<Group>,
    /// When the call began, in monotonic time and in wall time.
    pub at: Moment,
    pub observed_at: DateTime<Utc>,
}

/// The last read that succeeded, and what readers are told of it.
#[derive(Clone)]
pub struct CorrectedGroup {
    pub read: GroupRead,
    /// The read, corrected for writes that it may not show.
    pub group: Arc<Group>,
    /// Made anew whenever anything here changes.
    pub census: Arc<Census>,
    pub headcount: Result<Headcount, Uncountable>,
    pub placeholders: Arc<Placeholders>,
    /// How many of them, from the oldest, stand for launches that have failed.
    pub failed_placeholders: usize,
}

#[derive(Default)]
pub(super) struct EntryState {
    pub membership: Membership,
    pub known: Option<CorrectedGroup>,
    /// Of the latest read, if that failed.
    pub failure: Option<Observed<CloudError>>,
    /// Reads that began by this time count as expired.
    pub invalidated: Option<Moment>,
    /// On Tokio's clock.
    pub loading_since: Option<Instant>,
    /// It made a shared call fail, so it is read by itself until it recovers.
    pub is_isolated: bool,
    pub is_unsaved: bool,
    /// The read whose nodes are in the instance index.
    pub indexed: Option<Arc<Group>>,
    pub recent_writes: RecentWrites,
    pub placeholders: Arc<Placeholders>,
    pub launches: LaunchStatus,
    pub history: SizeHistory,
}

#[derive(Default)]
pub(super) struct LaunchStatus {
    /// With the latest time at which the launch may have begun.
    pub failure: Option<(Fault, DateTime<Utc>)>,
    /// When the latest lookup of `failure` began.
    pub asked_at: Option<Moment>,
    /// When the group last had all its capacity.
    pub satisfied_at: Option<DateTime<Utc>>,
}

impl EntryState {
    /// As the cloud showed it, without corrections.
    pub fn read_group(&self) -> Option<&Arc<Group>> {
        self.known.as_ref().map(|known| &known.read.group)
    }

    pub fn read_at(&self) -> Option<Moment> {
        self.known.as_ref().map(|known| known.read.at)
    }

    pub fn observed_at(&self) -> Option<DateTime<Utc>> {
        self.known.as_ref().map(|known| known.read.observed_at)
    }

    pub fn last_asked(&self) -> Option<Moment> {
        self.read_at().max(self.failure.as_ref().map(|failure| failure.at))
    }

    /// Judged by the cloud's own figures, since a size that was just requested has no scaling
    /// activity yet. A group that is blocked from launching has none either.
    pub fn is_short_of_nodes(&self) -> bool {
        self.read_group().is_some_and(|group| group.target_size > group.delivered() && group.launch_block.is_none())
    }

    /// False if a call that began after `at` has answered. Otherwise drops any earlier failure.
    pub fn accept_result(&mut self, at: Moment) -> bool {
        let is_gone = |failure: &Observed<CloudError>| failure.at > at && failure.value.kind == Kind::NotFound;
        if self.read_at() > Some(at) || self.failure.as_ref().is_some_and(is_gone) {
            return false;
        }
        self.failure.take_if(|failure| failure.at <= at);
        true
    }

    pub fn apply_read(&mut self, read: GroupRead, now: DateTime<Utc>) {
        if read.group.target_size <= read.group.delivered() {
            self.launches = LaunchStatus { satisfied_at: Some(read.observed_at), ..LaunchStatus::default() };
        }
        let group = self.recent_writes.correct(&read.group, read.observed_at);
        let census = Arc::new(Census::of(&group, self.launches.failure.as_ref().map(|(fault, _)| fault)));
        self.history.record(SizeSample { at: now, target_size: group.target_size, running: census.counts.running });
        let headcount = Headcount::of(&group, self.recent_writes.pending_decrement(&group, group.target_size));
        let failed_placeholders = headcount.map_or(0, |count| {
            let previous_read = self.observed_at();
            let began =
                self.launches.failure.as_ref().map(|(_, began)| *began).filter(|_| group.launch_block.is_none());
            self.edit_placeholders(|placeholders| {
                placeholders.update(&count, previous_read, now);
                placeholders.blame(census.launch_failures().count(), began, now)
            })
        });
        let placeholders = self.placeholders.clone();
        self.known = Some(CorrectedGroup { read, group, census, headcount, placeholders, failed_placeholders });
    }

    pub fn edit_placeholders<T>(&mut self, edit: impl FnOnce(&mut Placeholders) -> T) -> T {
        let mut edited = Placeholders::clone(&self.placeholders);
        let result = edit(&mut edited);
        if edited != *self.placeholders {
            self.placeholders = Arc::new(edited);
            self.is_unsaved = true;
        }
        result
    }

    /// After a change of the recent writes, the placeholders or the launch failure.
    pub fn reapply_read(&mut self, now: DateTime<Utc>) {
        if let Some(known) = &self.known {
            self.apply_read(known.read.clone(), now);
        }
    }

    /// Forgets all but the gateway's own writes, which the cloud may still lag behind if the group
    /// comes back.
    pub fn retire(&mut self, now: Moment) {
        *self = Self {
            invalidated: Some(now),
            indexed: self.indexed.take(),
            recent_writes: std::mem::take(&mut self.recent_writes),
            ..Self::default()
        };
    }
}
