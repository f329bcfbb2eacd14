//! TC3-HMAC-SHA256, for a JSON body posted to `/`.

use aws_lc_rs::{digest, hmac};
use chrono::{DateTime, Utc};
use secrecy::ExposeSecret;

use super::credentials::Credentials;

pub const CONTENT_TYPE: &str = "application/json";
const ALGORITHM: &str = "TC3-HMAC-SHA256";
const SIGNED_HEADERS: &str = "content-type;host";

/// The `Authorization` header. `service` keeps its name whatever the host is.
pub fn authorization(credentials: &Credentials, service: &str, host: &str, at: DateTime<Utc>, body: &[u8]) -> String {
    let canonical = format!("POST\n/\n\ncontent-type:{CONTENT_TYPE}\nhost:{host}\n\n{SIGNED_HEADERS}\n{}", hash(body));
    let date = at.format("%Y-%m-%d").to_string();
    let scope = format!("{date}/{service}/tc3_request");
    let text = format!("{ALGORITHM}\n{}\n{scope}\n{}", at.timestamp(), hash(canonical.as_bytes()));
    let secret = format!("TC3{}", credentials.secret_key.expose_secret()).into_bytes();
    let signature = [&date, service, "tc3_request", &text].into_iter().fold(secret, |key, message| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), message.as_bytes()).as_ref().to_vec()
    });
    let signature = hex::encode(signature);
    let id = &credentials.secret_id;
    format!("{ALGORITHM} Credential={id}/{scope}, SignedHeaders={SIGNED_HEADERS}, Signature={signature}")
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::signing_vectors::signing_vectors;

    #[test]
    fn reproduces_the_official_sdk() {
        let vectors = signing_vectors("tencent");
        assert_eq!(vectors.len(), 3);
        for vector in vectors {
            let text = |name: &str| vector[name].as_str().unwrap();
            let credentials =
                Credentials { secret_id: text("secret_id").into(), secret_key: text("secret_key").into(), token: None };
            let at = DateTime::from_timestamp(vector["timestamp"].as_i64().unwrap(), 0).unwrap();
            let host = vector["headers"]["Host"].as_str().unwrap();
            let body = hex::decode(text("body_hex")).unwrap();
            assert_eq!(authorization(&credentials, text("service"), host, at, &body), text("authorization"));
        }
    }
}
