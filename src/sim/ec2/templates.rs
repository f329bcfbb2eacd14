//! Instance types, and the launch templates that the groups refer to.

use super::filter::{Filterable, Filters, values};
use super::paging::Page;
use crate::sim::groups::{Group, LaunchSource, Provider};
use crate::sim::types::{InstanceType, instance_type, instance_types};
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{World, aws_id};
use crate::sim::xml::{Escaped, Xml, timestamp};

const DEFAULT_VERSION: u32 = 2;
const LATEST_VERSION: u32 = 3;
/// The type in versions that no group takes its type from, so that reading the wrong one shows.
const DECOY_TYPE: &str = "t3.micro";

impl Filterable for InstanceType {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

pub fn describe_types(world: &mut World, request: &Request) -> Answer {
    let names = request.params.list("InstanceType");
    let page = Page::parse(&request.params, 5..=100, None, &world.ec2)?;
    let filters = Filters::<InstanceType>::parse(&request.params, |name| {
        Some(match name {
            "instance-type" => |it| values([it.name]),
            "processor-info.supported-architecture" => |it| values([it.architecture]),
            "vcpu-info.default-vcpus" => |it| values([it.cpus]),
            _ => return None,
        })
    })?;
    if names.len() > 100 {
        return Err(Refusal::new("InvalidParameterValue", "At most 100 instance types may be specified."));
    }
    let unknown: Vec<_> = names.iter().copied().filter(|name| instance_type(Provider::Aws, name).is_none()).collect();
    if !unknown.is_empty() && !world.ec2.omit_unknown_instance_types {
        let message = format!("The following supplied instance types do not exist: [{}]", unknown.join(", "));
        return Err(Refusal::new("InvalidInstanceType", message));
    }
    let wanted = |it: &InstanceType| (names.is_empty() || names.contains(&it.name)) && filters.accept(it);
    let (types, token) = page.cut((0..).zip(instance_types(Provider::Aws)).filter(|(_, it)| wanted(it)));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("instanceTypeSet", types, render_type).optional("nextToken", token);
    }))
}

fn render_type(xml: &mut Xml, it: &InstanceType) {
    xml.text("instanceType", it.name).text("currentGeneration", true);
    xml.nest("processorInfo", |xml| {
        xml.items("supportedArchitectures", [it.architecture], |xml, architecture| {
            xml.markup(Escaped(architecture));
        });
    });
    let threads = if it.architecture == "arm64" { 1 } else { 2 };
    xml.nest("vCpuInfo", |xml| {
        xml.text("defaultVCpus", it.cpus)
            .text("defaultCores", it.cpus / threads)
            .text("defaultThreadsPerCore", threads);
    });
    xml.fields("memoryInfo", &[("sizeInMiB", &(it.memory_gib * 1024))]);
    if it.gpus > 0 {
        xml.nest("gpuInfo", |xml| {
            xml.items("gpus", [it.gpus], |xml, count| {
                // A g6f instance has a slice of a card, which is one device and no whole GPU.
                let whole = if it.name.starts_with("g6f.") { 0 } else { count };
                let maker = if it.name.starts_with("g4ad.") { "AMD" } else { "NVIDIA" };
                xml.text("manufacturer", maker).text("count", whole).text("logicalGpuCount", count);
            });
        });
    }
}

pub fn describe_versions(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let (id, name) = (params.get("LaunchTemplateId"), params.get("LaunchTemplateName"));
    let page = Page::parse(params, 1..=200, None, &world.ec2)?;
    let asked = params.list("LaunchTemplateVersion");
    if id.is_some() && name.is_some() {
        return Err(Refusal::new("InvalidParameterCombination", "Give either a launch template ID or a name."));
    }
    if id.or(name).is_none() && (asked.is_empty() || asked.iter().any(|version| !version.starts_with('$'))) {
        return Err(Refusal::new("MissingParameter", "Give a launch template, or only $Latest and $Default."));
    }
    let mut users: Vec<&Group> = world
        .groups
        .of(Provider::Aws)
        .filter(|group| group.launch_source() != LaunchSource::Configuration)
        .filter(|group| id.is_none_or(|id| id == aws_id("lt", group.launch_key())))
        .filter(|group| name.is_none_or(|name| name == group.launch_name()))
        .collect();
    if let Some(missing) = id.or(name).filter(|_| users.is_empty()) {
        let code = id.map_or("InvalidLaunchTemplateName.NotFoundException", |_| "InvalidLaunchTemplateId.NotFound");
        return Err(Refusal::new(code, format!("The specified launch template, {missing}, does not exist.")));
    }
    let no_version = |version| {
        let message = format!("Could not find launch template version {version}.");
        Refusal::new("InvalidLaunchTemplateId.VersionNotFound", message)
    };
    let numbers = asked.iter().map(|version| version_number(version).ok_or_else(|| no_version(version)));
    let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
    users.sort_by_key(|group| group.launch_key());
    let versions = users
        .chunk_by(|a, b| a.launch_key() == b.launch_key())
        .flat_map(|users| (1..=LATEST_VERSION).rev().map(move |number| (users, number)))
        .filter(|(_, number)| numbers.is_empty() || numbers.contains(number));
    let (versions, token) = page.cut((0..).zip(versions));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("launchTemplateVersionSet", versions, render_version).optional("nextToken", token);
    }))
}

fn version_number(version: &str) -> Option<u32> {
    match version {
        "$Default" => Some(DEFAULT_VERSION),
        "$Latest" => Some(LATEST_VERSION),
        number => number.parse().ok().filter(|number| (1..=LATEST_VERSION).contains(number)),
    }
}

fn render_version(xml: &mut Xml, (users, number): (&[&Group], u32)) {
    let user = users.iter().find(|group| version_number(&group.spec.template_version) == Some(number));
    let instance_type = match user.map(|group| (group.launch_source(), group.instance_type())) {
        Some((LaunchSource::Template | LaunchSource::MixedTemplate, name)) => Some(name),
        Some((LaunchSource::MixedRequirements | LaunchSource::TemplateRequirements, _)) => None,
        _ => Some(DECOY_TYPE),
    };
    let first = users[0];
    xml.text("launchTemplateId", aws_id("lt", first.launch_key())).text("launchTemplateName", first.launch_name());
    xml.text("versionNumber", number).text("defaultVersion", number == DEFAULT_VERSION);
    xml.text("createTime", timestamp(first.created_at)).nest("launchTemplateData", |xml| {
        xml.text("imageId", aws_id("ami", 0)).optional("instanceType", instance_type);
        if let Some(group) = user {
            render_options(xml, group);
        }
    });
}

fn render_options(xml: &mut Xml, group: &Group) {
    let spec = &group.spec;
    xml.optional("userData", group.encoded_user_data()).fields("enclaveOptions", &[("enabled", &spec.enclave)]);
    xml.items("blockDeviceMappingSet", spec.block_devices(), |xml, (name, size)| {
        xml.text("deviceName", name).fields("ebs", &[("volumeSize", &size)]);
    });
    xml.nest("cpuOptions", |xml| {
        xml.optional("coreCount", spec.core_count).optional("threadsPerCore", spec.threads_per_core);
    });
    if group.launch_source() == LaunchSource::TemplateRequirements
        && let Some(least) = instance_type(Provider::Aws, group.instance_type())
    {
        xml.nest("instanceRequirements", |xml| {
            xml.fields("vCpuCount", &[("min", &least.cpus)]);
            xml.fields("memoryMiB", &[("min", &(least.memory_gib * 1024))]);
            if let Some(types) = &spec.accelerator_types {
                xml.fields("acceleratorCount", &[("min", &1)]);
                xml.items("acceleratorTypeSet", types, |xml, name| {
                    xml.markup(Escaped(name));
                });
            }
        });
    }
}
