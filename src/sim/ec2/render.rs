//! Instances as EC2 writes them, at full size and with an element that no SDK knows.

use std::net::Ipv4Addr;

use super::fleet::{Instance, private_dns_name, public_dns_name};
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
pub fn reservation(xml: &mut Xml, instances: &[&Instance], hides_managed: bool) {
    let first = instances[0];
    xml.text("reservationId", aws_id("r", first.reservation)).text("ownerId", AWS_ACCOUNT).markup("<groupSet/>");
    xml.items("instancesSet", instances.iter().copied(), |xml, member| instance(xml, member, hides_managed));
    xml.optional("requesterId", first.spec.requester_id.as_ref());
}

fn instance(xml: &mut Xml, instance: &Instance, hides_managed: bool) {
    let spec = &instance.spec;
    let launched = timestamp(instance.launch_time());
    xml.text("instanceId", &instance.id).text("imageId", &spec.image_id);
    xml.fields("instanceState", &[("code", &(spec.state as u8)), ("name", &spec.state.name())]);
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
    xml.optional("sourceDestCheck", instance.is_attached().then_some(true));
    security_groups(xml, instance);
    if let Some(code) = instance.state_reason() {
        xml.fields("stateReason", &[("code", &code), ("message", &format!("{code}: User initiated shutdown"))]);
    }
    xml.text("architecture", &spec.architecture);
    xml.markup("<rootDeviceType>ebs</rootDeviceType><rootDeviceName>/dev/xvda</rootDeviceName>");
    xml.items("blockDeviceMapping", instance.volume_id(), |xml, volume| {
        xml.markup(format_args!(
            "<deviceName>/dev/xvda</deviceName><ebs><volumeId>{volume}</volumeId><status>attached</status>\
             <attachTime>{launched}</attachTime><deleteOnTermination>true</deleteOnTermination></ebs>"
        ));
    });
    xml.optional("instanceLifecycle", spec.lifecycle.as_ref());
    xml.markup("<virtualizationType>hvm</virtualizationType>").text("clientToken", uuid(instance.reservation));
    xml.tag_set(instance.tags());
    xml.items("networkInterfaceSet", (0..).zip(instance.interfaces()), |xml, (index, (id, address))| {
        xml.text("networkInterfaceId", id);
        interface(xml, instance, index, address, &launched);
    });
    if let Some(arn) = instance.profile_arn() {
        xml.fields("iamInstanceProfile", &[("arn", &arn), ("id", &"AIPASIMULATEDPROFILE0")]);
    }
    xml.optional("capacityReservationId", spec.capacity_reservation_id.as_ref());
    if let Some(principal) = &spec.managed_by {
        xml.fields("operator", &[("managed", &true), ("principal", principal), ("hiddenByDefault", &hides_managed)]);
    }
    xml.markup(SETTINGS).text("usageOperationUpdateTime", &launched);
}

fn security_groups(xml: &mut Xml, instance: &Instance) {
    xml.items("groupSet", instance.security_groups(), |xml, (id, name)| {
        xml.text("groupId", id).text("groupName", name);
    });
}

fn interface(xml: &mut Xml, instance: &Instance, index: u64, address: Ipv4Addr, attached: &str) {
    let serial = instance.serial * 2 + index;
    let [a, b, c, d, e, ..] = scramble(serial).to_be_bytes();
    let (name, attachment) = (private_dns_name(address), aws_id("eni-attach", serial));
    let association = instance.public_ip().filter(|_| index == 0).map_or_else(String::new, |ip| {
        format!(
            "<association><publicIp>{ip}</publicIp><publicDnsName>{}</publicDnsName>\
             <ipOwnerId>amazon</ipOwnerId></association>",
            public_dns_name(ip)
        )
    });
    xml.optional("subnetId", instance.subnet_id()).optional("vpcId", instance.vpc_id());
    xml.markup(format_args!(
        "<description/><ownerId>{AWS_ACCOUNT}</ownerId><status>in-use</status>\
         <macAddress>02:{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}</macAddress>\
         <privateIpAddress>{address}</privateIpAddress><privateDnsName>{name}</privateDnsName>\
         <sourceDestCheck>true</sourceDestCheck>"
    ));
    security_groups(xml, instance);
    xml.markup(format_args!(
        "<attachment><attachmentId>{attachment}</attachmentId><deviceIndex>{index}</deviceIndex>\
         <status>attached</status><attachTime>{attached}</attachTime><deleteOnTermination>true</deleteOnTermination>\
         <networkCardIndex>0</networkCardIndex></attachment>{association}\
         <privateIpAddressesSet><item><privateIpAddress>{address}</privateIpAddress>\
         <privateDnsName>{name}</privateDnsName><primary>true</primary>{association}</item></privateIpAddressesSet>\
         <ipv6AddressesSet/><interfaceType>interface</interfaceType>"
    ));
}
