//! The document that is kept of an instance, and what is read from it.

use std::str::FromStr;

use memchr::memmem;

use super::{Element, Tree, XmlError};
use crate::model::instance::{BlockDevice, Details, InstanceId, NetworkInterface, SecurityGroup, StateReason};

type Read<T> = Result<T, XmlError>;

/// What is kept of one instance: its reservation's element as if it held no other, with the fields
/// that nothing here knows.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    reservation: Element<'a>,
    item: Element<'a>,
}

impl<'a> Document<'a> {
    /// What follows the instance's own element.
    pub const TAIL: &'static str = "</instancesSet></item>";

    /// Appends the document of one of a reservation's instances.
    pub fn write(reservation: Element, item: Element, output: &mut String) {
        output.push_str("<item>");
        output.extend(reservation.children().filter(|child| child.name() != "instancesSet").map(Element::source));
        output.extend(["<instancesSet>", item.source(), Self::TAIL]);
    }

    /// A quick guess from its text, which [`Self::id`] can overrule.
    pub fn likely_id(text: &str) -> Option<InstanceId> {
        const TAG: &str = "<instanceId>";
        let id = &text[memmem::find(text.as_bytes(), TAG.as_bytes())? + TAG.len()..];
        id[..id.find('<')?].parse().ok()
    }

    pub fn of(tree: &'a Tree) -> Read<Self> {
        let reservation = tree.root();
        Ok(Self { reservation, item: reservation.required("instancesSet")?.required("item")? })
    }

    /// What comes before the instance's own element.
    pub fn head(self) -> &'a str {
        self.item.text_before()
    }

    pub fn id(self) -> Read<InstanceId> {
        self.item.text("instanceId")?.unwrap_or_default().parse().map_err(XmlError::new)
    }

    /// Whether EC2 lists it only on request.
    pub fn is_hidden(self) -> Read<bool> {
        Ok(parsed(text_in(self.item, "operator", "hiddenByDefault")?).unwrap_or(false))
    }

    /// Its volumes, its interfaces and their attachments.
    pub fn attached_ids(self) -> Read<Vec<String>> {
        let mut ids = each(self.item, "blockDeviceMapping", |device| text_in(device, "ebs", "volumeId"))?;
        ids.extend(each(self.item, "networkInterfaceSet", |it| it.text("networkInterfaceId"))?);
        ids.extend(each(self.item, "networkInterfaceSet", |it| text_in(it, "attachment", "attachmentId"))?);
        Ok(ids.into_iter().flatten().collect())
    }

    pub fn details(self) -> Read<Details> {
        let Self { reservation, item } = self;
        let id = self.id()?;
        let no_state = || XmlError::new(format_args!("{id} has no state"));
        let reason = StateReason {
            code: text_in(item, "stateReason", "code")?,
            message: text_in(item, "stateReason", "message")?,
        };
        Ok(Details {
            id: id.as_str().to_owned(),
            state: text_in(item, "instanceState", "name")?.ok_or_else(no_state)?,
            state_reason: Some(reason).filter(|reason| reason.code.is_some() || reason.message.is_some()),
            instance_type: item.text("instanceType")?,
            zone: text_in(item, "placement", "availabilityZone")?,
            image_id: item.text("imageId")?,
            architecture: item.text("architecture")?,
            launch_time: parsed(item.text("launchTime")?),
            lifecycle: item.text("instanceLifecycle")?,
            capacity_reservation_id: item.text("capacityReservationId")?,
            private_ip: item.text("privateIpAddress")?,
            public_ip: item.text("ipAddress")?,
            private_dns_name: item.text("privateDnsName")?,
            public_dns_name: item.text("dnsName")?,
            vpc_id: item.text("vpcId")?,
            subnet_id: item.text("subnetId")?,
            key_name: item.text("keyName")?,
            instance_profile: text_in(item, "iamInstanceProfile", "arn")?,
            tags: each(item, "tagSet", tag)?.into_iter().flatten().collect(),
            security_groups: each(item, "groupSet", security_group)?,
            network_interfaces: each(item, "networkInterfaceSet", network_interface)?,
            block_devices: each(item, "blockDeviceMapping", block_device)?,
            reservation_id: reservation.text("reservationId")?,
            owner_id: reservation.text("ownerId")?,
            requester_id: reservation.text("requesterId")?,
        })
    }
}

fn tag(item: Element) -> Read<Option<(String, String)>> {
    Ok(item.text("key")?.zip(Some(item.text("value")?.unwrap_or_default())))
}

fn security_group(item: Element) -> Read<SecurityGroup> {
    Ok(SecurityGroup { id: item.text("groupId")?, name: item.text("groupName")? })
}

fn network_interface(item: Element) -> Read<NetworkInterface> {
    let public_ip = |owner: Element| text_in(owner, "association", "publicIp");
    let texts = |set, name| Ok(each(item, set, |member| member.text(name))?.into_iter().flatten().collect());
    Ok(NetworkInterface {
        id: item.text("networkInterfaceId")?,
        device_index: parsed(text_in(item, "attachment", "deviceIndex")?),
        subnet_id: item.text("subnetId")?,
        mac_address: item.text("macAddress")?,
        private_ips: texts("privateIpAddressesSet", "privateIpAddress")?,
        public_ip: public_ip(item)?,
        public_ips: each(item, "privateIpAddressesSet", public_ip)?.into_iter().flatten().collect(),
        ipv6_addresses: texts("ipv6AddressesSet", "ipv6Address")?,
        security_group_ids: texts("groupSet", "groupId")?,
    })
}

fn block_device(item: Element) -> Read<BlockDevice> {
    Ok(BlockDevice {
        device_name: item.text("deviceName")?,
        volume_id: text_in(item, "ebs", "volumeId")?,
        status: text_in(item, "ebs", "status")?,
        delete_on_termination: parsed(text_in(item, "ebs", "deleteOnTermination")?),
    })
}

fn each<T>(parent: Element, list: &str, read: impl Fn(Element) -> Read<T>) -> Read<Vec<T>> {
    parent.child(list).into_iter().flat_map(Element::children).map(read).collect()
}

fn text_in(item: Element, parent: &str, name: &str) -> Read<Option<String>> {
    item.child(parent).map_or(Ok(None), |parent| parent.text(name))
}

fn parsed<T: FromStr>(text: Option<String>) -> Option<T> {
    text?.trim().parse().ok()
}
