//! Every autoscaler and its groups, as far as a reader may see them.
//!
//! Describing a thousand groups is too slow for a connection's thread. So a survey of them all is
//! taken on the blocking pool and shared, and a request only picks from it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::auth::Caller;
use crate::clock::Moment;
use crate::config::AutoscalerSettings;
use crate::error::Error;
use crate::model::node_group::GroupSelector;
use crate::service::Fleet;
use crate::service::node_groups::autoscaler::{Autoscaler, AutoscalerReport, GroupReport};

const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// An autoscaler calls every 10 seconds. This leaves it time to restart or to change its leader.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(300);
const MISMATCH_WITHOUT_IDS: &str =
    "its nodes have other provider ids than their instances are listed with; set `provider_id_prefix` to match";

#[derive(Clone)]
pub struct AutoscalerStatus {
    autoscaler: Arc<Autoscaler>,
    /// Absent until its first call since the gateway started.
    pub last_call: Option<DateTime<Utc>>,
    /// It has called, but not within [`SILENCE_LIMIT`].
    pub is_silent: bool,
    pub id_mismatch: Option<String>,
    /// In the order of their ids.
    pub groups: Vec<Arc<GroupStatus>>,
}

/// One group of one autoscaler.
pub struct GroupStatus {
    pub report: GroupReport,
    pub autoscaler: Arc<str>,
    /// Every autoscaler that has the group, this one too, in the order of their names.
    owners: Arc<[Arc<str>]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupState {
    Offered,
    /// Left out until the cloud has answered.
    Pending,
    LeftOut,
}

pub struct Autoscalers {
    fleet: Arc<Fleet>,
    last: Mutex<Arc<Survey>>,
    /// Held while a survey is taken, so that requests that arrive meanwhile share the next.
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct Survey {
    began: Moment,
    autoscalers: Vec<AutoscalerStatus>,
}

impl Autoscalers {
    pub(super) fn start(fleet: &Arc<Fleet>) -> Arc<Self> {
        let last = Mutex::new(Arc::new(Survey::take(fleet)));
        let autoscalers = Arc::new(Self { fleet: fleet.clone(), last, turn: Arc::default() });
        let surveyor = autoscalers.clone();
        fleet.shared.tasks.supervise("autoscaler survey", move || surveyor.clone().keep_surveying());
        autoscalers
    }

    /// As they are now, in the order of their names.
    pub async fn current(self: &Arc<Self>, reader: &Caller) -> Result<Vec<AutoscalerStatus>, Error> {
        self.survey().await?;
        Ok(self.recent(reader))
    }

    /// As they were at most [`SURVEY_INTERVAL`] ago.
    pub(super) fn recent(&self, reader: &Caller) -> Vec<AutoscalerStatus> {
        let survey = self.last.lock().clone();
        survey.autoscalers.iter().filter_map(|status| status.seen_by(reader)).collect()
    }

    /// One group, as each autoscaler that has it sees it now.
    pub fn of_group(&self, reader: &Caller, cloud: &str, id: &str) -> Vec<GroupStatus> {
        let in_cloud = self.fleet.autoscalers().into_iter().filter(|autoscaler| autoscaler.settings().cloud == cloud);
        let reports: Vec<_> = in_cloud
            .filter_map(|it| Some((Arc::<str>::from(it.settings().name.as_str()), it.report_on_group(id)?)))
            .filter(|(_, report)| reader.may_see(cloud) && may_see_group(reader, report))
            .collect();
        let owners: Arc<[_]> = reports.iter().map(|(name, _)| name.clone()).collect();
        let status = |(autoscaler, report)| GroupStatus { report, autoscaler, owners: owners.clone() };
        reports.into_iter().map(status).collect()
    }

    async fn keep_surveying(self: Arc<Self>) {
        let clock = &self.fleet.shared.clock;
        let mut last = self.last.lock().began;
        loop {
            clock.sleep_until(last + SURVEY_INTERVAL).await;
            last = clock.moment();
            // A failure has been logged, and the last survey stands.
            let _ = self.survey().await;
        }
    }

    /// Returns once the last survey is one that began after this call.
    async fn survey(self: &Arc<Self>) -> Result<(), Error> {
        let asked = self.fleet.shared.clock.moment();
        let turn = self.turn.clone().lock_owned().await;
        if self.last.lock().began > asked {
            return Ok(());
        }
        let this = self.clone();
        let take = move || {
            let survey = Arc::new(Survey::take(&this.fleet));
            // Freed after the lock is released.
            let _previous = std::mem::replace(&mut *this.last.lock(), survey);
            drop(turn);
        };
        tokio::task::spawn_blocking(take).await.map_err(Error::internal)
    }
}

impl Survey {
    fn take(fleet: &Fleet) -> Self {
        let clock = &fleet.shared.clock;
        let began = clock.moment();
        let now = clock.now();
        let all = fleet.autoscalers();
        let reports: Vec<_> = all.iter().map(|autoscaler| (autoscaler, autoscaler.report())).collect();
        let owners = owners_by_cloud_and_id(&reports);
        let autoscalers = reports.into_iter().map(|(autoscaler, report)| {
            let AutoscalerReport { last_call, groups, id_mismatch } = report;
            let settings = autoscaler.settings();
            let name = Arc::<str>::from(settings.name.as_str());
            let groups = groups.into_iter().map(|report| {
                let owners = owners[&(settings.cloud.as_str(), report.id.clone())].clone();
                Arc::new(GroupStatus { report, autoscaler: name.clone(), owners })
            });
            let is_silent = last_call.is_some_and(|at| at + SILENCE_LIMIT < now);
            let groups = groups.collect();
            AutoscalerStatus { autoscaler: autoscaler.clone(), last_call, is_silent, id_mismatch, groups }
        });
        Self { began, autoscalers: autoscalers.collect() }
    }
}

type Owners<'a> = HashMap<(&'a str, String), Arc<[Arc<str>]>>;

fn owners_by_cloud_and_id<'a>(reports: &[(&'a Arc<Autoscaler>, AutoscalerReport)]) -> Owners<'a> {
    let mut owners: HashMap<_, Vec<_>> = HashMap::new();
    for &(autoscaler, ref report) in reports {
        let settings = autoscaler.settings();
        let name = Arc::<str>::from(settings.name.as_str());
        for group in &report.groups {
            owners.entry((settings.cloud.as_str(), group.id.clone())).or_default().push(name.clone());
        }
    }
    owners.into_iter().map(|(group, names)| (group, names.into())).collect()
}

fn may_see_group(reader: &Caller, report: &GroupReport) -> bool {
    reader.groups.matches(&report.id, report.group.as_deref())
}

impl AutoscalerStatus {
    pub fn settings(&self) -> &AutoscalerSettings {
        self.autoscaler.settings()
    }

    /// Unlike the one in its settings, this names no group that the reader may not see.
    pub fn selector(&self) -> GroupSelector {
        match self.settings().groups() {
            GroupSelector::Ids(_) => GroupSelector::Ids(self.groups.iter().map(|it| it.report.id.clone()).collect()),
            selector => selector,
        }
    }

    pub fn count(&self, state: GroupState) -> usize {
        self.groups.iter().filter(|group| group.state() == state).count()
    }

    pub fn count_shared(&self) -> usize {
        self.groups.iter().filter(|group| group.is_shared()).count()
    }

    fn seen_by(&self, reader: &Caller) -> Option<Self> {
        if !reader.may_see(&self.settings().cloud) {
            return None;
        }
        let mut seen = self.clone();
        if *reader.groups == GroupSelector::All {
            return Some(seen);
        }
        seen.groups.retain(|group| may_see_group(reader, &group.report));
        // The node that the words name may be in a group that is hidden.
        if seen.groups.len() < self.groups.len() {
            seen.id_mismatch = seen.id_mismatch.map(|_| MISMATCH_WITHOUT_IDS.to_owned());
        }
        (!seen.groups.is_empty()).then_some(seen)
    }
}

impl GroupStatus {
    pub fn state(&self) -> GroupState {
        match &self.report.sizes {
            Ok(_) => GroupState::Offered,
            Err(omission) if omission.is_lasting => GroupState::LeftOut,
            Err(_) => GroupState::Pending,
        }
    }

    /// The display name, where it is not the id.
    pub fn name(&self) -> Option<&str> {
        self.report.group.as_ref()?.name.as_deref()
    }

    pub fn is_shared(&self) -> bool {
        self.owners.len() > 1
    }

    /// The other autoscalers that have the group.
    pub fn shared_with(&self) -> impl Iterator<Item = &str> {
        self.owners.iter().filter(|owner| **owner != self.autoscaler).map(|owner| &**owner)
    }

    /// True for exactly one of a group's autoscalers, so that the group can be counted once.
    pub(super) fn is_of_first_owner(&self) -> bool {
        self.owners.first() == Some(&self.autoscaler)
    }
}
