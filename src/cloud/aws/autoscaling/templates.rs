//! Instance types: which one a launch configuration or template names, and how big it is.

use std::collections::HashMap;

use aws_sdk_ec2::types::InstanceTypeInfo;
use futures::{FutureExt, StreamExt, stream};

use super::AutoScaling;
use crate::cloud::aws::classify;
use crate::cloud::{Action, CloudError, Effort, Kind};
use crate::model::node_group::{Launch, Machine};
use crate::text::quoted;

const CONFIGURATIONS_PER_CALL: usize = 50;
/// EC2 describes named templates one at a time.
const CONCURRENT_TEMPLATES: usize = 4;

impl AutoScaling {
    pub(super) async fn launched_types(&self, launches: &[Launch], effort: Effort) -> Vec<Result<String, CloudError>> {
        let name_of =
            |launch: &Launch| if let Launch::Configuration(name) = launch { Some(name.clone()) } else { None };
        let mut configured = HashMap::new();
        for names in launches.iter().filter_map(name_of).collect::<Vec<_>>().chunks(CONFIGURATIONS_PER_CALL) {
            let found = self.configured_types(names, effort).await;
            for name in names {
                let gone = || CloudError::new(Kind::NotFound, format!("launch configuration {} is gone", quoted(name)));
                let found =
                    found.as_ref().map_err(Clone::clone).and_then(|all| all.get(name).cloned().ok_or_else(gone));
                configured.insert(name.clone(), found);
            }
        }
        let mut lookups = Vec::new();
        for launch in launches {
            let unknown = || Err(CloudError::new(Kind::Unsupported, "the group names no launch template"));
            lookups.push(match launch {
                Launch::Template { id, name, version } => self.template_type(id, name, version, effort).left_future(),
                launch => {
                    let found = name_of(launch).and_then(|name| configured.get(&name).cloned());
                    std::future::ready(found.unwrap_or_else(unknown)).right_future()
                }
            });
        }
        stream::iter(lookups).buffered(CONCURRENT_TEMPLATES).collect().await
    }

    async fn configured_types(&self, names: &[String], effort: Effort) -> Result<HashMap<String, String>, CloudError> {
        let listed = self.pages("DescribeLaunchConfigurations", effort, |token| async move {
            let request = self.sdk.autoscaling.describe_launch_configurations().set_next_token(token);
            let reply = request.set_launch_configuration_names(Some(names.to_vec())).send().await.map_err(classify)?;
            Ok((reply.launch_configurations.unwrap_or_default(), reply.next_token))
        });
        let typed = listed.await?.into_iter().filter_map(|it| it.launch_configuration_name.zip(it.instance_type));
        Ok(typed.filter(|(_, instance_type)| !instance_type.is_empty()).collect())
    }

    async fn template_type(
        &self,
        id: &Option<String>,
        name: &Option<String>,
        version: &str,
        effort: Effort,
    ) -> Result<String, CloudError> {
        let call = || async {
            let request = self.sdk.ec2.describe_launch_template_versions().versions(version);
            let request = request.set_launch_template_id(id.clone()).set_launch_template_name(name.clone());
            request.send().await.map_err(classify)
        };
        let reply = self.upstream.read(&Action::new("DescribeLaunchTemplateVersions"), effort, call).await?;
        let missing =
            || CloudError::new(Kind::NotFound, format!("the launch template has no version {}", quoted(version)));
        let data = reply.launch_template_versions().first().ok_or_else(missing)?.launch_template_data();
        let untyped = || CloudError::new(Kind::Unsupported, "the group's launch template names no instance type");
        data.and_then(|data| data.instance_type()).map(|name| name.as_str().to_owned()).ok_or_else(untyped)
    }

    pub(super) async fn describe_type(&self, name: &str, effort: Effort) -> Result<Machine, CloudError> {
        let call = || async {
            self.sdk.ec2.describe_instance_types().instance_types(name.into()).send().await.map_err(classify)
        };
        let reply = self.upstream.read(&Action::new("DescribeInstanceTypes"), effort, call).await?;
        let described =
            reply.instance_types().iter().find(|it| it.instance_type().is_some_and(|it| it.as_str() == name));
        described
            .and_then(machine)
            .ok_or_else(|| CloudError::unreadable(format_args!("it lacks the size of {}", quoted(name))))
    }
}

fn machine(info: &InstanceTypeInfo) -> Option<Machine> {
    let gpus = info.gpu_info().map(|info| info.gpus()).unwrap_or_default().iter();
    let architectures = info.processor_info().map(|info| info.supported_architectures()).unwrap_or_default();
    let architecture = architectures.iter().find_map(|architecture| match architecture.as_str() {
        "x86_64" | "x86_64_mac" => Some("amd64"),
        "arm64" | "arm64_mac" => Some("arm64"),
        _ => None,
    });
    Some(Machine {
        cpu: info.v_cpu_info()?.default_v_cpus()?.try_into().ok()?,
        memory_mib: info.memory_info()?.size_in_mib()?.try_into().ok()?,
        gpu: gpus.filter_map(|gpu| u32::try_from(gpu.count()?).ok()).fold(0, u32::saturating_add),
        architecture: architecture.map(str::to_owned),
    })
}
