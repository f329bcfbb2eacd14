//! Verifies OCI's HTTP signatures against registered keys, and makes a throwaway key for clients.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::DateTime;

use super::{OCI_REGION, OCI_TENANCY, OCI_USER};
use crate::sim::Sim;
use crate::sim::wire::{Refusal, Request};
use crate::sim::world::{Time, is_timely};

/// Any fingerprint would do: the simulator finds a key by its whole id.
pub const OCI_FINGERPRINT: &str = "00:11:22:33:44:55:66:77:88:99:aa:bb:cc:dd:ee:ff";

/// In PKCS#8, a key of this size follows a header of fixed length.
const PKCS8_HEADER_BYTES: usize = 26;

/// The private and the public key as DER. Generating them is slow, so a process does it once.
static THROWAWAY: LazyLock<Option<(Vec<u8>, Vec<u8>)>> = LazyLock::new(|| {
    let pair = KeyPair::generate(KeySize::Rsa2048).ok()?;
    Some((pair.as_der().ok()?.as_ref().to_vec(), pair.public_key().as_ref().to_vec()))
});

/// A private key in both of its usual encodings.
pub struct OciKey {
    pub pkcs8_pem: String,
    pub pkcs1_pem: String,
}

impl Sim {
    /// A throwaway key that the simulator accepts for [`OCI_TENANCY`], [`OCI_USER`] and [`OCI_FINGERPRINT`].
    pub fn oci_key(&self) -> io::Result<OciKey> {
        let (private, public) = THROWAWAY.as_ref().ok_or_else(|| io::Error::other("could not generate an RSA key"))?;
        let key_id = format!("{}/{OCI_USER}/{OCI_FINGERPRINT}", self.oci_tenancy());
        self.state.world().oci_keys.insert(key_id, public.clone());
        let pkcs1_pem = pem("RSA PRIVATE KEY", &private[PKCS8_HEADER_BYTES..]);
        Ok(OciKey { pkcs8_pem: pem("PRIVATE KEY", private), pkcs1_pem })
    }

    /// Writes [`Sim::oci_key`] and an OCI config file that names it into `directory`; returns the config's path.
    pub fn write_oci_config(&self, directory: &Path) -> io::Result<PathBuf> {
        let (key_file, config_file) = (directory.join("oci_api_key.pem"), directory.join("oci_config"));
        std::fs::write(&key_file, self.oci_key()?.pkcs8_pem)?;
        let tenancy = self.oci_tenancy();
        let config = format!(
            "[DEFAULT]\nuser={OCI_USER}\nfingerprint={OCI_FINGERPRINT}\ntenancy={tenancy}\nregion={OCI_REGION}\n\
             key_file={}\n",
            key_file.display()
        );
        std::fs::write(&config_file, config)?;
        Ok(config_file)
    }

    /// Accepts signatures by the RSA public key in `pem` for `key_id`, which is `tenancy/user/fingerprint`.
    pub fn register_oci_key(&self, key_id: &str, pem: &str) -> io::Result<()> {
        let encoded: String = pem.lines().filter(|line| !line.contains("-----")).map(str::trim).collect();
        let der = STANDARD.decode(encoded).ok();
        let der = der.filter(|der| UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, der).parse().is_ok());
        let der = der.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "not an RSA public key in PEM"))?;
        self.state.world().oci_keys.insert(key_id.to_owned(), der);
        Ok(())
    }

    fn oci_tenancy(&self) -> String {
        match &self.state.world().account {
            Some(account) => format!("ocid1.tenancy.oc1..{account}"),
            None => OCI_TENANCY.to_owned(),
        }
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|chunk| STANDARD.encode(chunk)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

/// A parameter of the `Authorization` header. They come in any order.
pub fn parameter<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    let parameters = request.header("authorization")?.strip_prefix("Signature ")?;
    parameters.split(',').find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
}

pub fn verify(request: &Request, keys: &HashMap<String, Vec<u8>>, now: Time) -> Result<(), Refusal> {
    check(request, keys, now).map_err(|reason| {
        Refusal::new("NotAuthenticated", format!("Authentication could not be completed: {reason}.")).status(401)
    })
}

fn check(request: &Request, keys: &HashMap<String, Vec<u8>>, now: Time) -> Result<(), &'static str> {
    let parameter = |name| parameter(request, name).ok_or("the Authorization header is missing or incomplete");
    if (parameter("version")?, parameter("algorithm")?) != ("1", "rsa-sha256") {
        return Err("the version or algorithm is not supported");
    }
    let key = keys.get(parameter("keyId")?).ok_or("the key id is unknown")?;
    let date = request.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
    if !date.is_some_and(|date| is_timely(date.to_utc(), now)) {
        return Err("the date is missing or more than five minutes off");
    }
    let method = request.head.method.as_str().to_lowercase();
    let mut needed = vec!["date", "(request-target)", "host"];
    if matches!(method.as_str(), "put" | "post" | "patch") {
        needed.extend(["content-length", "content-type", "x-content-sha256"]);
        if request.header("x-content-sha256") != Some(&STANDARD.encode(digest(&SHA256, &request.body))) {
            return Err("x-content-sha256 does not match the body");
        }
    }
    let names: Vec<_> = parameter("headers")?.split(' ').collect();
    if !needed.iter().all(|name| names.contains(name)) {
        return Err("a required header is not signed");
    }
    let target = format!("{method} {}", request.head.uri.path_and_query().map_or("/", |target| target.as_str()));
    let lines = names.iter().map(|&name| {
        let value = if name == "(request-target)" { Some(target.as_str()) } else { request.header(name) };
        value.map(|value| format!("{name}: {value}")).ok_or("a signed header is missing")
    });
    let text = lines.collect::<Result<Vec<_>, _>>()?.join("\n");
    let signature = STANDARD.decode(parameter("signature")?).map_err(|_| "the signature is not base64")?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
    key.verify(text.as_bytes(), &signature).map_err(|_| "the signature is wrong")
}
