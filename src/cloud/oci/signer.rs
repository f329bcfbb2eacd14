//! OCI's HTTP signatures: RSA-SHA256 over the date, the target, the host and any body.

use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::{digest, rand, signature};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};
use reqwest::{Method, Url};

use crate::cloud::http::host_of;
use crate::cloud::{CloudError, Kind};

const TARGET: &str = "(request-target)";

/// What a signature covers, in order.
pub struct SignedParts(Vec<(&'static str, String)>);

impl SignedParts {
    pub fn new(method: &Method, url: &Url, at: DateTime<Utc>, body: Option<&[u8]>) -> Self {
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut parts = vec![
            ("date", at.format("%a, %d %b %Y %H:%M:%S GMT").to_string()),
            (TARGET, format!("{} {}{query}", method.as_str().to_lowercase(), url.path())),
            ("host", host_of(url)),
        ];
        if let Some(body) = body {
            parts.extend([
                ("content-length", body.len().to_string()),
                ("content-type", "application/json".to_owned()),
                ("x-content-sha256", BASE64_STANDARD.encode(digest::digest(&digest::SHA256, body))),
            ]);
        }
        Self(parts)
    }

    /// The request must carry these exactly.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().filter(|(name, _)| *name != TARGET).map(|(name, value)| (*name, value.as_str()))
    }

    pub fn authorization(&self, key_id: &str, key: &KeyPair) -> Result<String, CloudError> {
        let mut signed = vec![0; key.public_modulus_len()];
        key.sign(&signature::RSA_PKCS1_SHA256, &rand::SystemRandom::new(), self.text().as_bytes(), &mut signed)
            .map_err(|_| CloudError::new(Kind::Denied, "the API key could not sign the request"))?;
        let names = self.0.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
        let signature = BASE64_STANDARD.encode(signed);
        Ok(format!(
            "Signature algorithm=\"rsa-sha256\",headers=\"{names}\",keyId=\"{key_id}\",signature=\"{signature}\",\
             version=\"1\""
        ))
    }

    fn text(&self) -> String {
        self.0.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};

    use super::*;
    use crate::cloud::oci::key::tests::KEY;
    use crate::cloud::signing_vectors::signing_vectors;

    #[test]
    fn reproduces_the_official_sdk() {
        let vectors = signing_vectors("oci");
        assert_eq!(vectors.len(), 3);
        for vector in vectors {
            let text = |name: &str| vector[name].as_str().unwrap();
            let at = DateTime::parse_from_rfc2822(vector["headers"]["date"].as_str().unwrap()).unwrap().to_utc();
            let method = text("method").parse().unwrap();
            let url = text("url").parse().unwrap();
            let parts = SignedParts::new(&method, &url, at, vector["body"].as_str().map(str::as_bytes));
            assert_eq!(parts.text(), text("signing_string"));
            parts.headers().for_each(|(name, value)| assert_eq!(vector["headers"][name], value));

            let header = parts.authorization(text("key_id"), &KEY).unwrap();
            let (before, after) = text("authorization_layout").split_once("<BASE64_SIGNATURE>").unwrap();
            let signed = header.strip_prefix(before).unwrap().strip_suffix(after).unwrap();
            UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref())
                .verify(text("signing_string").as_bytes(), &BASE64_STANDARD.decode(signed).unwrap())
                .unwrap();
        }
    }
}
