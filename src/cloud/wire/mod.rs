//! What the clouds' clients share: credential files and, where there is no SDK, one HTTP exchange with a JSON reply.

mod http;
mod profiles;
mod renewable;

pub use self::http::{Reply, Transport, host_of, secret_header};
pub use self::profiles::{Profile, Profiles, is_blank, unquoted, without_comment};
pub use self::renewable::Renewable;

/// Property tests that take the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(4);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

/// Known answers from the clouds' own SDKs.
#[cfg(test)]
pub fn signing_vectors(cloud: &str) -> Vec<serde_json::Value> {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/signing-vectors.json");
    let vectors: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    vectors[cloud].as_array().unwrap().clone()
}
