//! Everything the clouds hold. Nothing runs in the background: time catches up whenever the world is looked at.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::wire::{Answer, Request, Service};
use super::{autoscaling, aws_keys, ec2, groups, oci, sqs, ssm, sts, tencent};
use crate::clock::Clock;

pub type Time = DateTime<Utc>;

#[derive(Default)]
pub(super) struct World {
    pub now: Time,
    pub fleet: ec2::Fleet,
    pub reservations: ec2::Shelf<ec2::ReservationSpec>,
    pub images: ec2::Shelf<ec2::ImageSpec>,
    pub launch_templates: ec2::Shelf<ec2::LaunchTemplate>,
    pub client_tokens: ec2::ClientTokens,
    pub ec2: ec2::Ec2Switches,
    pub aws_keys: aws_keys::AwsKeys,
    /// Every version of each SSM parameter, oldest first.
    pub parameters: HashMap<String, Vec<String>>,
    pub queues: sqs::Queues,
    pub groups: groups::Registry,
    /// Public keys as DER, by key id.
    pub oci_keys: HashMap<String, Vec<u8>>,
    /// Replaces each cloud's usual account.
    pub account: Option<String>,
}

impl World {
    pub fn advance_to(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.fleet.advance_to(self.now, self.ec2.read_lag);
        self.groups.advance_to(self.now, &mut self.fleet);
        self.fleet.forget_terminated(self.now);
    }

    pub fn answer(&mut self, request: &Request) -> Answer {
        match request.service {
            Service::Ec2 => ec2::answer(self, request),
            Service::Sts => sts::answer(self, request),
            Service::AutoScaling => autoscaling::answer(self, request),
            Service::Sqs => sqs::answer(self, request),
            Service::Ssm => ssm::answer(self, request),
            Service::Tencent => tencent::answer(self, request),
            Service::Oci => oci::answer(self, request),
        }
    }
}

/// Whether a signature is within five minutes of the present. A client in another process cannot see the clock
/// advance, and a call may have been sent just before it did, so anything from real time to `now` is the present.
pub fn is_timely(signed_at: Time, now: Time) -> bool {
    let skew = TimeDelta::minutes(5);
    (Clock::default().now() - skew..=now + skew).contains(&signed_at)
}

/// A delay too long to represent means never.
pub fn later(time: Time, delay: Duration) -> Time {
    TimeDelta::from_std(delay).ok().and_then(|delay| time.checked_add_signed(delay)).unwrap_or(Time::MAX_UTC)
}

/// Makes serial numbers look random. Distinct inputs give distinct outputs.
pub fn scramble(serial: u64) -> u64 {
    let mixed = serial.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

fn unscramble(scrambled: u64) -> u64 {
    // The factors are the inverses of those in `scramble`, modulo 2 to the 64th.
    let mixed = scrambled.wrapping_mul(0xcfee_444d_8b59_a89b);
    (mixed ^ (mixed >> 29) ^ (mixed >> 58)).wrapping_mul(0xf1de_83e1_9937_733d).wrapping_sub(1)
}

pub fn hash(text: &str) -> u64 {
    text.bytes().fold(0, |hash, byte| scramble(hash ^ u64::from(byte)))
}

/// An id such as `vol-0123456789abcdef0`, the same on every run.
pub fn aws_id(prefix: &str, serial: u64) -> String {
    format!("{prefix}-0{:016x}", scramble(serial ^ hash(prefix)))
}

/// The inverse of [`aws_id`], which spares an index of ids.
pub fn aws_serial(prefix: &str, id: &str) -> Option<u64> {
    let digits = id.strip_prefix(prefix)?.strip_prefix("-0")?;
    let serial = unscramble(u64::from_str_radix(digits, 16).ok()?) ^ hash(prefix);
    (aws_id(prefix, serial) == id).then_some(serial)
}

/// An id such as `asg-3k9x0a1b`. Serial numbers below 36 to the 8th give distinct ids.
pub fn tencent_id(prefix: &str, serial: u64) -> String {
    // The multiplier shares no factor with 36, so it only permutes the ids.
    let number = u128::from(serial) * 1_743_541_808_669;
    let digits = (0..8).filter_map(|place| char::from_digit((number / 36u128.pow(place) % 36) as u32, 36));
    format!("{prefix}-{}", digits.collect::<String>())
}

pub fn oci_id(kind: &str, serial: u64) -> String {
    format!("ocid1.{kind}.oc1.iad.aaaaaaaa{:016x}", scramble(serial ^ hash(kind)))
}

pub fn uuid(serial: u64) -> String {
    let hex = format!("{:016x}{:016x}", scramble(serial), scramble(!serial));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
