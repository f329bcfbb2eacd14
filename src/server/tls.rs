//! The listeners' certificates and keys, and the names in a client's certificate.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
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
use crate::fingerprint::Fingerprint;
use crate::status;

/// What a listener's files held when they were read.
#[derive(Clone)]
pub struct Tls {
    pub acceptor: TlsAcceptor,
    /// Of the certificates and the authorities. The key must fit them, so it cannot change alone.
    pub fingerprint: Fingerprint,
    /// From when and until when the whole chain is valid.
    validity: Option<(DateTime<Utc>, DateTime<Utc>)>,
}

impl Tls {
    pub fn read(settings: &TlsSettings) -> anyhow::Result<Self> {
        Self::new(settings, WebPkiClientVerifier::no_client_auth(), &[], Vec::new())
    }

    /// For gRPC. It admits only clients with a certificate from the authority.
    pub fn read_mutual(settings: &MutualTlsSettings) -> anyhow::Result<Self> {
        let unusable = || format!("{} cannot be used as an authority", settings.client_ca_file.display());
        let authorities = read_certificates(&settings.client_ca_file)?;
        let mut roots = RootCertStore::empty();
        for certificate in &authorities {
            roots.add(certificate.clone()).with_context(unusable)?;
        }
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
        Self::new(&settings.server(), clients.build().with_context(unusable)?, &authorities, vec![b"h2".to_vec()])
    }

    fn new(
        settings: &TlsSettings,
        clients: Arc<dyn ClientCertVerifier>,
        authorities: &[CertificateDer],
        protocols: Vec<Vec<u8>>,
    ) -> anyhow::Result<Self> {
        let cert_file = settings.cert_file.display();
        let key_file = settings.key_file.display();
        let chain = read_certificates(&settings.cert_file)?;
        let key = read_private_key(&settings.key_file)?;
        let fingerprint = Fingerprint::of_parts([Fingerprint::of_parts(&chain), Fingerprint::of_parts(authorities)]);
        let validities = chain.iter().filter_map(|der| Certificate::from_der(der).ok()).map(|it| validity_of(&it));
        let validity = validities
            .reduce(|(from, until), (other_from, other_until)| (from.max(other_from), until.min(other_until)));
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
            .with_context(|| format!("{cert_file} and {key_file} cannot be used together"))?;
        config.alpn_protocols = protocols;
        Ok(Self { acceptor: TlsAcceptor::from(Arc::new(config)), fingerprint, validity })
    }

    /// Refuses to put a chain that is outside its dates in the place of one that clients still accept.
    pub fn require_no_worse_than(&self, current: &Self, now: DateTime<Utc>) -> anyhow::Result<()> {
        let fault = |tls: &Self| tls.validity.and_then(|validity| fault_in(validity, now));
        match (fault(self), fault(current)) {
            (Some(fault), None) => bail!("the new certificate {fault}"),
            _ => Ok(()),
        }
    }

    pub fn status(&self, listener: SocketAddr) -> Option<status::Certificate> {
        self.validity.map(|(not_before, not_after)| status::Certificate { listener, not_before, not_after })
    }
}

fn fault_in((not_before, not_after): (DateTime<Utc>, DateTime<Utc>), now: DateTime<Utc>) -> Option<String> {
    if now > not_after {
        return Some(format!("expired on {not_after}; renew it"));
    }
    (now < not_before).then(|| format!("is not valid until {not_before}; check the clock"))
}

fn validity_of(certificate: &Certificate) -> (DateTime<Utc>, DateTime<Utc>) {
    let date = |time: Time| DateTime::UNIX_EPOCH + time.to_unix_duration();
    let validity = certificate.tbs_certificate().validity();
    (date(validity.not_before), date(validity.not_after))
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
    for (number, der) in (1..).zip(read_certificates(&settings.cert_file)?) {
        let name = format!("{}: certificate {number}", settings.cert_file.display());
        let certificate = Certificate::from_der(&der).with_context(|| format!("{name} cannot be read"))?;
        if let Some(fault) = fault_in(validity_of(&certificate), now) {
            bail!("{name} {fault}");
        }
    }
    Ok(())
}
