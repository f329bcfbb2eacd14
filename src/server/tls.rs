//! The listener's certificate and key.

use std::sync::Arc;

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::time::Time;

use crate::config::{TlsSettings, read_certificates, read_private_key};

pub fn acceptor(settings: &TlsSettings) -> anyhow::Result<TlsAcceptor> {
    let cert_file = settings.cert_file.display();
    let key_file = settings.key_file.display();
    let chain = read_certificates(&settings.cert_file)?;
    let key = read_private_key(&settings.key_file)?;
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .with_context(|| format!("{cert_file} and {key_file} cannot be used together"))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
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
