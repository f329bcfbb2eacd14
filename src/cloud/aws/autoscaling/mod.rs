//! Node groups on EC2 Auto Scaling.

mod activities;
mod describe;
mod disks;
mod failures;
mod group;
mod labels;
mod requirements;
mod suspension;
mod templates;
mod weights;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_autoscaling::operation::RequestId;
use chrono::{DateTime, Utc};

use self::weights::TypeSizes;
use crate::cloud::aws_sdk::{Sdk, classify};
use crate::cloud::groups::{BatchSizes, Discovered, GroupProvider, InvalidId, Progress, Receipt};
use crate::cloud::paging::{Page, Pager};
use crate::cloud::{Action, CallOptions, CloudError, Connection, Kind, PermissionCheck, Upstream, WriteConditions};
use crate::flow::budget::Priority;
use crate::model::instance::InstanceId;
use crate::model::node_group::labels::Labels;
use crate::model::node_group::{Fault, Group, Launch, LaunchDetails, Machine, NodeState};

const MAX_NAME_CHARS: usize = 255;

/// All of Auto Scaling's actions share one throttling bucket.
const fn action(name: &'static str) -> Action {
    Action::in_bucket(name, "autoscaling")
}

#[derive(Clone)]
pub struct AutoScaling {
    sdk: Sdk,
    upstream: Arc<Upstream>,
    type_sizes: TypeSizes,
}

impl AutoScaling {
    pub fn new(connection: &Connection, sdk: &Sdk) -> Self {
        let type_sizes = weights::type_sizes(connection);
        Self { sdk: sdk.clone(), upstream: connection.upstream.clone(), type_sizes }
    }

    async fn list_all<T, Fetch>(
        &self,
        name: &'static str,
        options: CallOptions,
        fetch: impl Fn(Option<String>) -> Fetch,
    ) -> Result<Vec<T>, CloudError>
    where
        Fetch: Future<Output = Result<Page<T>, CloudError>>,
    {
        Pager::new(&self.upstream, &action(name), options).read_all(fetch).await
    }
}

#[async_trait]
impl GroupProvider for AutoScaling {
    fn batch_sizes(&self) -> BatchSizes {
        // What the batch form of termination does when it fails in part is not documented.
        BatchSizes { groups: 100, removals: 1, owners: Some(50) }
    }

    fn check_group_id(&self, id: &str) -> Result<(), InvalidId> {
        let is_unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        if (1..=MAX_NAME_CHARS).contains(&id.chars().count()) && !id.contains(is_unprintable) {
            return Ok(());
        }
        Err(InvalidId::new(id, "an Auto Scaling group's name, which is 1 to 255 printable characters"))
    }

    fn check_instance_id(&self, id: &str) -> Result<(), InvalidId> {
        id.parse::<InstanceId>().map(drop).map_err(|error| InvalidId(error.to_string()))
    }

    async fn read_groups(
        &self,
        ids: &[String],
        options: CallOptions,
    ) -> Result<HashMap<String, Result<Group, CloudError>>, CloudError> {
        self.describe_groups(Some(ids), &BTreeMap::new(), options).await
    }

    async fn discover(
        &self,
        tags: &BTreeMap<String, String>,
        options: CallOptions,
    ) -> Result<Vec<Discovered>, CloudError> {
        let found = self.describe_groups(None, tags, options).await?;
        Ok(found.into_iter().map(|(id, group)| Discovered { id, group: Some(group) }).collect())
    }

    async fn owners(&self, instances: &[String], options: CallOptions) -> Result<HashMap<String, String>, CloudError> {
        let listed = self.list_all("DescribeAutoScalingInstances", options, |token| async move {
            let request = self.sdk.autoscaling.describe_auto_scaling_instances().set_next_token(token);
            let reply = request.set_instance_ids(Some(instances.to_vec())).send().await.map_err(classify)?;
            Ok((reply.auto_scaling_instances.unwrap_or_default(), reply.next_token))
        });
        let members = listed.await?.into_iter().filter(|member| member.lifecycle_state().is_none_or(group::is_member));
        Ok(members.filter_map(|member| member.instance_id.zip(member.auto_scaling_group_name)).collect())
    }

    async fn launch_details(
        &self,
        launches: &[Launch],
        options: CallOptions,
    ) -> Vec<Result<LaunchDetails, CloudError>> {
        self.describe_launches(launches, options).await
    }

    async fn machine(
        &self,
        instance_type: &str,
        _scope: Option<&str>,
        options: CallOptions,
    ) -> Result<Machine, CloudError> {
        self.describe_type(instance_type, options).await
    }

    fn add_node_labels(&self, labels: &mut Labels, group: &Group, _zone: Option<&str>) {
        labels::add(labels, group, &self.sdk.region);
    }

    fn gpu_label(&self) -> &'static str {
        "k8s.amazonaws.com/accelerator"
    }

    async fn launch_failure(
        &self,
        group: &str,
        options: CallOptions,
    ) -> Result<Option<(Fault, DateTime<Utc>)>, CloudError> {
        self.latest_launch_failure(group, options).await
    }

    async fn set_target_size(
        &self,
        group: &Group,
        target: u32,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError> {
        let target = i32::try_from(target).map_err(|_| CloudError::new(Kind::Rejected, "the size is too large"))?;
        let request = self.sdk.autoscaling.set_desired_capacity().auto_scaling_group_name(&group.id);
        let call = async { request.desired_capacity(target).honor_cooldown(false).send().await.map_err(classify) };
        let reply = self.upstream.write(&action("SetDesiredCapacity"), conditions, call).await?;
        Ok(Receipt { request_id: reply.request_id().map(str::to_owned), follow_up: None })
    }

    async fn remove_nodes(
        &self,
        group: &Group,
        nodes: &[String],
        decrement: bool,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError> {
        let [id] = nodes else { return Err(CloudError::new(Kind::Unsupported, "nodes are terminated one at a time")) };
        // A node on standby is already outside the desired capacity.
        let decrement = decrement && group.node(id).is_none_or(|node| node.state != NodeState::Stopped);
        let request = self.sdk.autoscaling.terminate_instance_in_auto_scaling_group().instance_id(id);
        let call = async { request.should_decrement_desired_capacity(decrement).send().await.map_err(classify) };
        let reply = self.upstream.write(&action("TerminateInstanceInAutoScalingGroup"), conditions, call).await?;
        let activity = reply.activity().and_then(|activity| activity.activity_id()).filter(|id| !id.is_empty());
        let follow_up = activity.map(|activity| activities::follow_up(activity, &group.id));
        Ok(Receipt { request_id: reply.request_id().map(str::to_owned), follow_up })
    }

    async fn progress(&self, follow_up: &str, options: CallOptions) -> Result<Progress, CloudError> {
        self.activity_progress(follow_up, options).await
    }

    async fn check_permissions(&self) -> Vec<PermissionCheck> {
        const NAME: &str = "fleetgate-permission-check";
        let options = CallOptions::from(Priority::Background);
        let template = Launch::Template { id: None, name: Some(NAME.into()), version: "$Default".into() };
        let mut launches = self.describe_launches(&[Launch::Configuration(NAME.into()), template], options).await;
        let instance = ["i-0123456789abcdef0".to_owned()];
        vec![
            PermissionCheck::new(
                "autoscaling:DescribeAutoScalingGroups",
                self.read_groups(&[NAME.into()], options).await,
            ),
            PermissionCheck::new("autoscaling:DescribeAutoScalingInstances", self.owners(&instance, options).await),
            PermissionCheck::new("autoscaling:DescribeScalingActivities", self.launch_failure(NAME, options).await),
            PermissionCheck::new("autoscaling:DescribeLaunchConfigurations", launches.remove(0)),
            PermissionCheck::new("ec2:DescribeLaunchTemplateVersions", launches.remove(0)),
            PermissionCheck::new("ec2:DescribeInstanceTypes", self.describe_type("m5.large", options).await),
        ]
    }
}
