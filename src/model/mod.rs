//! Ids, records and pure rules. Nothing here knows of clouds, HTTP or SQL.

pub mod audit;
pub mod ec2;
pub mod event;
pub mod image;
pub mod instance;
pub mod node_group;
pub mod operation;
pub mod reservation;
pub mod selection;
pub mod stored_cloud;
#[cfg(test)]
mod tests;
pub mod unreadable_row;
