//! `CreateFleet` of the type `instant`. The first override that has capacity gets all the instances.

use super::launch::{Launch, MAX_LAUNCHED};
use super::launch_templates;
use super::network::{subnet_id, zone_id};
use crate::sim::params::Params;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{World, uuid};
use crate::sim::xml::{Escaped, Xml};

/// A template with one of its overrides.
struct Pool {
    template_id: String,
    launch: Launch,
}

pub fn create(world: &mut World, request: &Request) -> Answer {
    const TARGET: &str = "TargetCapacitySpecification.TotalTargetCapacity";
    let params = &request.params;
    if params.get("Type") != Some("instant") {
        return Err(Refusal::new("InvalidParameterValue", "The simulator creates only fleets of the type instant."));
    }
    let count = params.number(TARGET, 1..=MAX_LAUNCHED, "InvalidTargetCapacitySpecification")?;
    let count = count.ok_or_else(|| Refusal::missing(TARGET))?;
    let lifecycle = params.get("TargetCapacitySpecification.DefaultTargetCapacityType").unwrap_or("on-demand");
    let pools = pools(world, params)?;
    let fleet_id = format!("fleet-{}", uuid(world.fleet.places.new_serial()));

    let errors: Vec<_> = pools.iter().map_while(|pool| Some((pool, pool.launch.capacity_error(world)?))).collect();
    let launched = pools.get(errors.len()).map(|pool| {
        let mut launch = pool.launch.clone();
        launch.spec = launch.spec.tag("aws:ec2:fleet-id", &fleet_id);
        launch.spec.lifecycle = (lifecycle != "on-demand").then(|| lifecycle.to_owned());
        (pool, launch.start(world, count))
    });
    Ok(Xml::ec2_reply(request, |xml| {
        xml.text("fleetId", &fleet_id).items("errorSet", errors, |xml, (pool, error)| {
            render_pool(xml, pool);
            xml.text("lifecycle", lifecycle).text("errorCode", error.code).text("errorMessage", error.message);
        });
        xml.items("fleetInstanceSet", launched, |xml, (pool, ids)| {
            render_pool(xml, pool);
            xml.text("lifecycle", lifecycle).text("instanceType", &pool.launch.spec.instance_type);
            xml.items("instanceIds", ids, |xml, id| {
                xml.markup(Escaped(&id));
            });
        });
    }))
}

fn pools(world: &World, params: &Params) -> Result<Vec<Pool>, Refusal> {
    let mut pools = Vec::new();
    for config in params.structures("LaunchTemplateConfigs") {
        let template = launch_templates::find(world, &config.structure("LaunchTemplateSpecification"))?;
        let base = template.launch().with(params)?;
        let mut overrides = config.structures("Overrides");
        if overrides.is_empty() {
            overrides.push(Params::default());
        }
        for layer in overrides {
            pools.push(Pool { template_id: template.id.clone(), launch: base.clone().with(&layer)?.complete()? });
        }
    }
    if pools.is_empty() { Err(Refusal::missing("LaunchTemplateConfigs")) } else { Ok(pools) }
}

fn render_pool(xml: &mut Xml, pool: &Pool) {
    let spec = &pool.launch.spec;
    xml.nest("launchTemplateAndOverrides", |xml| {
        xml.fields("launchTemplateSpecification", &[("launchTemplateId", &pool.template_id), ("version", &1)]);
        xml.nest("overrides", |xml| {
            xml.text("instanceType", &spec.instance_type).text("imageId", &spec.image_id);
            xml.text("subnetId", subnet_id(&spec.vpc_id, &spec.zone));
            xml.text("availabilityZone", &spec.zone).text("availabilityZoneId", zone_id(&spec.zone));
        });
    });
}
