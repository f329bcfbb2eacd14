//! `CreateTags` and `DeleteTags`, and the tags that other writes carry.

use std::collections::BTreeMap;

use super::devices::{Interface, Volume};
use super::{acknowledge, instances};
use crate::sim::params::Params;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::World;

pub type Tags = BTreeMap<String, String>;

enum Resource {
    Instance(String),
    Volume(Volume),
    Interface(Interface),
}

pub fn create(world: &mut World, request: &Request) -> Answer {
    let added = parse(&request.params)?;
    if added.is_empty() {
        return Err(Refusal::missing("Tag"));
    }
    retag(world, request, |tags| tags.extend(added.clone()))
}

/// A tag with a value goes only if it has that value. With no tag named, all go but those of AWS.
pub fn delete(world: &mut World, request: &Request) -> Answer {
    let named = request.params.structures("Tag");
    let goes = |key: &str, value: &str| {
        let matches = |tag: &Params| tag.get("Key") == Some(key) && tag.get("Value").is_none_or(|only| only == value);
        !key.starts_with("aws:") && (named.is_empty() || named.iter().any(matches))
    };
    retag(world, request, |tags| tags.retain(|key, value| !goes(key, value)))
}

/// The tags that `TagSpecification.N` gives to one type of resource.
pub fn specified(params: &Params, resource_type: &str) -> Result<Tags, Refusal> {
    let mut tags = Tags::new();
    for specification in params.structures("TagSpecification") {
        if specification.get("ResourceType") == Some(resource_type) {
            tags.extend(parse(&specification)?);
        }
    }
    Ok(tags)
}

pub fn pairs(tags: &Tags) -> Vec<(&str, &str)> {
    tags.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

fn parse(params: &Params) -> Result<Tags, Refusal> {
    let parse_one = |tag: &Params| {
        let key = tag.get("Key").unwrap_or_default();
        let value = tag.get("Value").unwrap_or_default();
        if key.is_empty() || key.starts_with("aws:") || key.chars().count() > 128 || value.chars().count() > 256 {
            return Err(Refusal::new(
                "InvalidParameterValue",
                format!("The tag '{key}' is empty, reserved or too long."),
            ));
        }
        Ok((key.to_owned(), value.to_owned()))
    };
    params.structures("Tag").iter().map(parse_one).collect()
}

fn retag(world: &mut World, request: &Request, change: impl Fn(&mut Tags)) -> Answer {
    let ids = request.params.list("ResourceId");
    if ids.is_empty() {
        return Err(Refusal::missing("ResourceId"));
    }
    for resource in ids.iter().map(|id| find(world, id)).collect::<Result<Vec<_>, _>>()? {
        match resource {
            Resource::Instance(id) => {
                world.fleet.update(&id, |spec| change(&mut spec.tags));
            }
            Resource::Volume(mut volume) => {
                change(&mut volume.tags);
                world.fleet.store_device(volume);
            }
            Resource::Interface(mut interface) => {
                change(&mut interface.tags);
                world.fleet.store_device(interface);
            }
        }
    }
    acknowledge(request)
}

fn find(world: &World, id: &str) -> Result<Resource, Refusal> {
    match id.split('-').next() {
        Some("i") => instances::find(world, id).map(|_| Resource::Instance(id.to_owned())),
        Some("vol") => world.fleet.device(id).map(Resource::Volume),
        Some("eni") => world.fleet.device(id).map(Resource::Interface),
        _ => Err(Refusal::new("InvalidID", format!("The ID '{id}' is not valid"))),
    }
}
