//! Capacity reservations. Their counts change only when steered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::filter::{Field, Filterable, Filters, values};
use super::paging::Page;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{Time, World};
use crate::sim::xml::{Xml, timestamp};
use crate::sim::{AWS_ACCOUNT, AWS_REGION};

/// A reservation. The default is active and open, with ten free `m5.large` in `us-east-1a`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReservationSpec {
    /// Generated when absent.
    pub id: Option<String>,
    pub total: u32,
    pub available: u32,
    /// Stays as it is when `end_date` passes, as EC2's does for a while.
    pub state: String,
    pub instance_type: String,
    pub zone: String,
    pub owner_id: String,
    pub instance_match_criteria: String,
    pub reservation_type: Option<String>,
    pub interruptible: bool,
    /// EC2 states it only for UltraServers.
    pub launch_status: Option<String>,
    pub end_date: Option<Time>,
    pub tags: BTreeMap<String, String>,
}

impl Default for ReservationSpec {
    fn default() -> Self {
        Self {
            id: None,
            total: 10,
            available: 10,
            state: "active".into(),
            instance_type: "m5.large".into(),
            zone: "us-east-1a".into(),
            owner_id: AWS_ACCOUNT.into(),
            instance_match_criteria: "open".into(),
            reservation_type: Some("default".into()),
            interruptible: false,
            launch_status: None,
            end_date: None,
            tags: BTreeMap::new(),
        }
    }
}

impl ReservationSpec {
    pub fn sized(total: u32, available: u32) -> Self {
        Self { total, available, ..Self::default() }
    }

    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(key.to_owned(), value.to_owned());
        self
    }

    fn end_date_type(&self) -> &'static str {
        self.end_date.map_or("unlimited", |_| "limited")
    }
}

impl Filterable for ReservationSpec {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
    }
}

fn field(name: &str) -> Option<Field<ReservationSpec>> {
    Some(match name {
        "state" => |r| values([&r.state]),
        "owner-id" => |r| values([&r.owner_id]),
        "instance-type" => |r| values([&r.instance_type]),
        "instance-platform" => |_| values(["Linux/UNIX"]),
        "availability-zone" => |r| values([&r.zone]),
        "tenancy" => |_| values(["default"]),
        "instance-match-criteria" => |r| values([&r.instance_match_criteria]),
        "end-date" => |r| values(r.end_date.map(timestamp)),
        "end-date-type" => |r| values([r.end_date_type()]),
        _ => return None,
    })
}

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let ids = request.params.list("CapacityReservationId");
    let id_list = (!ids.is_empty()).then_some("CapacityReservationIds");
    let page = Page::parse(&request.params, 1..=1000, id_list, &world.ec2)?;
    let filters = Filters::parse(&request.params, field)?;
    if let Some(id) = ids.iter().find(|id| !id.starts_with("cr-") || world.ec2.malformed_ids.contains(**id)) {
        let message = format!("The capacity reservation ID '{id}' is malformed");
        return Err(Refusal::new("InvalidCapacityReservationId.Malformed", message));
    }
    if let Some(id) = ids.iter().find(|id| world.reservations.get(id).is_none()) {
        let message = format!("The capacity reservation ID '{id}' was not found");
        return Err(Refusal::new("InvalidCapacityReservationId.NotFound", message));
    }
    let wanted = |id: &str, spec| (ids.is_empty() || ids.contains(&id)) && filters.accept(spec);
    let (reservations, token) = page.cut(world.reservations.iter().filter(|(_, (id, spec))| wanted(id, spec)));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("capacityReservationSet", reservations, render).optional("nextToken", token);
    }))
}

fn render(xml: &mut Xml, (id, spec): (&str, &ReservationSpec)) {
    xml.text("capacityReservationId", id).text("ownerId", &spec.owner_id);
    xml.text("capacityReservationArn", format!("arn:aws:ec2:{AWS_REGION}:{}:capacity-reservation/{id}", spec.owner_id));
    xml.text("instanceType", &spec.instance_type).text("instancePlatform", "Linux/UNIX");
    xml.text("availabilityZone", &spec.zone).text("tenancy", "default").text("state", &spec.state);
    xml.text("totalInstanceCount", spec.total).text("availableInstanceCount", spec.available);
    xml.text("startDate", "2024-01-01T00:00:00.000Z").text("createDate", "2024-01-01T00:00:00.000Z");
    xml.optional("endDate", spec.end_date.map(timestamp)).text("endDateType", spec.end_date_type());
    xml.text("instanceMatchCriteria", &spec.instance_match_criteria).text("interruptible", spec.interruptible);
    xml.optional("launchStatus", spec.launch_status.as_ref());
    xml.optional("reservationType", spec.reservation_type.as_ref()).tag_set(&spec.tags);
}
