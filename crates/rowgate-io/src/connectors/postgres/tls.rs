//! Configures TLS from libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey` settings.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres::{Config, config::SslMode};

use super::connect::resolve_setting;
use crate::{
    database::ServerUrl,
    error::{Context, Error, Result},
};

/// Sets the SSL mode of `config`, and returns the matching TLS configuration.
pub fn configure_tls(url: &ServerUrl, config: &mut Config) -> Result<ClientConfig> {
    let mode = resolve_setting(url, "sslmode", "PGSSLMODE").unwrap_or("prefer".to_owned());
    let root_path = resolve_setting(url, "sslrootcert", "PGSSLROOTCERT");
    let (ssl_mode, verifies_issuer) = match mode.as_str() {
        "disable" => (SslMode::Disable, false),
        "allow" | "prefer" => (SslMode::Prefer, false),
        "require" => (SslMode::Require, root_path.is_some()),
        "verify-ca" | "verify-full" => (SslMode::Require, true),
        _ => {
            return Err(Error::invalid_location(format!(
                "invalid sslmode `{mode}`; \
                 choose from: disable, allow, prefer, require, verify-ca, verify-full"
            )));
        }
    };
    config.ssl_mode(ssl_mode);

    let provider = Arc::new(aws_lc_rs::default_provider());
    let chain_verifier = if verifies_issuer {
        Some(build_chain_verifier(root_path.as_deref(), provider.clone())?)
    } else {
        None
    };
    let verifier = CertificateVerifier {
        chain_verifier,
        verifies_host_name: mode == "verify-full",
        provider: provider.clone(),
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .context(Error::internal, "TLS")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let certificate_path = resolve_setting(url, "sslcert", "PGSSLCERT");
    let key_path = resolve_setting(url, "sslkey", "PGSSLKEY");
    let Some((certificate_path, key_path)) = certificate_path.zip(key_path) else {
        return Ok(builder.with_no_client_auth());
    };
    let certificates = read_certificates(&certificate_path)?;
    let key = PrivateKeyDer::from_pem_file(&key_path).context(Error::invalid_option, &key_path)?;
    builder
        .with_client_auth_cert(certificates, key)
        .context(Error::invalid_option, certificate_path)
}

/// Builds a verifier that trusts the certificates at `root_path`, or else those of the system.
fn build_chain_verifier(
    root_path: Option<&str>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<WebPkiServerVerifier>> {
    let certificates = match root_path {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => read_certificates(path)?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
        .build()
        .context(Error::invalid_option, "sslrootcert")
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .context(Error::invalid_option, path)
}

/// Verifies as much of a server's certificate as `sslmode` requires.
#[derive(Debug)]
struct CertificateVerifier {
    /// `None` if any certificate is accepted.
    chain_verifier: Option<Arc<WebPkiServerVerifier>>,
    verifies_host_name: bool,
    provider: Arc<CryptoProvider>,
}

type TlsResult<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> TlsResult<ServerCertVerified> {
        let Some(verifier) = &self.chain_verifier else {
            return Ok(ServerCertVerified::assertion());
        };
        match verifier.verify_server_cert(
            certificate,
            intermediates,
            server_name,
            ocsp_response,
            now,
        ) {
            // The host name is verified last, so the chain is valid.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.verifies_host_name => Ok(ServerCertVerified::assertion()),
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
