//! Everything the clouds hold. Nothing runs in the background: time catches up whenever the world is looked at.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::wire::{Answer, Request, Service};
use super::{ec2, sts};

pub type Time = DateTime<Utc>;

pub struct World {
    pub now: Time,
    pub fleet: ec2::Fleet,
    pub ec2: ec2::Ec2Switches,
}

impl World {
    pub fn new(now: Time) -> Self {
        Self { now, fleet: ec2::Fleet::default(), ec2: ec2::Ec2Switches::default() }
    }

    pub fn advance_to(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    pub fn answer(&mut self, request: &Request) -> Answer {
        match request.service {
            Service::Ec2 => ec2::answer(self, request),
            Service::Sts => sts::answer(self.now, request),
        }
    }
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

/// An id such as `vol-0123456789abcdef0`, the same on every run.
pub fn aws_id(prefix: &str, serial: u64) -> String {
    let salt = prefix.bytes().fold(0, |salt, byte| scramble(salt ^ u64::from(byte)));
    format!("{prefix}-0{:016x}", scramble(serial ^ salt))
}

pub fn uuid(serial: u64) -> String {
    let hex = format!("{:016x}{:016x}", scramble(serial), scramble(!serial));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
