//! The path of an EC2 call: its signature, `DryRun`, its client token, and then its action.

use super::{
    addresses, client_tokens, create_fleet, images, instances, interfaces, launch, launch_templates, lifecycle,
    network, reservations, status, tags, templates, unmodelled, volumes,
};
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::World;

/// A handler that refuses a call has changed nothing.
pub type Handler = fn(&mut World, &Request) -> Answer;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Write,
    WriteWithToken,
    WriteWithoutDryRun,
}

pub fn answer(world: &mut World, request: &Request) -> Answer {
    let (kind, handler) = route(&request.action).ok_or_else(|| Refusal::unknown_action(&request.action))?;
    world.aws_keys.authorize_ec2(request, kind != Kind::Read, world.now)?;
    match (kind, request.params.flag("DryRun")) {
        (Kind::WriteWithoutDryRun, Some(_)) => {
            Err(Refusal::new("UnknownParameter", "The parameter DryRun is not recognized"))
        }
        (_, Some(true)) => {
            Err(Refusal::new("DryRunOperation", "Request would have succeeded, but DryRun flag is set.").status(412))
        }
        (Kind::WriteWithToken, _) => client_tokens::apply_once(world, request, handler),
        _ => handler(world, request),
    }
}

fn route(action: &str) -> Option<(Kind, Handler)> {
    use Kind::{Read, Write, WriteWithToken, WriteWithoutDryRun};
    Some(match action {
        "DescribeInstances" => (Read, instances::describe),
        "DescribeInstanceStatus" => (Read, status::describe),
        "DescribeCapacityReservations" => (Read, reservations::describe),
        "DescribeImages" => (Read, images::describe),
        "DescribeInstanceTypes" => (Read, templates::describe_types),
        "DescribeLaunchTemplateVersions" => (Read, templates::describe_versions),
        "DescribeTags" => (Read, instances::describe_tags),
        "DescribeAvailabilityZones" => (Read, network::describe_zones),
        "DescribeRegions" => (Read, network::describe_regions),
        "DescribeSubnets" => (Read, network::describe_subnets),
        "DescribeVpcs" => (Read, network::describe_vpcs),
        "DescribeSecurityGroups" => (Read, network::describe_security_groups),
        "DescribeVolumes" => (Read, volumes::describe),
        "DescribeNetworkInterfaces" => (Read, interfaces::describe),
        "RunInstances" => (WriteWithToken, launch::run_instances),
        "CreateFleet" => (WriteWithToken, create_fleet::create),
        "TerminateInstances" => (Write, lifecycle::terminate),
        "StartInstances" => (Write, lifecycle::start),
        "StopInstances" => (Write, lifecycle::stop),
        "RebootInstances" => (Write, lifecycle::reboot),
        "ModifyInstanceAttribute" => (Write, lifecycle::modify_attribute),
        "CreateTags" => (Write, tags::create),
        "DeleteTags" => (Write, tags::delete),
        "CreateLaunchTemplate" => (WriteWithToken, launch_templates::create),
        "DeleteLaunchTemplate" => (Write, launch_templates::delete),
        "CreateVolume" => (WriteWithToken, volumes::create),
        "DeleteVolume" => (Write, volumes::delete),
        "AttachVolume" => (Write, volumes::attach),
        "DetachVolume" => (Write, volumes::detach),
        "CreateNetworkInterface" => (WriteWithToken, interfaces::create),
        "AttachNetworkInterface" => (Write, interfaces::attach),
        "DetachNetworkInterface" => (Write, interfaces::detach),
        "AssignPrivateIpAddresses" => (WriteWithoutDryRun, addresses::assign),
        "UnassignPrivateIpAddresses" => (WriteWithoutDryRun, addresses::unassign),
        _ if unmodelled::READS.contains(&action) => (Read, unmodelled::refuse),
        _ => return None,
    })
}
