//! Verifies TC3-HMAC-SHA256 against the fake credentials.

use std::io;
use std::path::{Path, PathBuf};

use aws_lc_rs::{digest, hmac};

use super::refusal;
use crate::sim::Sim;
use crate::sim::wire::{Refusal, Request};
use crate::sim::world::{Time, is_timely};

pub const TENCENT_SECRET_ID: &str = "FAKE-SECRET-ID-FOR-TESTS";
/// Signs for both secret ids.
pub const TENCENT_SECRET_KEY: &str = "fake-secret-key-not-a-real-one";
/// Accepted only together with [`TENCENT_TOKEN`].
pub const TENCENT_TEMPORARY_SECRET_ID: &str = "FAKE-TEMPORARY-ID-FOR-TESTS";
pub const TENCENT_TOKEN: &str = "fake-session-token";

impl Sim {
    /// Writes a Tencent credentials file that the simulator accepts into `directory`, and returns its path.
    pub fn write_tencent_credentials(&self, directory: &Path) -> io::Result<PathBuf> {
        let path = directory.join("tencent_credentials");
        std::fs::write(
            &path,
            format!("[default]\nsecret_id = {TENCENT_SECRET_ID}\nsecret_key = {TENCENT_SECRET_KEY}\n"),
        )?;
        Ok(path)
    }
}

/// Returns the service that the request was signed for.
pub fn verify(request: &Request, now: Time) -> Result<&str, Refusal> {
    let malformed = || refusal("AuthFailure.InvalidAuthorization", "The Authorization header is not valid.");
    let header = request.header("authorization").and_then(|header| header.strip_prefix("TC3-HMAC-SHA256 "));
    let field = |name| header?.split(',').find_map(|field| field.trim().strip_prefix(name));
    let (Some(credential), Some(names), Some(signature)) =
        (field("Credential="), field("SignedHeaders="), field("Signature="))
    else {
        return Err(malformed());
    };
    let [secret_id, date, service, "tc3_request"] = credential.split('/').collect::<Vec<_>>()[..] else {
        return Err(malformed());
    };
    match (secret_id, request.header("x-tc-token")) {
        (TENCENT_SECRET_ID, None) | (TENCENT_TEMPORARY_SECRET_ID, Some(TENCENT_TOKEN)) => {}
        (TENCENT_SECRET_ID | TENCENT_TEMPORARY_SECRET_ID, _) => {
            return Err(refusal("AuthFailure.TokenFailure", "The token is not valid."));
        }
        _ => return Err(refusal("AuthFailure.SecretIdNotFound", "The SecretId is not found.")),
    }
    let timestamp = request.header("x-tc-timestamp").unwrap_or_default();
    let signed_at = timestamp.parse().ok().and_then(|seconds| Time::from_timestamp(seconds, 0));
    let Some(signed_at) = signed_at.filter(|at| is_timely(*at, now)) else {
        return Err(refusal("AuthFailure.SignatureExpire", "The timestamp is more than five minutes off."));
    };

    let line = |name| format!("{name}:{}\n", request.header(name).unwrap_or_default().trim().to_lowercase());
    let headers: String = names.split(';').map(line).collect();
    let canonical = format!("{}\n/\n\n{headers}\n{names}\n{}", request.head.method, sha256(&request.body));
    let text = format!("TC3-HMAC-SHA256\n{timestamp}\n{date}/{service}/tc3_request\n{}", sha256(canonical.as_bytes()));
    let expected = [date, service, "tc3_request", &text]
        .iter()
        .fold(format!("TC3{TENCENT_SECRET_KEY}").into_bytes(), |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
    let covers_enough = ["content-type", "host"].iter().all(|needed| names.split(';').any(|name| name == *needed));
    if covers_enough && date == signed_at.date_naive().to_string() && signature == hex::encode(expected) {
        Ok(service)
    } else {
        Err(refusal("AuthFailure.SignatureFailure", "The provided credentials could not be validated."))
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}
