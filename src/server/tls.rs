//! The listener's certificate and key.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::config::{TlsSettings, read_text};

pub fn acceptor(settings: &TlsSettings) -> Result<TlsAcceptor, String> {
    let (cert_file, key_file) = (settings.cert_file.display(), settings.key_file.display());
    let pem = |path| read_text(path).map(|text| text.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>());
    let chain: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem(&settings.cert_file)?.as_bytes()).map(Result::ok).collect();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or(format!("{cert_file} holds no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(pem(&settings.key_file)?.as_bytes())
        .map_err(|_| format!("{key_file} holds no unencrypted PEM private key"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| format!("{cert_file} and {key_file} cannot be used together: {error}"))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
