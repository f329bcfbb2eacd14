//! The fixed surroundings of the fleet: regions, zones, VPCs, subnets and security groups.

use super::filter::{Field, Filterable, Filters, values};
use super::paging::Page;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{World, aws_id, hash};
use crate::sim::xml::Xml;
use crate::sim::{AWS_ACCOUNT, AWS_REGION};

/// Any region's endpoint lists every region that the account may use.
const REGIONS: [&str; 4] = ["ap-south-1", "eu-west-1", AWS_REGION, "us-west-2"];
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub const VPCS: [&str; 2] = ["vpc-0a1b2c3d4e5f60001", "vpc-0a1b2c3d4e5f60002"];
pub const SECURITY_GROUPS: [(&str, &str); 4] = [
    ("sg-0a1b2c3d4e5f60001", "default"),
    ("sg-0a1b2c3d4e5f60002", "web"),
    ("sg-0a1b2c3d4e5f60003", "nodes"),
    ("sg-0a1b2c3d4e5f60004", "database"),
];

pub fn subnet_id(vpc: &str, zone: &str) -> String {
    aws_id("subnet", hash(vpc) ^ hash(zone))
}

/// The VPC and the zone of a subnet.
pub fn find_subnet(id: &str) -> Result<(&'static str, &'static str), Refusal> {
    let mut subnets = VPCS.into_iter().flat_map(|vpc| ZONES.map(|zone| (vpc, zone)));
    let found = subnets.find(|(vpc, zone)| subnet_id(vpc, zone) == id);
    found.ok_or_else(|| Refusal::new("InvalidSubnetID.NotFound", format!("The subnet ID '{id}' does not exist")))
}

/// A zone's name, from its name or its id.
pub fn find_zone(name: &str) -> Result<&'static str, Refusal> {
    let found = ZONES.into_iter().find(|zone| *zone == name || zone_id(zone) == name);
    found.ok_or_else(|| Refusal::new("InvalidParameterValue", format!("Invalid availability zone: [{name}]")))
}

/// Each group's id and name. No ids mean the default group.
pub fn find_security_groups(ids: &[&str]) -> Result<Vec<(String, String)>, Refusal> {
    let find = |id: &&str| match SECURITY_GROUPS.iter().find(|(known, _)| known == id) {
        Some(&(id, name)) => Ok((id.to_owned(), name.to_owned())),
        None => Err(Refusal::new("InvalidGroup.NotFound", format!("The security group '{id}' does not exist"))),
    };
    if ids.is_empty() { [SECURITY_GROUPS[0].0].iter().map(find).collect() } else { ids.iter().map(find).collect() }
}

pub fn zone_id(zone: &str) -> String {
    format!("use1-az{}", zone.bytes().last().unwrap_or_default() % 32)
}

/// A resource's XML elements, its id first, and its `Name` tag.
struct Resource {
    elements: Vec<(&'static str, String)>,
    name: Option<String>,
}

impl Resource {
    fn new(elements: &[(&'static str, &str)], name: Option<&str>) -> Self {
        let elements = elements.iter().map(|&(element, value)| (element, value.to_owned())).collect();
        Self { elements, name: name.map(str::to_owned) }
    }

    fn id(&self) -> &str {
        &self.elements[0].1
    }

    fn get(&self, element: &str) -> Vec<String> {
        values(self.elements.iter().filter(|(name, _)| *name == element).map(|(_, value)| value))
    }
}

impl Filterable for Resource {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        self.name.iter().map(|name| ("Name", name.as_str())).collect()
    }
}

fn field(name: &str) -> Option<Field<Resource>> {
    Some(match name {
        "region-name" => |r| r.get("regionName"),
        "zone-name" => |r| r.get("zoneName"),
        "zone-id" => |r| r.get("zoneId"),
        "zone-type" => |r| r.get("zoneType"),
        "opt-in-status" => |r| r.get("optInStatus"),
        "state" => |r| [r.get("state"), r.get("zoneState")].concat(),
        "vpc-id" => |r| r.get("vpcId"),
        "subnet-id" => |r| r.get("subnetId"),
        "availability-zone" => |r| r.get("availabilityZone"),
        "cidr-block" | "cidr" => |r| r.get("cidrBlock"),
        "is-default" => |r| r.get("isDefault"),
        "owner-id" => |r| r.get("ownerId"),
        "group-id" => |r| r.get("groupId"),
        "group-name" => |r| r.get("groupName"),
        _ => return None,
    })
}

/// `names` are the id parameter, the error code for an unknown id and the reply's list element.
fn describe(world: &World, request: &Request, names: [&str; 3], resources: Vec<Resource>) -> Answer {
    let [id_parameter, not_found, list] = names;
    let ids = request.params.list(id_parameter);
    let page = Page::parse(&request.params, 5..=1000, (!ids.is_empty()).then_some(id_parameter), &world.ec2)?;
    let filters = Filters::parse(&request.params, field)?;
    if let Some(id) = ids.iter().find(|id| resources.iter().all(|resource| resource.id() != **id)) {
        return Err(Refusal::new(not_found, format!("The {id_parameter} '{id}' does not exist")));
    }
    let wanted = |resource: &Resource| (ids.is_empty() || ids.contains(&resource.id())) && filters.accept(resource);
    let (resources, token) = page.cut((0..).zip(resources).filter(|(_, resource)| wanted(resource)));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items(list, &resources, |xml, resource| {
            for (element, value) in &resource.elements {
                xml.text(element, value);
            }
            xml.tag_set(resource.tag_pairs());
        });
        xml.optional("nextToken", token);
    }))
}

pub fn describe_regions(world: &mut World, request: &Request) -> Answer {
    let regions = REGIONS.map(|region| {
        let endpoint = format!("ec2.{region}.amazonaws.com");
        let elements = [("regionName", region), ("regionEndpoint", &endpoint), ("optInStatus", "opt-in-not-required")];
        Resource::new(&elements, None)
    });
    describe(world, request, ["RegionName", "InvalidParameterValue", "regionInfo"], regions.into())
}

pub fn describe_zones(world: &mut World, request: &Request) -> Answer {
    let zones = ZONES.map(|zone| {
        let elements = [
            ("zoneName", zone),
            ("zoneId", &zone_id(zone)),
            ("zoneState", "available"),
            ("zoneType", "availability-zone"),
            ("regionName", AWS_REGION),
            ("groupName", AWS_REGION),
            ("networkBorderGroup", AWS_REGION),
            ("optInStatus", "opt-in-not-required"),
        ];
        Resource::new(&elements, None)
    });
    describe(world, request, ["ZoneName", "InvalidParameterValue", "availabilityZoneInfo"], zones.into())
}

pub fn describe_vpcs(world: &mut World, request: &Request) -> Answer {
    let vpcs = VPCS.into_iter().zip(["main", "batch"]).map(|(id, name)| {
        let elements = [
            ("vpcId", id),
            ("ownerId", AWS_ACCOUNT),
            ("state", "available"),
            ("cidrBlock", "10.0.0.0/16"),
            ("instanceTenancy", "default"),
            ("isDefault", "false"),
        ];
        Resource::new(&elements, Some(name))
    });
    describe(world, request, ["VpcId", "InvalidVpcID.NotFound", "vpcSet"], vpcs.collect())
}

pub fn describe_subnets(world: &mut World, request: &Request) -> Answer {
    let subnet = |vpc: &str, index: usize| {
        let zone = ZONES[index];
        let elements = [
            ("subnetId", &*subnet_id(vpc, zone)),
            ("vpcId", vpc),
            ("ownerId", AWS_ACCOUNT),
            ("state", "available"),
            ("cidrBlock", &format!("10.0.{}.0/18", index * 64)),
            ("availableIpAddressCount", "16000"),
            ("availabilityZone", zone),
            ("availabilityZoneId", &zone_id(zone)),
        ];
        Resource::new(&elements, Some(&format!("private-{zone}")))
    };
    let subnets = VPCS.into_iter().flat_map(|vpc| (0..ZONES.len()).map(move |index| subnet(vpc, index)));
    describe(world, request, ["SubnetId", "InvalidSubnetID.NotFound", "subnetSet"], subnets.collect())
}

pub fn describe_security_groups(world: &mut World, request: &Request) -> Answer {
    let groups = SECURITY_GROUPS.map(|(id, name)| {
        let elements = [
            ("groupId", id),
            ("groupName", name),
            ("groupDescription", name),
            ("ownerId", AWS_ACCOUNT),
            ("vpcId", VPCS[0]),
            ("ipPermissions", ""),
            ("ipPermissionsEgress", ""),
        ];
        Resource::new(&elements, Some(name))
    });
    describe(world, request, ["GroupId", "InvalidGroup.NotFound", "securityGroupInfo"], groups.into())
}
