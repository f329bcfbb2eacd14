//! Clients of the clouds. Vendor types and vendor errors stop here.
//!
//! Each cloud has a folder that implements [`groups::GroupProvider`], and `providers.rs` alone
//! chooses among them. Every call passes through [`Upstream`].

pub mod aws;
mod aws_sdk;
mod blocking;
mod connection;
mod credential_files;
mod error;
pub mod groups;
mod http;
mod identity;
mod oci;
pub mod paging;
mod permission;
mod providers;
#[cfg(test)]
mod signing_vectors;
mod tencent;
mod upstream;

pub use self::blocking::run_blocking;
pub use self::connection::Connection;
pub use self::error::{CloudError, Kind};
pub use self::identity::Identity;
pub use self::permission::PermissionCheck;
pub use self::providers::group_provider;
pub use self::upstream::{Action, CallOptions, LastError, Outcome, Ticket, Upstream, UpstreamStats, WriteConditions};
