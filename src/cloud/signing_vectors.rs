//! Known signatures from the clouds' own SDKs, for the signers' tests.

use serde_json::Value;

pub fn signing_vectors(cloud: &str) -> Vec<Value> {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/signing-vectors.json");
    let vectors: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    vectors[cloud].as_array().unwrap().clone()
}
