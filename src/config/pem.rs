//! Certificates and keys in PEM files, however they were pasted or saved.

use std::path::Path;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::read_text;

/// In the file's order, and at least one.
pub fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Option<Vec<_>> = CertificateDer::pem_slice_iter(read(path)?.as_bytes()).map(Result::ok).collect();
    certificates.filter(|all| !all.is_empty()).with_context(|| format!("{} holds no PEM certificate", path.display()))
}

pub fn read_private_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(read(path)?.as_bytes())
        .ok()
        .with_context(|| format!("{} holds no unencrypted PEM private key", path.display()))
}

/// The PEM parser refuses indented lines.
fn read(path: &Path) -> anyhow::Result<String> {
    Ok(read_text(path)?.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
