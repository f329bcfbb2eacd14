//! TLS between replicas, which needs no setting.
//!
//! Each replica makes a key when it starts, and its id in the database is the public half. So only
//! whoever can write to the database is taken for a replica, and the database holds no secret.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use aws_lc_rs::signature::Ed25519KeyPair;
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub struct Keys {
    pub id: String,
    own: Arc<CertifiedKey>,
    replicas: Arc<Trusted>,
}

/// The ids whose holders may be at the other end.
#[derive(Debug, Default)]
struct Trusted(ArcSwap<HashSet<String>>);

impl Keys {
    pub fn generate() -> anyhow::Result<Self> {
        const FAILED: &str = "cannot make this replica's key";
        let document = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1()).context(FAILED)?;
        let der = PrivatePkcs8KeyDer::from(document.as_ref().to_vec());
        let key = default_provider().key_provider.load_private_key(der.into()).context(FAILED)?;
        let public = key.public_key().context(FAILED)?.to_vec();
        let id = hex::encode(&public);
        Ok(Self { id, own: CertifiedKey::new(vec![public.into()], key).into(), replicas: Arc::default() })
    }

    /// These may connect from now on.
    pub fn trust(&self, ids: impl Iterator<Item = String>) {
        self.replicas.0.store(Arc::new(ids.collect()));
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor, Error> {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(self.replicas.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.own.clone())));
        // A session that is resumed would skip the check.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }

    /// It accepts only the replica with this id, and not another that has since got its address.
    pub fn connector(&self, id: &str) -> Result<TlsConnector, Error> {
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Trusted(ArcSwap::from_pointee([id.to_owned()].into()))))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.own.clone())));
        Ok(Arc::new(config).into())
    }
}

impl Trusted {
    fn require(&self, key: &CertificateDer) -> Result<(), Error> {
        self.0.load().contains(&hex::encode(key)).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The half that the two verifiers have in common.
macro_rules! verify_with_raw_keys {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = default_provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Trusted {
    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.require(key).map(|()| ServerCertVerified::assertion())
    }

    verify_with_raw_keys!();
}

impl ClientCertVerifier for Trusted {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.require(key).map(|()| ClientCertVerified::assertion())
    }

    verify_with_raw_keys!();
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn handshake(client: &Keys, expected: &str, server: &Keys) -> bool {
        let (near, far) = tokio::io::duplex(1 << 16);
        let connecting = client.connector(expected).unwrap().connect("replica".try_into().unwrap(), near);
        let (connected, accepted) = tokio::join!(connecting, server.acceptor().unwrap().accept(far));
        connected.is_ok() && accepted.is_ok()
    }

    #[tokio::test]
    async fn each_end_must_hold_the_key_that_the_other_expects() {
        let [active, standby, stranger] = [(); 3].map(|()| Keys::generate().unwrap());
        active.trust([standby.id.clone()].into_iter());
        stranger.trust([standby.id.clone()].into_iter());
        assert!(handshake(&standby, &active.id, &active).await);
        assert!(!handshake(&stranger, &active.id, &active).await);
        assert!(!handshake(&standby, &active.id, &stranger).await);

        let own = CertifiedKey::new(standby.own.cert.clone(), stranger.own.key.clone());
        assert!(!handshake(&Keys { own: own.into(), ..stranger }, &active.id, &active).await, "the id alone is public");
    }
}
