//! Certificates: the authorities that the gateway trusts, and the dates of its own.

use std::sync::Arc;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fleetgate::sim::Provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};

use super::aws_home::{Home, ROLE, keys};
use super::{check, save, with_cloud};
use crate::harness::Setup;

/// Signed by itself, for 127.0.0.1.
pub struct Certificate {
    der: Vec<u8>,
    pub key: Vec<u8>,
}

impl Certificate {
    /// Valid from the start of one year to the start of another, both before 2050.
    pub fn valid(from: u32, until: u32) -> Self {
        let pair = Ed25519KeyPair::generate().unwrap();
        let sequence = |parts: &[&[u8]]| der(0x30, &parts.concat());
        let bits = |bytes: &[u8]| der(0x03, &[&[0], bytes].concat());
        let new_year = |year: u32| der(0x17, format!("{:02}0101000000Z", year % 100).as_bytes());
        let ed25519 = sequence(&[&der(0x06, &[43, 101, 112])]);
        let common_name = sequence(&[&der(0x06, &[85, 4, 3]), &der(0x0c, b"test")]);
        let name = sequence(&[&der(0x31, &common_name)]);
        let address = sequence(&[&der(0x87, &[127, 0, 0, 1])]);
        let alternative_name = sequence(&[&der(0x06, &[85, 29, 17]), &der(0x04, &address)]);
        let version_3 = der(0xa0, &der(0x02, &[2]));
        let serial_number = der(0x02, &[1]);
        let validity = sequence(&[&new_year(from), &new_year(until)]);
        let public_key = sequence(&[&ed25519, &bits(pair.public_key().as_ref())]);
        let extensions = der(0xa3, &sequence(&[&alternative_name]));
        let body = sequence(&[&version_3, &serial_number, &ed25519, &name, &validity, &name, &public_key, &extensions]);
        let der = sequence(&[&body, &ed25519, &bits(pair.sign(&body).as_ref())]);
        Self { der, key: pair.to_pkcs8v1().unwrap().as_ref().to_vec() }
    }

    pub fn pem(&self) -> String {
        pem("CERTIFICATE", &self.der)
    }
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..128] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

pub fn pem(label: &str, der: &[u8]) -> String {
    let base64 = BASE64_STANDARD.encode(der);
    let lines: Vec<_> = base64.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

/// Moves the setup's endpoint behind HTTPS, and gives the certificate that it presents.
async fn behind_https(setup: &mut Setup) -> String {
    let certificate = Certificate::valid(2020, 2049);
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der.clone().into()],
            PrivatePkcs8KeyDer::from(certificate.key.clone()).into(),
        );
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let plain = setup.sim.endpoint();
    setup.settings = setup.settings.replace(&plain, &format!("https://{}", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = acceptor.accept(stream);
            let mut sim = TcpStream::connect(plain.trim_start_matches("http://")).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut handshake.await?, &mut sim).await });
        }
    });
    certificate.pem()
}

/// `profile_lines` are added to the default profile. The endpoint's certificate is among those in `bundle.pem`.
async fn with_private_authority(profile_lines: &str) -> Home {
    let home = Home::new(&format!("region = \"us-east-1\"\nmax_attempts = 1\nrole_arn = {ROLE:?}")).await;
    let mut home = home.config(format!("[default]\n{}{profile_lines}", keys("FAKE")));
    let own = behind_https(&mut home.setup).await;
    let other = Certificate::valid(2020, 2049).pem().replace('\n', " \r\n");
    save(&home, "bundle.pem", format!("\u{feff}# Ours\n{}{own}", pem("CERTIFICATE", b"damaged")));
    save(&home, "other.pem", other);
    home
}

#[tokio::test]
async fn aws_trusts_the_bundle_that_the_variable_or_the_profile_names() {
    for home in [
        with_private_authority("").await.with("AWS_CA_BUNDLE", "bundle.pem"),
        with_private_authority("ca_bundle = ~/bundle.pem").await,
        with_private_authority("ca_bundle = other.pem").await.with("AWS_CA_BUNDLE", "bundle.pem"),
    ] {
        home.read().await;
        assert_eq!(home.sim.calls("AssumeRole"), 1);
    }
}

#[tokio::test]
async fn aws_trusts_nothing_outside_the_bundle() {
    let home = with_private_authority("ca_bundle = other.pem").await.with("SSL_CERT_FILE", "bundle.pem");
    let detail = home.serve().await.get("instances").await.problem(503, "cloud-unavailable");
    assert!(detail.contains("invalid peer certificate"), "{detail}");
    assert_eq!(home.sim.total_calls(), 0);
}

#[tokio::test]
async fn a_bundle_that_cannot_be_used_is_named() {
    let home = with_private_authority("").await.with("AWS_CA_BUNDLE", "typo.pem");
    home.assert_refused("AWS_CA_BUNDLE is unusable: cannot read typo.pem").await;
    let home = with_private_authority("ca_bundle = fleetgate.toml").await;
    home.assert_refused("config, line 4: `ca_bundle` is unusable: fleetgate.toml holds no").await;
}

#[tokio::test]
async fn tencent_and_oci_trust_the_file_that_openssl_would() {
    for provider in [Provider::Tencent, Provider::Oci] {
        let mut setup = with_cloud(Setup::new().await, provider, "");
        let certificate = behind_https(&mut setup).await;
        save(&setup, "bundle.pem", certificate);
        assert!(!check(&setup).await.0);
        assert_eq!(setup.sim.total_calls(), 0);
        setup.variables.push(("SSL_CERT_FILE".into(), "bundle.pem".into()));
        let (passed, output) = check(&setup).await;
        assert!(passed, "{output}");
    }
}

#[tokio::test]
async fn check_fails_a_certificate_that_is_not_valid_today() {
    let expired = Certificate::valid(2020, 2021).pem();
    for (certificate, issuers, failure) in [
        (Certificate::valid(2020, 2049), "", None),
        (Certificate::valid(2020, 2021), "", Some("cert.pem: certificate 1 expired on 2021-01-01 00:00:00 UTC")),
        (Certificate::valid(2048, 2049), "", Some("cert.pem: certificate 1 is not valid until 2048-01-01")),
        (Certificate::valid(2020, 2049), &expired, Some("cert.pem: certificate 2 expired on 2021-01-01")),
    ] {
        let mut setup = Setup::new().await.aws("");
        setup.settings.insert_str(0, "tls = { cert_file = \"cert.pem\", key_file = \"key.pem\" }\n");
        save(&setup, "cert.pem", certificate.pem() + issuers);
        save(&setup, "key.pem", pem("PRIVATE KEY", &certificate.key));
        let (passed, output) = check(&setup).await;
        assert_eq!(passed, failure.is_none(), "{output}");
        assert!(failure.is_none_or(|failure| output.contains(failure)), "{output}");
    }
}
