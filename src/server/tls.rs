//! The listeners' certificates and keys, and the names in a client's certificate.

use std::sync::Arc;

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::time::Time;

use crate::config::{MutualTlsSettings, TlsSettings, read_certificates, read_private_key};

pub fn acceptor(settings: &TlsSettings) -> anyhow::Result<TlsAcceptor> {
    Ok(TlsAcceptor::from(Arc::new(server_config(settings, WebPkiClientVerifier::no_client_auth())?)))
}

/// For gRPC. It admits only clients with a certificate from the authority.
pub fn mutual_acceptor(settings: &MutualTlsSettings) -> anyhow::Result<TlsAcceptor> {
    let unusable = || format!("{} cannot be used as an authority", settings.client_ca_file.display());
    let mut authorities = RootCertStore::empty();
    for certificate in read_certificates(&settings.client_ca_file)? {
        authorities.add(certificate).with_context(unusable)?;
    }
    let clients = WebPkiClientVerifier::builder_with_provider(authorities.into(), default_provider().into());
    let mut config = server_config(&settings.server(), clients.build().with_context(unusable)?)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn server_config(settings: &TlsSettings, clients: Arc<dyn ClientCertVerifier>) -> anyhow::Result<ServerConfig> {
    let cert_file = settings.cert_file.display();
    let key_file = settings.key_file.display();
    let chain = read_certificates(&settings.cert_file)?;
    let key = read_private_key(&settings.key_file)?;
    ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
        .with_context(|| format!("{cert_file} and {key_file} cannot be used together"))
}

/// Its common name, and the DNS names and URIs among its alternative names.
pub fn names_in(certificate: &[u8]) -> Vec<String> {
    let Ok(certificate) = Certificate::from_der(certificate) else { return Vec::new() };
    let certificate = certificate.tbs_certificate();
    let common_name = certificate.subject().common_name().ok().flatten().map(String::from);
    let alternatives = certificate.get_extension::<SubjectAltName>().ok().flatten();
    let alternatives = alternatives.into_iter().flat_map(|(_, names)| names.0).filter_map(|name| match name {
        GeneralName::DnsName(name) | GeneralName::UniformResourceIdentifier(name) => Some(name.to_string()),
        _ => None,
    });
    common_name.into_iter().chain(alternatives).collect()
}

/// Clients refuse a chain in which any certificate is outside its dates.
pub fn check_dates(settings: &TlsSettings, now: DateTime<Utc>) -> anyhow::Result<()> {
    let date = |time: Time| DateTime::UNIX_EPOCH + time.to_unix_duration();
    for (number, der) in (1..).zip(read_certificates(&settings.cert_file)?) {
        let name = format!("{}: certificate {number}", settings.cert_file.display());
        let certificate = Certificate::from_der(&der).with_context(|| format!("{name} cannot be read"))?;
        let validity = certificate.tbs_certificate().validity();
        if now > date(validity.not_after) {
            bail!("{name} expired on {}; renew it", date(validity.not_after));
        }
        if now < date(validity.not_before) {
            bail!("{name} is not valid until {}; check the clock", date(validity.not_before));
        }
    }
    Ok(())
}
