//! The files that hold credentials, as people save them.
//!
//! No error from here repeats a value, because it may be a secret.

pub mod ini;
mod profile;
mod profiles;
mod reloading;

pub use self::profile::{Locate, Profile};
pub use self::profiles::{Profiles, list_names};
pub use self::reloading::Reloading;
