//! Listings of groups. What a reply leaves out is an error, never a zero or an empty list.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use roxmltree::{Document, Node};

use super::{AutoScaling, group};
use crate::cloud::aws_sdk::classify;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::node_group::Group;

/// It also raises the number of groups that one call may name, from 50.
const PAGE_SIZE: i32 = 100;

impl AutoScaling {
    pub(super) async fn describe_groups(
        &self,
        names: Option<&[String]>,
        tags: &BTreeMap<String, String>,
        options: CallOptions,
    ) -> Result<HashMap<String, Result<Group, CloudError>>, CloudError> {
        let listed = self.list_all("DescribeAutoScalingGroups", options, |token| async move {
            let request = self
                .sdk
                .autoscaling
                .describe_auto_scaling_groups()
                .max_records(PAGE_SIZE)
                .set_auto_scaling_group_names(names.map(<[_]>::to_vec))
                .set_filters((!tags.is_empty()).then(|| tags.iter().map(filter).collect()))
                .set_next_token(token);
            let sized = SizedGroups::default();
            let reply = request.customize().interceptor(sized.clone()).send().await;
            let reply = reply.map_err(classify).map_err(recognise_not_found)?;
            let sized = sized.0.get().ok_or_else(|| CloudError::unreadable("it has no list of groups"))?;
            let mut groups = Vec::new();
            for described in reply.auto_scaling_groups().iter().filter(|group| has_tags(group, tags)) {
                let name = described.auto_scaling_group_name().filter(|name| !name.is_empty());
                let name = name.ok_or_else(|| CloudError::unreadable("a group has no name"))?;
                let group = group::read(name, described).filter(|_| sized.contains(name));
                let group = group.ok_or_else(|| CloudError::unreadable("the group's sizes or nodes are missing"));
                groups.push((name.to_owned(), group));
            }
            Ok((groups, reply.next_token))
        });
        let mut groups: HashMap<_, _> = listed.await?.into_iter().collect();
        self.weigh_members(groups.values_mut().flatten().collect(), options).await;
        Ok(groups)
    }
}

fn filter((key, value): (&String, &String)) -> Filter {
    match value.as_str() {
        "*" => Filter::builder().name("tag-key").values(key).build(),
        _ => Filter::builder().name(format!("tag:{key}")).values(value).build(),
    }
}

/// Checked again here because AWS does not say how two filters of one name combine.
fn has_tags(group: &AutoScalingGroup, wanted: &BTreeMap<String, String>) -> bool {
    wanted.iter().all(|(key, value)| {
        group.tags().iter().any(|tag| tag.key() == Some(key) && (value == "*" || tag.value() == Some(value)))
    })
}

/// Auto Scaling has one code for many errors, so only the text tells them apart.
fn recognise_not_found(error: CloudError) -> CloudError {
    if error.has_code("ValidationError") && error.message.contains("name not found") {
        return CloudError { kind: Kind::NotFound, ..error };
    }
    error
}

/// Collects the names of the groups whose sizes are really in the reply. The SDK puts a zero where
/// a size is missing, and a write that built on that zero would empty the group.
#[derive(Clone, Debug, Default)]
struct SizedGroups(Arc<OnceLock<HashSet<String>>>);

impl Intercept for SizedGroups {
    fn name(&self) -> &'static str {
        "SizedGroups"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        let Some(body) = response.body().bytes().filter(|_| response.status().is_success()) else { return Ok(()) };
        let document = Document::parse(std::str::from_utf8(body)?)?;
        let result = child(document.root_element(), "DescribeAutoScalingGroupsResult");
        if let Some(groups) = result.and_then(|result| child(result, "AutoScalingGroups")) {
            let has_sizes =
                |group: &Node| ["MinSize", "MaxSize", "DesiredCapacity"].iter().all(|it| child(*group, it).is_some());
            let names = groups.children().filter(has_sizes).filter_map(|it| child(it, "AutoScalingGroupName")?.text());
            let _ = self.0.set(names.map(str::to_owned).collect());
        }
        Ok(())
    }
}

fn child<'a, 'input>(parent: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    parent.children().find(|child| child.tag_name().name() == name)
}
