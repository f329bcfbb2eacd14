//! The values of an instance that filters can test, packed into one allocation.

use super::Details;

/// XML can hold neither character, so no value from EC2 does.
const END: char = '\0';
const KEY_END: char = '\u{1}';

/// Parses from the name of its EC2 filter. Only filters whose meaning is certain are here. All
/// others go to EC2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[repr(u8)]
pub enum Field {
    #[strum(serialize = "instance-id")]
    Id = b'a',
    #[strum(serialize = "instance-state-name")]
    State,
    #[strum(serialize = "instance-type")]
    Type,
    #[strum(serialize = "instance-lifecycle")]
    Lifecycle,
    #[strum(serialize = "availability-zone")]
    Zone,
    #[strum(serialize = "vpc-id")]
    Vpc,
    #[strum(serialize = "subnet-id")]
    Subnet,
    #[strum(serialize = "image-id")]
    Image,
    #[strum(serialize = "architecture")]
    Architecture,
    #[strum(serialize = "private-ip-address")]
    PrivateIp,
    #[strum(serialize = "ip-address")]
    PublicIp,
    #[strum(serialize = "private-dns-name")]
    PrivateDnsName,
    #[strum(serialize = "dns-name")]
    PublicDnsName,
    #[strum(serialize = "network-interface.addresses.private-ip-address")]
    InterfaceIp,
    #[strum(serialize = "instance.group-id")]
    GroupId,
    #[strum(serialize = "instance.group-name")]
    GroupName,
    #[strum(serialize = "capacity-reservation-id")]
    CapacityReservation,
    #[strum(serialize = "reservation-id")]
    Reservation,
    #[strum(serialize = "owner-id")]
    Owner,
    #[strum(serialize = "tag-key")]
    TagKey,
    /// A key and its value, joined by [`Attributes::tag_prefix`].
    #[strum(disabled)]
    Tag,
}

impl Field {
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

    /// The start of the entry of the tag with this key. `None` for a key that would break out of
    /// its entry.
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
