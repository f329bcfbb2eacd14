//! The values of an instance that filters can test, packed into one allocation.

use super::Details;

/// XML can hold neither character, so no value from EC2 does.
const END: char = '\0';
const KEY_END: char = '\u{1}';

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Field {
    Id = b'a',
    State,
    Type,
    Lifecycle,
    Zone,
    Vpc,
    Subnet,
    Image,
    Architecture,
    PrivateIp,
    PublicIp,
    PrivateDnsName,
    PublicDnsName,
    InterfaceIp,
    GroupId,
    GroupName,
    CapacityReservation,
    Reservation,
    Owner,
    TagKey,
    /// A key and its value, joined by [`Attributes::tag_prefix`].
    Tag,
}

impl Field {
    /// Only filters whose meaning on EC2 is certain are here. All others go to EC2.
    pub fn of_filter(name: &str) -> Option<Self> {
        Some(match name {
            "instance-id" => Self::Id,
            "instance-state-name" => Self::State,
            "instance-type" => Self::Type,
            "instance-lifecycle" => Self::Lifecycle,
            "availability-zone" => Self::Zone,
            "vpc-id" => Self::Vpc,
            "subnet-id" => Self::Subnet,
            "image-id" => Self::Image,
            "architecture" => Self::Architecture,
            "private-ip-address" => Self::PrivateIp,
            "ip-address" => Self::PublicIp,
            "private-dns-name" => Self::PrivateDnsName,
            "dns-name" => Self::PublicDnsName,
            "network-interface.addresses.private-ip-address" => Self::InterfaceIp,
            "instance.group-id" => Self::GroupId,
            "instance.group-name" => Self::GroupName,
            "capacity-reservation-id" => Self::CapacityReservation,
            "reservation-id" => Self::Reservation,
            "owner-id" => Self::Owner,
            "tag-key" => Self::TagKey,
            _ => return None,
        })
    }

    /// The start of an entry of this field.
    pub fn prefix(self) -> String {
        char::from(self as u8).into()
    }
}

/// A run of entries, each a field's letter and a value.
#[derive(Debug)]
pub struct Attributes(Box<str>);

impl Attributes {
    pub fn of(instance: &Details) -> Self {
        let mut packed = String::with_capacity(1024);
        let mut add = |field: Field, value: Option<&String>| {
            if let Some(value) = value {
                packed.push(char::from(field as u8));
                packed.push_str(value);
                packed.push(END);
            }
        };
        add(Field::State, Some(&instance.state));
        add(Field::Zone, instance.zone.as_ref());
        add(Field::Type, instance.instance_type.as_ref());
        for (key, value) in &instance.tags {
            add(Field::Tag, Some(&format!("{key}{KEY_END}{value}")));
            add(Field::TagKey, Some(key));
        }
        add(Field::Id, Some(&instance.id));
        add(Field::Lifecycle, instance.lifecycle.as_ref());
        add(Field::Vpc, instance.vpc_id.as_ref());
        add(Field::Subnet, instance.subnet_id.as_ref());
        add(Field::Image, instance.image_id.as_ref());
        add(Field::Architecture, instance.architecture.as_ref());
        add(Field::PrivateIp, instance.private_ip.as_ref());
        add(Field::PublicIp, instance.public_ip.as_ref());
        add(Field::PrivateDnsName, instance.private_dns_name.as_ref());
        add(Field::PublicDnsName, instance.public_dns_name.as_ref());
        add(Field::CapacityReservation, instance.capacity_reservation_id.as_ref());
        add(Field::Reservation, instance.reservation_id.as_ref());
        add(Field::Owner, instance.owner_id.as_ref());
        for address in instance.network_interfaces.iter().flat_map(|interface| &interface.private_ips) {
            add(Field::InterfaceIp, Some(address));
        }
        for group in &instance.security_groups {
            add(Field::GroupId, group.id.as_ref());
            add(Field::GroupName, group.name.as_ref());
        }
        Self(packed.as_str().into())
    }

    /// The start of the entry of the tag with this key. `None` for a key that would break out of its entry.
    pub fn tag_prefix(key: &str) -> Option<String> {
        (!key.contains([END, KEY_END])).then(|| format!("{}{key}{KEY_END}", Field::Tag.prefix()))
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(END)
    }

    pub fn values(&self, field: Field) -> impl Iterator<Item = &str> {
        self.entries().filter_map(move |entry| entry.strip_prefix(char::from(field as u8)))
    }
}
