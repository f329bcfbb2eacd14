//! What a new node would be: its instance type, that type's size, and its zone.

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, ApiAction};
use super::group::non_empty;
use super::listing::{CONFIGURATIONS, Item, filter};
use super::offset_paging::PAGE_SIZE;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::node_group::{GpuMaker, Hints, Launch, LaunchDetails, Machine, MachineSpec};
use crate::text::quoted;

pub const TYPES: ApiAction = ApiAction::cvm("DescribeInstanceTypeConfigs");
pub const SUBNETS: ApiAction = ApiAction::vpc("DescribeSubnets");

/// The API does not give a type's architecture, so it goes by the family's name.
const ARM_FAMILIES: [&str; 2] = ["SR", "SK"];
/// Nor does it give the maker of a GPU. Some families have cards of neither of these two.
const NVIDIA_FAMILIES: [&str; 7] = ["GN", "GT", "GI3", "PNV", "BMG5", "HCCG5", "HCCPNV"];
const AMD_FAMILIES: [&str; 1] = ["GA"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Configuration {
    instance_type: Option<String>,
    instance_types: Option<Vec<String>>,
    user_data: Option<String>,
    system_disk: Option<Disk>,
    data_disks: Option<Vec<Disk>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Disk {
    /// In GiB.
    disk_size: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Types {
    instance_type_config_set: Vec<InstanceType>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstanceType {
    instance_type: String,
    #[serde(rename = "CPU")]
    cpu: u32,
    /// In GiB.
    memory: u32,
    #[serde(rename = "GPU")]
    gpu: Option<u32>,
    /// Physical cards: a share of one is a fraction.
    gpu_count: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Subnets {
    subnet_set: Vec<Subnet>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Subnet {
    subnet_id: String,
    zone: String,
}

pub async fn launch_details(
    api: &Api,
    launches: &[Launch],
    options: CallOptions,
) -> Vec<Result<LaunchDetails, CloudError>> {
    let mut details = Vec::new();
    for launches in launches.chunks(PAGE_SIZE) {
        let ids: Vec<_> = launches.iter().filter_map(configuration_id).cloned().collect();
        let listed = CONFIGURATIONS.by_ids(api, &ids, options).await;
        details.extend(launches.iter().map(|launch| details_of(launch, listed.as_ref().map_err(Clone::clone)?)));
    }
    details
}

fn configuration_id(launch: &Launch) -> Option<&String> {
    match launch {
        Launch::Configuration(id) => Some(id),
        _ => None,
    }
}

/// Of several types, the first is the one that is tried first.
fn details_of(launch: &Launch, listed: &[Item]) -> Result<LaunchDetails, CloudError> {
    let id = configuration_id(launch).map_or("", String::as_str);
    let item = listed.iter().find(|item| item.key == id).ok_or_else(|| missing("launch configuration", id))?;
    let Configuration { instance_type, instance_types, user_data, system_disk, data_disks } = item.read()?;
    let mut names: Vec<String> = instance_types.into_iter().flatten().filter(|name| !name.is_empty()).collect();
    if names.is_empty() {
        let untyped = || CloudError::unreadable(format_args!("launch configuration {} has no type", quoted(id)));
        names.push(non_empty(instance_type).ok_or_else(untyped)?);
    }
    // A data disk is often mounted for the kubelet. One of size zero is not bought.
    let has_data_disk = data_disks.iter().flatten().any(|disk| disk.disk_size != Some(0));
    let disk_gib = system_disk.and_then(|disk| disk.disk_size).filter(|size| *size > 0 && !has_data_disk);
    Ok(LaunchDetails {
        machines: names.into_iter().map(MachineSpec::Type).collect(),
        hints: Hints { disk_gib, ..Hints::from_user_data(&user_data.unwrap_or_default()) },
        ..LaunchDetails::default()
    })
}

pub fn type_request(name: &str) -> Value {
    json!({ "Filters": [filter("instance-type", &[name])] })
}

pub async fn machine(api: &Api, name: &str, options: CallOptions) -> Result<Machine, CloudError> {
    let types: Types = api.read(TYPES, &type_request(name), options).await?;
    let found = types.instance_type_config_set.into_iter().find(|it| it.instance_type == name);
    let InstanceType { cpu, memory, gpu, gpu_count, .. } = found.ok_or_else(|| missing("instance type", name))?;
    let cards = gpu_count.map(|count| count.ceil() as u32).filter(|cards| *cards > 0);
    let gpu = cards.or(gpu).unwrap_or(0);
    Ok(Machine {
        cpu,
        threads_per_core: None,
        memory_mib: u64::from(memory) * 1024,
        gpu,
        gpu_maker: (gpu > 0).then(|| gpu_maker(name)),
        architecture: Some(if is_of(&ARM_FAMILIES, name) { "arm64" } else { "amd64" }.to_owned()),
    })
}

fn gpu_maker(name: &str) -> GpuMaker {
    if is_of(&NVIDIA_FAMILIES, name) {
        GpuMaker::Nvidia
    } else if is_of(&AMD_FAMILIES, name) {
        GpuMaker::Amd
    } else {
        GpuMaker::Unknown
    }
}

fn is_of(families: &[&str], name: &str) -> bool {
    families.iter().any(|family| name.starts_with(family))
}

pub async fn subnet_zone(api: &Api, id: &str, options: CallOptions) -> Result<String, CloudError> {
    let subnets: Subnets = api.read(SUBNETS, &json!({ "SubnetIds": [id] }), options).await?;
    let found = subnets.subnet_set.into_iter().find(|subnet| subnet.subnet_id == id);
    found.map(|subnet| subnet.zone).ok_or_else(|| missing("subnet", id))
}

fn missing(what: &str, name: &str) -> CloudError {
    CloudError::new(Kind::NotFound, format!("the cloud has no {what} {}", quoted(name)))
}
