//! What a launch configuration or template says about a new node, and how big an instance type is.

use std::collections::HashMap;

use aws_sdk_autoscaling::types::LaunchConfiguration;
use aws_sdk_ec2::types::{GpuDeviceInfo, InstanceTypeInfo, ResponseLaunchTemplateData};
use futures::{FutureExt, StreamExt, stream};

use super::AutoScaling;
use super::disks::{self, Disk};
use super::requirements::Requirements;
use crate::cloud::aws_sdk::classify;
use crate::cloud::{Action, CallOptions, CloudError, Kind};
use crate::model::node_group::{CpuOptions, GpuMaker, Hints, Launch, LaunchDetails, Machine, MachineSpec};
use crate::text::quoted;

const CONFIGURATIONS_PER_CALL: usize = 50;
/// EC2 describes named templates one at a time.
const CONCURRENT_TEMPLATES: usize = 4;

impl AutoScaling {
    pub(super) async fn describe_launches(
        &self,
        launches: &[Launch],
        options: CallOptions,
    ) -> Vec<Result<LaunchDetails, CloudError>> {
        let names = Vec::from_iter(launches.iter().filter_map(configuration_name).cloned());
        let mut configured = HashMap::new();
        for names in names.chunks(CONFIGURATIONS_PER_CALL) {
            let listed = self.configurations(names, options).await;
            for name in names {
                let gone = || CloudError::new(Kind::NotFound, format!("launch configuration {} is gone", quoted(name)));
                let details = match &listed {
                    Ok(listed) => listed.get(name).cloned().ok_or_else(gone),
                    Err(error) => Err(error.clone()),
                };
                configured.insert(name, details);
            }
        }
        let mut lookups = Vec::new();
        for launch in launches {
            let unknown = || Err(CloudError::new(Kind::Unsupported, "the group names no launch template"));
            lookups.push(match launch {
                Launch::Template { id, name, version } => self.template(id, name, version, options).left_future(),
                launch => {
                    let details = configuration_name(launch).and_then(|name| configured.get(name).cloned());
                    std::future::ready(details.unwrap_or_else(unknown)).right_future()
                }
            });
        }
        stream::iter(lookups).buffered(CONCURRENT_TEMPLATES).collect().await
    }

    async fn configurations(
        &self,
        names: &[String],
        options: CallOptions,
    ) -> Result<HashMap<String, LaunchDetails>, CloudError> {
        let listed = self.list_all("DescribeLaunchConfigurations", options, |token| async move {
            let request = self.sdk.autoscaling.describe_launch_configurations().set_next_token(token);
            let reply = request.set_launch_configuration_names(Some(names.to_vec())).send().await.map_err(classify)?;
            Ok((reply.launch_configurations.unwrap_or_default(), reply.next_token))
        });
        let named = |it: &LaunchConfiguration| Some((it.launch_configuration_name.clone()?, configuration_details(it)));
        Ok(listed.await?.iter().filter_map(named).collect())
    }

    async fn template(
        &self,
        id: &Option<String>,
        name: &Option<String>,
        version: &str,
        options: CallOptions,
    ) -> Result<LaunchDetails, CloudError> {
        let call = || async {
            let request = self.sdk.ec2.describe_launch_template_versions().versions(version);
            let request = request.set_launch_template_id(id.clone()).set_launch_template_name(name.clone());
            request.send().await.map_err(classify)
        };
        let reply = self.upstream.read(&Action::new("DescribeLaunchTemplateVersions"), options, call).await?;
        let missing =
            || CloudError::new(Kind::NotFound, format!("the launch template has no version {}", quoted(version)));
        let data = reply.launch_template_versions().first().ok_or_else(missing)?.launch_template_data();
        Ok(data.map(template_details).unwrap_or_default())
    }

    pub(super) async fn describe_type(&self, name: &str, options: CallOptions) -> Result<Machine, CloudError> {
        let call = || async {
            self.sdk.ec2.describe_instance_types().instance_types(name.into()).send().await.map_err(classify)
        };
        let reply = match self.upstream.read(&Action::new("DescribeInstanceTypes"), options, call).await {
            Err(error) if error.has_code("InvalidInstanceType") => Err(CloudError { kind: Kind::NotFound, ..error }),
            reply => reply,
        }?;
        let is_named = |info: &&InstanceTypeInfo| info.instance_type().map(AsRef::as_ref) == Some(name);
        let described = reply.instance_types().iter().find(is_named);
        described
            .and_then(machine)
            .ok_or_else(|| CloudError::unreadable(format_args!("it lacks the size of {}", quoted(name))))
    }
}

fn configuration_name(launch: &Launch) -> Option<&String> {
    match launch {
        Launch::Configuration(name) => Some(name),
        _ => None,
    }
}

fn configuration_details(configuration: &LaunchConfiguration) -> LaunchDetails {
    let instance_type = configuration.instance_type().filter(|name| !name.is_empty());
    let user_data = configuration.user_data().unwrap_or_default();
    let attached = configuration.block_device_mappings().iter().filter(|mapping| mapping.no_device() != Some(true));
    let attached = Vec::from_iter(attached.map(|mapping| Disk {
        device: mapping.device_name(),
        size_gib: mapping.ebs().and_then(|ebs| ebs.volume_size()),
    }));
    LaunchDetails {
        machines: instance_type.map(|name| MachineSpec::Type(name.to_owned())).into_iter().collect(),
        cpu_options: CpuOptions::default(),
        hints: Hints { disk_gib: disks::root_gib(&attached, user_data), ..Hints::from_user_data(user_data) },
    }
}

fn template_details(data: &ResponseLaunchTemplateData) -> LaunchDetails {
    let machines = match (data.instance_type(), data.instance_requirements()) {
        (Some(name), _) => vec![MachineSpec::Type(name.as_str().to_owned())],
        (None, Some(requirements)) => {
            let minimums = Requirements::from(requirements).minimums().into_iter();
            minimums.map(|machine| MachineSpec::Sized { instance_type: None, machine }).collect()
        }
        (None, None) => Vec::new(),
    };
    let cpu_options = data.cpu_options().map(|options| CpuOptions {
        cores: positive(options.core_count()),
        threads_per_core: positive(options.threads_per_core()),
    });
    let user_data = data.user_data().unwrap_or_default();
    let attached = data.block_device_mappings().iter().filter(|mapping| mapping.no_device().is_none());
    let attached = Vec::from_iter(attached.map(|mapping| Disk {
        device: mapping.device_name(),
        size_gib: mapping.ebs().and_then(|ebs| ebs.volume_size()),
    }));
    let mut hints = Hints { disk_gib: disks::root_gib(&attached, user_data), ..Hints::from_user_data(user_data) };
    if data.enclave_options().and_then(|options| options.enabled()) == Some(true) {
        hints.warn("Nitro Enclaves are enabled, and the CPUs and memory that a node sets aside for them are not known");
    }
    LaunchDetails { machines, cpu_options: cpu_options.unwrap_or_default(), hints }
}

fn positive(number: Option<i32>) -> Option<u32> {
    u32::try_from(number?).ok().filter(|number| *number > 0)
}

/// A fraction of a card has a count of zero, but is one device to the node.
fn devices(gpu: &GpuDeviceInfo) -> u32 {
    positive(gpu.logical_gpu_count()).or(positive(gpu.count())).unwrap_or(1)
}

fn maker(gpu: &GpuDeviceInfo) -> GpuMaker {
    match gpu.manufacturer().unwrap_or_default().to_ascii_lowercase().as_str() {
        "nvidia" => GpuMaker::Nvidia,
        "amd" => GpuMaker::Amd,
        _ => GpuMaker::Unknown,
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
        threads_per_core: positive(info.v_cpu_info()?.default_threads_per_core()),
        memory_mib: info.memory_info()?.size_in_mib()?.try_into().ok()?,
        gpu: gpus.clone().map(devices).fold(0, u32::saturating_add),
        gpu_maker: gpus.map(maker).reduce(|one, other| if one == other { one } else { GpuMaker::Unknown }),
        architecture: architecture.map(str::to_owned),
    })
}
