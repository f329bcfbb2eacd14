//! Instances as EC2 writes them, at full size and with an element that no SDK knows.

use std::net::Ipv4Addr;

use super::Ec2Switches;
use super::devices::{Device, Interface, Volume};
use super::instance::{Instance, InstanceState, private_dns_name, public_dns_name};
use super::network::zone_id;
use crate::sim::AWS_ACCOUNT;
use crate::sim::world::{aws_id, scramble, uuid};
use crate::sim::xml::{Xml, timestamp};

const SETTINGS: &str = "<hypervisor>xen</hypervisor><ebsOptimized>true</ebsOptimized><enaSupport>true</enaSupport>\
    <cpuOptions><coreCount>1</coreCount><threadsPerCore>2</threadsPerCore></cpuOptions>\
    <capacityReservationSpecification><capacityReservationPreference>open</capacityReservationPreference>\
    </capacityReservationSpecification><hibernationOptions><configured>false</configured></hibernationOptions>\
    <enclaveOptions><enabled>false</enabled></enclaveOptions>\
    <metadataOptions><state>applied</state><httpTokens>required</httpTokens>\
    <httpPutResponseHopLimit>2</httpPutResponseHopLimit><httpEndpoint>enabled</httpEndpoint>\
    <httpProtocolIpv6>disabled</httpProtocolIpv6><instanceMetadataTags>disabled</instanceMetadataTags></metadataOptions>\
    <maintenanceOptions><autoRecovery>default</autoRecovery></maintenanceOptions>\
    <privateDnsNameOptions><hostnameType>ip-name</hostnameType>\
    <enableResourceNameDnsARecord>false</enableResourceNameDnsARecord>\
    <enableResourceNameDnsAAAARecord>false</enableResourceNameDnsAAAARecord></privateDnsNameOptions>\
    <currentInstanceBootMode>legacy-bios</currentInstanceBootMode>\
    <platformDetails>Linux/UNIX</platformDetails><usageOperation>RunInstances</usageOperation>\
    <futureOptions><mode>unknown-to-every-sdk</mode></futureOptions>";

/// `instances` is not empty, and all share one reservation.
pub fn reservation(xml: &mut Xml, instances: &[&Instance], switches: &Ec2Switches) {
    let first = instances[0];
    xml.text("reservationId", aws_id("r", first.reservation)).text("ownerId", AWS_ACCOUNT).markup("<groupSet/>");
    xml.items("instancesSet", instances.iter().copied(), |xml, member| instance(xml, member, switches));
    xml.optional("requesterId", first.spec.requester_id.as_ref());
}

fn instance(xml: &mut Xml, instance: &Instance, switches: &Ec2Switches) {
    let spec = &instance.spec;
    let launched = timestamp(instance.launch_time());
    let mut interfaces = Interface::of(instance);
    xml.text("instanceId", &instance.id).text("imageId", &spec.image_id);
    state(xml, "instanceState", spec.state);
    xml.text("privateDnsName", instance.private_ip().map(private_dns_name).unwrap_or_default());
    xml.text("dnsName", instance.public_ip().map(public_dns_name).unwrap_or_default());
    xml.text("reason", instance.state_reason().map_or("", |_| "User initiated"));
    xml.optional("keyName", spec.key_name.as_ref()).text("amiLaunchIndex", instance.serial - instance.reservation);
    xml.markup("<productCodes/>").text("instanceType", &spec.instance_type).text("launchTime", &launched);
    xml.nest("placement", |xml| {
        xml.text("availabilityZone", &spec.zone).text("availabilityZoneId", zone_id(&spec.zone));
        xml.markup("<groupName/>").text("tenancy", &spec.tenancy);
    });
    xml.markup("<monitoring><state>disabled</state></monitoring>");
    xml.optional("subnetId", instance.subnet_id()).optional("vpcId", instance.vpc_id());
    xml.optional("privateIpAddress", instance.private_ip()).optional("ipAddress", instance.public_ip());
    xml.optional("sourceDestCheck", interfaces.first().map(|primary| primary.source_dest_check));
    security_groups(xml, instance.security_groups());
    if let Some(code) = instance.state_reason() {
        xml.fields("stateReason", &[("code", &code), ("message", &format!("{code}: User initiated shutdown"))]);
    }
    xml.text("architecture", &spec.architecture);
    xml.markup("<rootDeviceType>ebs</rootDeviceType><rootDeviceName>/dev/xvda</rootDeviceName>");
    xml.items("blockDeviceMapping", Volume::of(instance), block_device);
    xml.optional("instanceLifecycle", spec.lifecycle.as_ref());
    let spot_request = spec.lifecycle.as_ref().filter(|lifecycle| *lifecycle == "spot");
    xml.optional("spotInstanceRequestId", spot_request.map(|_| format!("sir-{:08x}", scramble(instance.serial) >> 32)));
    xml.markup("<virtualizationType>hvm</virtualizationType>");
    xml.text("clientToken", spec.client_token.clone().unwrap_or_else(|| uuid(instance.reservation)));
    let mut tags = Vec::from_iter(instance.tags());
    if switches.reversed_lists {
        tags.reverse();
        interfaces.reverse();
    }
    xml.tag_set(tags);
    xml.items("networkInterfaceSet", &interfaces, |xml, it| interface(xml, it, instance.public_ip(), false));
    if let Some(arn) = instance.profile_arn() {
        xml.fields("iamInstanceProfile", &[("arn", &arn), ("id", &"AIPASIMULATEDPROFILE0")]);
    }
    xml.optional("capacityReservationId", spec.capacity_reservation_id.as_ref());
    if let Some(principal) = &spec.managed_by {
        let hides_managed = !switches.managed_instances_visible;
        xml.fields("operator", &[("managed", &true), ("principal", principal), ("hiddenByDefault", &hides_managed)]);
    }
    xml.markup(SETTINGS).text("usageOperationUpdateTime", &launched);
}

pub fn state(xml: &mut Xml, element: &str, state: InstanceState) {
    xml.fields(element, &[("code", &(state as u8)), ("name", &state.name())]);
}

fn security_groups(xml: &mut Xml, groups: &[(String, String)]) {
    xml.items("groupSet", groups, |xml, (id, name)| {
        xml.text("groupId", id).text("groupName", name);
    });
}

fn block_device(xml: &mut Xml, volume: Volume) {
    let Some(attachment) = &volume.attachment else { return };
    xml.text("deviceName", &attachment.slot).markup(format_args!(
        "<ebs><volumeId>{}</volumeId><status>attached</status><attachTime>{}</attachTime>\
         <deleteOnTermination>{}</deleteOnTermination></ebs>",
        volume.id(),
        timestamp(attachment.at),
        attachment.delete_on_termination
    ));
}

/// `public_ip` is that of the instance. Outside an instance's own element, the attachment `names_instance`.
pub fn interface(xml: &mut Xml, interface: &Interface, public_ip: Option<Ipv4Addr>, names_instance: bool) {
    let [a, b, c, d, e, ..] = scramble(interface.serial).to_be_bytes();
    let address = interface.address;
    let status = interface.status();
    let association = public_ip.filter(|_| interface.is_primary()).map_or_else(String::new, |ip| {
        format!(
            "<association><publicIp>{ip}</publicIp><publicDnsName>{}</publicDnsName>\
             <ipOwnerId>amazon</ipOwnerId></association>",
            public_dns_name(ip)
        )
    });
    xml.text("networkInterfaceId", interface.id());
    xml.text("subnetId", &interface.subnet_id).text("vpcId", &interface.vpc_id);
    xml.text("description", &interface.description).markup(format_args!(
        "<ownerId>{AWS_ACCOUNT}</ownerId><status>{status}</status>\
         <macAddress>02:{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}</macAddress>\
         <privateIpAddress>{address}</privateIpAddress><privateDnsName>{}</privateDnsName>\
         <sourceDestCheck>{}</sourceDestCheck>",
        private_dns_name(address),
        interface.source_dest_check
    ));
    security_groups(xml, &interface.security_groups);
    if let Some(attachment) = &interface.attachment {
        xml.nest("attachment", |xml| {
            xml.optional("attachmentId", interface.attachment_id()).markup(format_args!(
                "<deviceIndex>{}</deviceIndex><status>attached</status><attachTime>{}</attachTime>\
                 <deleteOnTermination>{}</deleteOnTermination><networkCardIndex>0</networkCardIndex>",
                attachment.slot,
                timestamp(attachment.at),
                attachment.delete_on_termination
            ));
            if names_instance {
                xml.text("instanceId", &attachment.instance).text("instanceOwnerId", AWS_ACCOUNT);
            }
        });
    }
    xml.markup(&association).items("privateIpAddressesSet", interface.addresses(), |xml, each| {
        let is_primary = each == address;
        xml.markup(format_args!(
            "<privateIpAddress>{each}</privateIpAddress><privateDnsName>{}</privateDnsName>\
             <primary>{is_primary}</primary>{}",
            private_dns_name(each),
            if is_primary { association.as_str() } else { "" }
        ));
    });
    xml.items("ipv6AddressesSet", interface.ipv6_address(), |xml, address| {
        xml.text("ipv6Address", address).text("isPrimaryIpv6", false);
    });
    xml.markup("<interfaceType>interface</interfaceType>");
}
