//! Scaling activities: why launches fail, and whether a termination that was accepted went through.

use aws_sdk_autoscaling::types::Activity;
use chrono::{DateTime, Utc};

use super::failures::fault;
use super::{AutoScaling, action};
use crate::cloud::aws_sdk::classify;
use crate::cloud::groups::Progress;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::node_group::Fault;

/// Looking an activity up takes its id and its group, so this holds both. An id has no space.
pub fn follow_up(activity: &str, group: &str) -> String {
    format!("{activity} {group}")
}

impl AutoScaling {
    pub(super) async fn latest_launch_failure(
        &self,
        group: &str,
        options: CallOptions,
    ) -> Result<Option<(Fault, DateTime<Utc>)>, CloudError> {
        let activities = self.latest_activities(group, None, options).await?;
        let latest = activities.iter().find(|activity| {
            activity.description().is_some_and(|text| text.starts_with("Launching"))
                && progress(activity) != Progress::Running
        });
        let Some(latest) = latest else { return Ok(None) };
        let Progress::Failed { fault, .. } = progress(latest) else { return Ok(None) };
        let began = latest.start_time().and_then(|time| DateTime::from_timestamp(time.secs(), 0));
        Ok(began.map(|began| (fault, began)))
    }

    pub(super) async fn activity_progress(
        &self,
        follow_up: &str,
        options: CallOptions,
    ) -> Result<Progress, CloudError> {
        let unlisted = || CloudError::new(Kind::NotFound, "the activity is not listed");
        let (id, group) = follow_up.split_once(' ').ok_or_else(unlisted)?;
        let activities = self.latest_activities(group, Some(id), options).await?;
        activities.iter().find(|activity| activity.activity_id() == Some(id)).map(progress).ok_or_else(unlisted)
    }

    /// The first page: those in progress, then the newest.
    async fn latest_activities(
        &self,
        group: &str,
        id: Option<&str>,
        options: CallOptions,
    ) -> Result<Vec<Activity>, CloudError> {
        let call = || async {
            let request = self.sdk.autoscaling.describe_scaling_activities().auto_scaling_group_name(group);
            request.set_activity_ids(id.map(|id| vec![id.to_owned()])).send().await.map_err(classify)
        };
        let reply = self.upstream.read(&action("DescribeScalingActivities"), options, call).await?;
        Ok(reply.activities.unwrap_or_default())
    }
}

fn progress(activity: &Activity) -> Progress {
    match activity.status_code().map(|code| code.as_str()) {
        Some("Successful") => Progress::Succeeded,
        Some(status @ ("Failed" | "Cancelled")) => {
            Progress::Failed { fault: fault(activity.status_message().unwrap_or(status)), nodes: Vec::new() }
        }
        _ => Progress::Running,
    }
}
