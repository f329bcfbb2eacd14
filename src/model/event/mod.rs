//! EventBridge events, reduced to what they name. Nothing in one is ever served.

mod cloudtrail;
mod expected;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

pub use self::expected::{Expected, InstanceState};
pub use self::parse::parse;
use super::image::ImageId;
use super::instance::InstanceId;
use super::reservation::ReservationId;

/// As many as one EC2 call may name. The rest of an event's ids are dropped.
const MAX_IDS: usize = 1000;
const MAX_GROUP_NAME_CHARS: usize = 255;

/// Whose events count.
#[derive(Clone, Copy, Debug)]
pub struct Recipient<'a> {
    /// While it is unknown, every account's events count.
    pub account: Option<&'a str>,
    pub region: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    Event(Event),
    /// An event of another account or region, of an unknown type, or about nothing that is served.
    Ignored,
    /// Not an event, or one of a known type without its id.
    Unreadable,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// In whole seconds.
    pub time: Option<DateTime<Utc>>,
    pub instances: BTreeSet<InstanceId>,
    /// Of each of the instances.
    pub expected: Expected,
    pub groups: BTreeSet<String>,
    pub reservations: BTreeSet<ReservationId>,
    pub images: BTreeSet<ImageId>,
}

impl Event {
    fn id_count(&self) -> usize {
        self.instances.len() + self.groups.len() + self.reservations.len() + self.images.len()
    }

    /// Does nothing unless `text` is exactly the id of an instance, a reservation or an image.
    fn add_id(&mut self, text: &str) {
        let Some((_, digits)) = text.split_once('-') else { return };
        let is_hex = matches!(digits.len(), 8 | 17) && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_hex && self.id_count() < MAX_IDS {
            self.instances.extend(text.parse::<InstanceId>());
            self.reservations.extend(ReservationId::parse(text));
            self.images.extend(ImageId::parse(text));
        }
    }

    fn add_group(&mut self, name: &str) {
        if (1..=MAX_GROUP_NAME_CHARS).contains(&name.chars().count()) && self.id_count() < MAX_IDS {
            self.groups.insert(name.to_owned());
        }
    }
}
