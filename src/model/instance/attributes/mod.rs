//! The values of an instance that filters can test, packed into one allocation.

mod vocabulary;

use std::sync::Arc;

pub use self::vocabulary::Vocabulary;
use self::vocabulary::{Entries, Words};
use super::{Details, NetworkInterface};

/// XML cannot hold it, so no key from EC2 does.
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
    /// It has no entries of its own, but follows from the tags.
    #[strum(serialize = "tag-key")]
    TagKey,
    /// Any address of an interface that no other field has.
    #[strum(disabled)]
    OtherAddress,
    /// A key and its value, joined by [`Attributes::tag_prefix`].
    #[strum(disabled)]
    Tag,
}

impl Field {
    /// The start of an entry of this field.
    pub fn prefix(self) -> String {
        char::from(self as u8).into()
    }

    /// Whether many instances can have the same value.
    fn may_repeat(self) -> bool {
        let is_address = matches!(self, Self::PrivateIp | Self::PublicIp | Self::InterfaceIp | Self::OtherAddress);
        !is_address && !matches!(self, Self::Id | Self::Reservation | Self::PrivateDnsName | Self::PublicDnsName)
    }
}

/// A run of entries, each a field's letter and a value. Those of one field are next to each other.
#[derive(Debug)]
pub struct Attributes {
    code: Box<[u8]>,
    words: Arc<Words>,
}

impl Attributes {
    pub(super) fn of(instance: &Details, vocabulary: &mut Vocabulary) -> Self {
        let mut entries = Entries::default();
        let mut add = |field: Field, key: Option<&str>, value: &str| {
            let prefix = |text: &mut String| {
                text.push(char::from(field as u8));
                if let Some(key) = key {
                    text.push_str(key);
                    text.push(KEY_END);
                }
            };
            entries.push(prefix, value, field.may_repeat());
        };
        // What filters test most comes first.
        add(Field::State, None, &instance.state);
        instance.tags.iter().for_each(|(key, value)| add(Field::Tag, Some(key), value));
        values(instance).for_each(|(field, value)| add(field, None, value));
        let (code, words) = vocabulary.write(&entries);
        Self { code, words }
    }

    /// The start of the entry of the tag with this key. `None` for a key that no entry can hold.
    pub fn tag_prefix(key: &str) -> Option<String> {
        (!key.contains(['\0', KEY_END])).then(|| format!("{}{key}{KEY_END}", Field::Tag.prefix()))
    }

    pub fn bytes(&self) -> usize {
        self.code.len()
    }

    /// Reads a byte of each cache line.
    pub(super) fn touch(&self) -> u8 {
        self.code.iter().step_by(64).fold(0, |all, byte| all ^ byte)
    }

    pub fn first(&self, field: Field) -> Option<String> {
        let mut first = None;
        self.any(&field.prefix(), |value| first.replace(value.to_owned()).is_none());
        first
    }

    /// Whether `test` holds for the rest of any entry that begins with `prefix`.
    pub fn any(&self, prefix: &str, mut test: impl FnMut(&str) -> bool) -> bool {
        let wants_keys = prefix.as_bytes() == [Field::TagKey as u8];
        let prefix = if wants_keys { &[Field::Tag as u8] } else { prefix.as_bytes() };
        let mut buffer = [0; _];
        let from_first = self.words.entries(&self.code).skip_while(|entry| !entry.starts_with(prefix));
        from_first.take_while(|entry| entry.starts_with(prefix)).any(|entry| {
            let rest = &entry.bytes(&mut buffer)[prefix.len()..];
            std::str::from_utf8(if wants_keys { key_of(rest) } else { rest }).is_ok_and(&mut test)
        })
    }

    /// With an entry for each tag's key too.
    pub fn for_each_entry(&self, mut visit: impl FnMut(&[u8])) {
        let mut buffer = [0; _];
        let mut key_entry = Vec::with_capacity(128);
        for entry in self.words.entries(&self.code) {
            let entry = entry.bytes(&mut buffer);
            visit(entry);
            if let Some(tag) = entry.strip_prefix(&[Field::Tag as u8]) {
                key_entry.clear();
                key_entry.push(Field::TagKey as u8);
                key_entry.extend_from_slice(key_of(tag));
                visit(&key_entry);
            }
        }
    }
}

fn key_of(tag: &[u8]) -> &[u8] {
    &tag[..memchr::memchr(KEY_END as u8, tag).unwrap_or(tag.len())]
}

/// All but the state and the tags.
fn values(instance: &Details) -> impl Iterator<Item = (Field, &String)> {
    let single = [
        (Field::Zone, instance.zone.as_ref()),
        (Field::Type, instance.instance_type.as_ref()),
        (Field::PrivateIp, instance.private_ip.as_ref()),
        (Field::PrivateDnsName, instance.private_dns_name.as_ref()),
        (Field::Id, Some(&instance.id)),
        (Field::Lifecycle, instance.lifecycle.as_ref()),
        (Field::Vpc, instance.vpc_id.as_ref()),
        (Field::Subnet, instance.subnet_id.as_ref()),
        (Field::Image, instance.image_id.as_ref()),
        (Field::Architecture, instance.architecture.as_ref()),
        (Field::PublicIp, instance.public_ip.as_ref()),
        (Field::PublicDnsName, instance.public_dns_name.as_ref()),
        (Field::CapacityReservation, instance.capacity_reservation_id.as_ref()),
        (Field::Reservation, instance.reservation_id.as_ref()),
        (Field::Owner, instance.owner_id.as_ref()),
    ];
    let groups = &instance.security_groups;
    let interfaces = &instance.network_interfaces;
    let other_addresses = interfaces.iter().flat_map(NetworkInterface::other_addresses);
    let other_addresses = other_addresses.filter(|address| Some(*address) != instance.public_ip.as_ref());
    let present = single
        .into_iter()
        .chain(groups.iter().map(|group| (Field::GroupId, group.id.as_ref())))
        .chain(groups.iter().map(|group| (Field::GroupName, group.name.as_ref())))
        .filter_map(|(field, value)| Some((field, value?)));
    present
        .chain(interfaces.iter().flat_map(|it| &it.private_ips).map(|address| (Field::InterfaceIp, address)))
        .chain(other_addresses.map(|address| (Field::OtherAddress, address)))
}
