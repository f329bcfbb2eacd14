//! Writes that change the state or an attribute of existing instances.

use std::time::Duration;

use super::devices::{Device, Interface};
use super::instance::Instance;
use super::instance::InstanceState::{self, Pending, Running, ShuttingDown, Stopped, Stopping, Terminated};
use super::{acknowledge, instances, launch, render};
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::World;
use crate::sim::xml::Xml;

struct Transition {
    from: &'static [InstanceState],
    via: InstanceState,
    to: InstanceState,
    delay: Duration,
}

pub fn start(world: &mut World, request: &Request) -> Answer {
    let transition = Transition { from: &[Stopped], via: Pending, to: Running, delay: world.ec2.boot };
    apply(world, request, &transition)
}

pub fn stop(world: &mut World, request: &Request) -> Answer {
    let transition = Transition { from: &[Running], via: Stopping, to: Stopped, delay: world.ec2.stop };
    apply(world, request, &transition)
}

pub fn terminate(world: &mut World, request: &Request) -> Answer {
    let from = &[Pending, Running, Stopping, Stopped];
    let transition = Transition { from, via: ShuttingDown, to: Terminated, delay: world.ec2.stop };
    let reply = apply(world, request, &transition)?;
    for id in request.params.list("InstanceId") {
        world.groups.lose_instance(id, world.now, &mut world.fleet);
    }
    Ok(reply)
}

/// A reboot shows in no read. EC2 ignores one of a terminated instance.
pub fn reboot(world: &mut World, request: &Request) -> Answer {
    for instance in named(world, request)? {
        require_state(&instance, &[Running, Terminated])?;
    }
    acknowledge(request)
}

pub fn modify_attribute(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let instance = instances::find(world, params.required("InstanceId")?)?;
    let value = |name: &str| {
        let is_named = params.get("Attribute").is_some_and(|attribute| attribute.eq_ignore_ascii_case(name));
        if is_named { params.get("Value") } else { params.get(&format!("{name}.Value")) }
    };
    match (value("InstanceType"), value("SourceDestCheck")) {
        (Some(name), None) => {
            require_state(&instance, &[Stopped])?;
            let name = launch::find_type(name)?.name;
            world.fleet.update(&instance.id, |spec| spec.instance_type = name.to_owned());
        }
        (None, Some(flag)) => {
            require_state(&instance, &[Pending, Running, Stopping, Stopped])?;
            if let Some(primary) = Interface::of(&instance).into_iter().find(Interface::is_primary) {
                world.fleet.store_device(Interface { source_dest_check: flag.eq_ignore_ascii_case("true"), ..primary });
            }
        }
        _ => {
            let message = "The simulator modifies either instanceType or sourceDestCheck.";
            return Err(Refusal::new("InvalidParameterCombination", message));
        }
    }
    acknowledge(request)
}

pub fn require_state(instance: &Instance, allowed: &[InstanceState]) -> Result<(), Refusal> {
    if allowed.contains(&instance.spec.state) {
        return Ok(());
    }
    let message =
        format!("The instance '{}' is {}, which does not allow this.", instance.id, instance.spec.state.name());
    Err(Refusal::new("IncorrectInstanceState", message))
}

fn named(world: &World, request: &Request) -> Result<Vec<Instance>, Refusal> {
    let ids = request.params.list("InstanceId");
    if ids.is_empty() { Err(Refusal::missing("InstanceId")) } else { instances::find_all(world, &ids) }
}

fn apply(world: &mut World, request: &Request, transition: &Transition) -> Answer {
    let &Transition { from, via, to, delay } = transition;
    let before = named(world, request)?;
    let allowed = [from, &[via, to]].concat();
    before.iter().try_for_each(|instance| require_state(instance, &allowed))?;
    for instance in before.iter().filter(|instance| instance.spec.state != to) {
        world.fleet.transition(&instance.id, via, to, delay);
    }
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("instancesSet", &before, |xml, instance| {
            xml.text("instanceId", &instance.id);
            render::state(xml, "currentState", if instance.spec.state == to { to } else { via });
            render::state(xml, "previousState", instance.spec.state);
        });
    }))
}
