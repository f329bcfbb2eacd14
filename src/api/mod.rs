//! The front doors, and what they share. No door imports another.

pub mod dashboard;
pub mod ec2;
pub mod rest;
