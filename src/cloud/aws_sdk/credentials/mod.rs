//! The credentials that sign AWS calls.
//!
//! A [`Selection`] reads the settings, the environment and the profile files into a chain: where
//! the first credentials come from, and the roles to assume with them. The [`Issuer`] makes the
//! calls that turn a chain into credentials, and the [`CredentialCache`] decides when.

mod cache;
mod chain;
mod issuer;
mod selection;
mod sign_in;

pub use self::cache::CredentialCache;
pub use self::issuer::Issuer;
pub use self::selection::Selection;

const NOT_FOUND: &str = "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a \
     `profile` in the settings or in AWS_PROFILE, or run with an instance or pod role";
