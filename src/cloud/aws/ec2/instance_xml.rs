//! Reads a DescribeInstances reply, keeping each instance's XML beside what is read from it.

use std::sync::Arc;

use roxmltree::Node;

use crate::cloud::CloudError;
use crate::cloud::aws_sdk::parse_response;
use crate::model::instance::{
    BlockDevice, Details, Instance, InstanceId, NetworkInterface, Records, SecurityGroup, StateReason,
};

#[derive(Debug)]
pub struct Page {
    pub instances: Vec<Arc<Instance>>,
    pub next_token: Option<String>,
}

/// A record that is already held is shared instead of rebuilt, if it has not changed.
pub fn parse_page(xml: &[u8], records: &Records) -> Result<Page, CloudError> {
    let document = parse_response(xml, "DescribeInstancesResponse").map_err(CloudError::unreadable)?;
    let root = Element(document.root_element());
    let mut instances = Vec::new();
    for reservation in root.required("reservationSet")?.elements() {
        let head = reservation.elements().filter(|child| child.name() != "instancesSet");
        let reservation_xml: Arc<str> = head.map(Element::source).collect::<String>().into();
        for item in reservation.required("instancesSet")?.elements() {
            instances.push(instance(item, reservation, &reservation_xml, records)?);
        }
    }
    Ok(Page { instances, next_token: root.text("nextToken") })
}

fn instance(
    item: Element,
    reservation: Element,
    reservation_xml: &Arc<str>,
    records: &Records,
) -> Result<Arc<Instance>, CloudError> {
    let id: InstanceId = item.text("instanceId").unwrap_or_default().parse().map_err(CloudError::unreadable)?;
    if let Some(held) = records.get(id)
        && held.reservation_xml == *reservation_xml
        && held.xml.equals(item.source())
    {
        return Ok(held);
    }
    if let Some(attachments) = &records.attachments {
        for attached in attached_ids(item) {
            attachments.add(&attached, id);
        }
    }
    let xml = records.packer.pack(item.source());
    let details = details(id, item, reservation)?;
    let is_hidden = item.child("operator").and_then(|operator| operator.parsed("hiddenByDefault"));
    let record = Instance::new(id, reservation_xml.clone(), xml, &details, is_hidden.unwrap_or(false));
    Ok(records.add(record.map_err(CloudError::unreadable)?))
}

fn attached_ids(item: Element) -> impl Iterator<Item = String> {
    let of_interface = |it: Element| [it.text("networkInterfaceId"), it.text_in("attachment", "attachmentId")];
    let volumes = item.items("blockDeviceMapping").map(|device| device.text_in("ebs", "volumeId"));
    item.items("networkInterfaceSet").flat_map(of_interface).chain(volumes).flatten()
}

fn details(id: InstanceId, item: Element, reservation: Element) -> Result<Details, CloudError> {
    let reason = item
        .child("stateReason")
        .map(|reason| StateReason { code: reason.text("code"), message: reason.text("message") });
    Ok(Details {
        id: id.to_string(),
        state: item
            .text_in("instanceState", "name")
            .ok_or_else(|| CloudError::unreadable(format!("{id} has no state")))?,
        state_reason: reason.filter(|reason| reason.code.is_some() || reason.message.is_some()),
        instance_type: item.text("instanceType"),
        zone: item.text_in("placement", "availabilityZone"),
        image_id: item.text("imageId"),
        architecture: item.text("architecture"),
        launch_time: item.parsed("launchTime"),
        lifecycle: item.text("instanceLifecycle"),
        capacity_reservation_id: item.text("capacityReservationId"),
        private_ip: item.text("privateIpAddress"),
        public_ip: item.text("ipAddress"),
        private_dns_name: item.text("privateDnsName"),
        public_dns_name: item.text("dnsName"),
        vpc_id: item.text("vpcId"),
        subnet_id: item.text("subnetId"),
        key_name: item.text("keyName"),
        instance_profile: item.text_in("iamInstanceProfile", "arn"),
        tags: item
            .items("tagSet")
            .filter_map(|tag| Some((tag.text("key")?, tag.text("value").unwrap_or_default())))
            .collect(),
        security_groups: item
            .items("groupSet")
            .map(|group| SecurityGroup { id: group.text("groupId"), name: group.text("groupName") })
            .collect(),
        network_interfaces: item.items("networkInterfaceSet").map(network_interface).collect(),
        block_devices: item.items("blockDeviceMapping").map(block_device).collect(),
        reservation_id: reservation.text("reservationId"),
        owner_id: reservation.text("ownerId"),
        requester_id: reservation.text("requesterId"),
    })
}

fn network_interface(item: Element) -> NetworkInterface {
    let texts = |set, name| item.items(set).filter_map(|member| member.text(name)).collect();
    NetworkInterface {
        id: item.text("networkInterfaceId"),
        device_index: item.child("attachment").and_then(|attachment| attachment.parsed("deviceIndex")),
        subnet_id: item.text("subnetId"),
        mac_address: item.text("macAddress"),
        private_ips: texts("privateIpAddressesSet", "privateIpAddress"),
        public_ip: item.text_in("association", "publicIp"),
        ipv6_addresses: texts("ipv6AddressesSet", "ipv6Address"),
        security_group_ids: texts("groupSet", "groupId"),
    }
}

fn block_device(item: Element) -> BlockDevice {
    BlockDevice {
        device_name: item.text("deviceName"),
        volume_id: item.text_in("ebs", "volumeId"),
        status: item.text_in("ebs", "status"),
        delete_on_termination: item.child("ebs").and_then(|ebs| ebs.parsed("deleteOnTermination")),
    }
}

#[derive(Clone, Copy)]
struct Element<'a>(Node<'a, 'a>);

impl<'a> Element<'a> {
    fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    fn source(self) -> &'a str {
        &self.0.document().input_text()[self.0.range()]
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    fn child(self, name: &str) -> Option<Self> {
        self.elements().find(|child| child.name() == name)
    }

    fn required(self, name: &str) -> Result<Self, CloudError> {
        self.child(name).ok_or_else(|| CloudError::unreadable(format!("it has no {name}")))
    }

    fn items(self, set: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.child(set).into_iter().flat_map(Self::elements)
    }

    fn text(self, name: &str) -> Option<String> {
        self.child(name)?.0.text().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn text_in(self, parent: &str, name: &str) -> Option<String> {
        self.child(parent)?.text(name)
    }

    fn parsed<T: std::str::FromStr>(self, name: &str) -> Option<T> {
        self.text(name)?.trim().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::instance::Listing;

    fn reply(tag_value: &str) -> String {
        format!(
            "<DescribeInstancesResponse xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\n <reservationSet>\n  <item>\
             <reservationId>r-1</reservationId><instancesSet>\n<item><instanceId>i-0000000a</instanceId><novel>1</novel>\
             <instanceState><name>running</name></instanceState><dnsName/>\
             <tagSet><item><key>k</key><value>{tag_value}</value></item></tagSet></item>\n</instancesSet>\
             <ownerId>1</ownerId></item>\n </reservationSet>\n</DescribeInstancesResponse>"
        )
    }

    fn only_instance(xml: &str, records: &Records) -> Arc<Instance> {
        parse_page(xml.as_bytes(), records).unwrap().instances.remove(0)
    }

    #[test]
    fn a_record_keeps_unknown_fields_and_is_shared_until_it_changes() {
        let records = Records::new(10);
        let first = only_instance(&reply("a"), &records);
        let mut kept = Vec::new();
        first.xml.append_to(&mut kept);
        assert!(kept.starts_with(b"<item><instanceId>i-0000000a</instanceId><novel>1</novel>"));
        assert_eq!(&*first.reservation_xml, "<reservationId>r-1</reservationId><ownerId>1</ownerId>");
        assert_eq!(first.details().unwrap().public_dns_name, None);
        assert!(Arc::ptr_eq(&first, &only_instance(&reply("a"), &records)));
        assert_eq!(only_instance(&reply("b"), &records).details().unwrap().tags["k"], "b");
    }

    #[test]
    fn a_listing_that_outlives_the_caches_shares_its_records_and_pays_for_those_that_are_replaced() {
        let records = Records::new(10);
        let listing = Listing::new(vec![only_instance(&reply("a"), &records)]);
        let while_latest = listing.own_bytes();
        records.forget_dropped();
        assert!(Arc::ptr_eq(&listing.instances()[0], &only_instance(&reply("a"), &records)));
        assert_eq!(listing.own_bytes(), while_latest);
        only_instance(&reply("b"), &records);
        assert!(listing.own_bytes() > while_latest + listing.instances()[0].json.len());
    }

    #[test]
    fn a_listing_pays_for_the_records_of_instances_that_are_gone() {
        let listing = Listing::new(vec![only_instance(&reply("a"), &Records::new(10))]);
        let while_listed = listing.own_bytes();
        listing.supersede_unless(|_| true);
        assert_eq!(listing.own_bytes(), while_listed);
        listing.supersede_unless(|_| false);
        assert!(listing.own_bytes() > while_listed + listing.instances()[0].json.len());
    }

    #[test]
    fn no_part_of_a_reply_and_no_other_document_is_data() {
        let whole = reply("a");
        let others = ["<html><body>Sign in</body></html>", "<DescribeInstancesResponse/>"];
        for xml in (0..whole.len()).map(|end| &whole[..end]).chain(others) {
            assert!(parse_page(xml.as_bytes(), &Records::new(10)).is_err(), "{xml}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_tag_value_survives(value in "[ -~é测🚀]{0,30}") {
            let instance = only_instance(&reply(&quick_xml::escape::escape(value.as_str())), &Records::new(10));
            prop_assert_eq!(&instance.details().unwrap().tags["k"], &value);
        }
    }
}
