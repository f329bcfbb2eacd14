//! Machine images. Those of other owners are public, and hidden once deprecated unless asked for.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::filter::{Field, Filterable, Filters, values};
use super::is_well_formed;
use super::paging::Page;
use crate::sim::AWS_ACCOUNT;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{Time, World};
use crate::sim::xml::{Xml, timestamp};

/// An image. The default is this account's own, available, for `x86_64`, and was made on 1 January 2025.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImageSpec {
    /// Generated when absent.
    pub id: Option<String>,
    pub name: String,
    /// `self`, `amazon`, `aws-marketplace` or an account id.
    pub owner: String,
    pub architecture: String,
    pub state: String,
    pub created_at: Time,
    pub deprecated_at: Option<Time>,
    pub tags: BTreeMap<String, String>,
}

impl Default for ImageSpec {
    fn default() -> Self {
        Self {
            id: None,
            name: "image".into(),
            owner: "self".into(),
            architecture: "x86_64".into(),
            state: "available".into(),
            created_at: Time::from_timestamp(1_735_689_600, 0).unwrap_or_default(),
            deprecated_at: None,
            tags: BTreeMap::new(),
        }
    }
}

impl ImageSpec {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(key.to_owned(), value.to_owned());
        self
    }

    fn owner_id(&self) -> &str {
        account_of(&self.owner)
    }

    fn owner_alias(&self) -> Option<&str> {
        Some(self.owner.as_str()).filter(|owner| matches!(*owner, "amazon" | "aws-marketplace"))
    }

    fn is_own(&self) -> bool {
        self.owner_id() == AWS_ACCOUNT
    }
}

fn account_of(owner: &str) -> &str {
    match owner {
        "self" => AWS_ACCOUNT,
        "amazon" => "602401143452",
        "aws-marketplace" => "679593333241",
        account => account,
    }
}

impl Filterable for ImageSpec {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
    }
}

fn field(name: &str) -> Option<Field<ImageSpec>> {
    Some(match name {
        "image-id" => |image| values(&image.id),
        "name" => |image| values([&image.name]),
        "state" => |image| values([&image.state]),
        "architecture" => |image| values([&image.architecture]),
        "owner-id" => |image| values([image.owner_id()]),
        "owner-alias" => |image| values(image.owner_alias()),
        "is-public" => |image| values([!image.is_own()]),
        "creation-date" => |image| values([timestamp(image.created_at)]),
        "root-device-type" => |_| values(["ebs"]),
        "virtualization-type" => |_| values(["hvm"]),
        _ => return None,
    })
}

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let ids = params.list("ImageId");
    let owners: Vec<_> = params.list("Owner").into_iter().map(account_of).collect();
    let page = Page::parse(params, 5..=1000, (!ids.is_empty()).then_some("imagesSet"), &world.ec2)?;
    let filters = Filters::parse(params, field)?;
    if let Some(id) = ids.iter().find(|id| !is_well_formed(id, "ami")) {
        return Err(Refusal::new("InvalidAMIID.Malformed", format!("Invalid id: \"{id}\" (expecting \"ami-...\")")));
    }
    if let Some(id) = ids.iter().find(|id| world.images.get(id).is_none()) {
        return Err(Refusal::new("InvalidAMIID.NotFound", format!("The image id '[{id}]' does not exist")));
    }
    let with_deprecated = params.get("IncludeDeprecated") == Some("true") || !ids.is_empty();
    let with_disabled = params.get("IncludeDisabled") == Some("true");
    let (images, token) = page.cut(world.images.iter().filter(|(_, (id, image))| {
        (ids.is_empty() || ids.contains(id))
            && (owners.is_empty() || owners.contains(&image.owner_id()))
            && (with_deprecated || image.is_own() || image.deprecated_at.is_none_or(|at| at > world.now))
            && (with_disabled || image.state != "disabled")
            && filters.accept(image)
    }));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("imagesSet", images, render).optional("nextToken", token);
    }))
}

fn render(xml: &mut Xml, (id, image): (&str, &ImageSpec)) {
    xml.text("imageId", id).text("imageLocation", format!("{}/{}", image.owner_id(), image.name));
    xml.text("imageState", &image.state).text("imageOwnerId", image.owner_id()).text("isPublic", !image.is_own());
    xml.optional("imageOwnerAlias", image.owner_alias()).text("name", &image.name);
    xml.text("creationDate", timestamp(image.created_at))
        .optional("deprecationTime", image.deprecated_at.map(timestamp));
    xml.text("architecture", &image.architecture).tag_set(&image.tags).markup(
        "<imageType>machine</imageType><rootDeviceType>ebs</rootDeviceType><rootDeviceName>/dev/xvda</rootDeviceName>\
         <virtualizationType>hvm</virtualizationType><hypervisor>xen</hypervisor><enaSupport>true</enaSupport>\
         <platformDetails>Linux/UNIX</platformDetails><usageOperation>RunInstances</usageOperation>",
    );
}
