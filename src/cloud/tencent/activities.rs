//! Scaling activities: where Tencent reports that a launch, or an accepted removal, failed.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use super::group::non_empty;
use super::listing::{ACTIVITIES, Item, filter};
use crate::cloud::groups::Progress;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::node_group::Fault;

/// The codes for stock, addresses or quota that ran out, besides all of `ResourcesSoldOut`. The
/// other families also hold mistakes in the launch configuration, such as
/// `LimitExceeded.InstanceTypeBandwidth`.
const OUT_OF_CAPACITY: [&str; 18] = [
    "InstancesQuotaLimitExceeded",
    "InvalidParameterValue.InsufficientOffering",
    "InvalidParameterValue.InsufficientPrice",
    "LimitExceeded",
    "LimitExceeded.InstanceQuota",
    "LimitExceeded.PrepayQuota",
    "LimitExceeded.PrepayUnderwriteQuota",
    "LimitExceeded.SingleUSGQuota",
    "LimitExceeded.SpotQuota",
    "LimitExceeded.UserSpotQuota",
    "LimitExceeded.VpcSubnetNum",
    "ResourceInsufficient.AvailabilityZoneSoldOut",
    "ResourceInsufficient.CidrBlock",
    "ResourceInsufficient.CloudDiskSoldOut",
    "ResourceInsufficient.DisasterRecoverGroupCvmQuota",
    "ResourceInsufficient.InsufficientOfferingMinimum",
    "ResourceInsufficient.SpecifiedInstanceType",
    "ResourceInsufficient.ZoneSoldOutForSpecifiedInstance",
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Activity {
    status_code: String,
    status_message: Option<String>,
    status_message_simplified: Option<String>,
    detailed_status_message_set: Option<Vec<Detail>>,
    related_instance_set: Option<Vec<RelatedInstance>>,
    start_time: Option<String>,
    created_time: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Detail {
    code: Option<String>,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RelatedInstance {
    instance_id: String,
    instance_status: Option<String>,
}

/// Reads one page only: a group's history is long, and the latest activities come first.
pub async fn launch_failure(
    api: &Api,
    group: &str,
    options: CallOptions,
) -> Result<Option<(Fault, DateTime<Utc>)>, CloudError> {
    let filters = [filter("auto-scaling-group-id", &[group]), filter("activity-type", &["SCALE_OUT"])];
    let page = ACTIVITIES.page(api, &json!({ "Filters": filters }), 0, options).await?;
    let mut launches = page.items.iter().map(Item::read).collect::<Result<Vec<Activity>, _>>()?;
    launches.retain(|launch| matches!(&*launch.status_code, "SUCCESSFUL" | "PARTIALLY_SUCCESSFUL" | "FAILED"));
    // Of launches that began in the same second, the one listed first is the latest.
    let latest = launches.into_iter().rev().max_by_key(Activity::began);
    let Some(failed) = latest.filter(|launch| launch.status_code != "SUCCESSFUL") else { return Ok(None) };
    let began = failed.began().ok_or_else(|| CloudError::unreadable("an activity has no time"))?;
    Ok(Some((failed.fault(), began)))
}

pub async fn progress(api: &Api, id: &str, options: CallOptions) -> Result<Progress, CloudError> {
    let listed = ACTIVITIES.by_ids(api, &[id.to_owned()], options).await?;
    let item = listed.iter().find(|item| item.key == id);
    let item = item.ok_or_else(|| CloudError::new(Kind::NotFound, "the activity is not listed"))?;
    Ok(item.read::<Activity>()?.progress())
}

impl Activity {
    fn progress(&self) -> Progress {
        match self.status_code.as_str() {
            "SUCCESSFUL" => Progress::Succeeded,
            "FAILED" | "CANCELLED" => Progress::Failed { fault: self.fault(), nodes: Vec::new() },
            "PARTIALLY_SUCCESSFUL" => {
                let related = self.related_instance_set.iter().flatten();
                let failed = related.filter(|instance| instance.instance_status.as_deref() != Some("SUCCESSFUL"));
                let nodes = failed.map(|instance| instance.instance_id.clone()).collect();
                Progress::Failed { fault: self.fault(), nodes }
            }
            _ => Progress::Running,
        }
    }

    fn began(&self) -> Option<DateTime<Utc>> {
        [&self.start_time, &self.created_time].into_iter().flatten().find_map(|time| time.parse().ok())
    }

    /// The details may be absent, and then only the message can tell that stock ran out.
    fn fault(&self) -> Fault {
        // Each zone and type that was tried has a detail. Any that ran out explains the failure.
        let details = self.detailed_status_message_set.as_deref().unwrap_or_default();
        let ran_out = details.iter().find(|detail| detail.code.as_deref().is_some_and(is_out_of_capacity));
        let detail = ran_out.or(details.first());
        let code = detail.and_then(|detail| non_empty(detail.code.clone()));
        let message = non_empty(detail.and_then(|detail| detail.message.clone()))
            .or_else(|| non_empty(self.status_message_simplified.clone()))
            .or_else(|| non_empty(self.status_message.clone()))
            .unwrap_or_else(|| format!("the activity ended as {}", self.status_code));
        let out_of_capacity = match &code {
            Some(code) => is_out_of_capacity(code),
            None => message.to_lowercase().contains("sold out"),
        };
        Fault { code, message, out_of_capacity }
    }
}

fn is_out_of_capacity(code: &str) -> bool {
    code.starts_with("ResourcesSoldOut") || OUT_OF_CAPACITY.contains(&code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_several_attempts_the_one_that_ran_out_is_the_reason() {
        let details = ["ResourceUnavailable.InstanceType", "LimitExceeded.SpotQuota"].map(|it| json!({ "Code": it }));
        let activity = json!({ "StatusCode": "FAILED", "DetailedStatusMessageSet": details });
        let fault = serde_json::from_value::<Activity>(activity).unwrap().fault();
        assert_eq!((fault.code.as_deref(), fault.out_of_capacity), (Some("LimitExceeded.SpotQuota"), true));
    }

    #[test]
    fn a_partial_success_names_only_the_nodes_that_it_failed_for() {
        let related =
            [("a", "SUCCESSFUL"), ("b", "FAILED")].map(|(id, it)| json!({ "InstanceId": id, "InstanceStatus": it }));
        let activity =
            json!({ "StatusCode": "PARTIALLY_SUCCESSFUL", "StatusMessage": "", "RelatedInstanceSet": related });
        let message = "the activity ended as PARTIALLY_SUCCESSFUL".into();
        assert_eq!(
            serde_json::from_value::<Activity>(activity).unwrap().progress(),
            Progress::Failed { fault: Fault { code: None, message, out_of_capacity: false }, nodes: vec!["b".into()] }
        );
    }
}
