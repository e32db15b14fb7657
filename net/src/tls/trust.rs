//! How a server's certificate is checked.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError,
    RootCertStore, SignatureScheme,
};

use super::{Framing, TlsError, provider, read_certificates};

/// Which certificates a server may show.
#[derive(Clone, Debug, Default)]
pub enum Trust {
    /// The operating system's roots, and the host's name.
    #[default]
    System,
    /// These roots and the host's name, or exactly one of these certificates.
    Ca(Vec<CertificateDer<'static>>),
    /// Exactly this certificate, whatever its name and dates.
    Pin(Fingerprint),
    /// No check at all, as with `TrustServerCertificate=true`.
    Any,
}

/// The SHA-256 of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

/// Why a server's certificate was refused, and which it was.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Untrusted {
    pub reason: String,
    pub fingerprint: Fingerprint,
}

impl Trust {
    /// From a PEM or DER file.
    pub fn ca_file(path: &Path) -> Result<Self, TlsError> {
        read_certificates(path).map(Self::Ca)
    }

    /// Pins the first certificate in a file.
    pub fn pin_file(path: &Path) -> Result<Self, TlsError> {
        let certificates = read_certificates(path)?;
        certificates.first().map(|first| Self::Pin(Fingerprint::of(first))).ok_or(TlsError::Pin)
    }

    /// From a fingerprint in hex, or the path of a certificate.
    pub fn pin(text: &str) -> Result<Self, TlsError> {
        match Fingerprint::parse(text) {
            Some(fingerprint) => Ok(Self::Pin(fingerprint)),
            None if Path::new(text).exists() => Self::pin_file(Path::new(text)),
            None => Err(TlsError::Pin),
        }
    }

    /// For [`super::Channel::client`].
    pub fn client_config(&self, framing: Framing) -> Result<Arc<ClientConfig>, TlsError> {
        static SYSTEM: LazyLock<Option<Arc<WebPkiServerVerifier>>> =
            LazyLock::new(|| chain_verifier(rustls_native_certs::load_native_certs().certs));
        let chain = match self {
            Self::System => SYSTEM.clone(),
            Self::Ca(roots) => chain_verifier(roots.clone()),
            Self::Pin(_) | Self::Any => None,
        };
        let algorithms = provider().signature_verification_algorithms;
        let verifier = Verifier { trust: self.clone(), chain, algorithms };
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(framing.versions())
            .map_err(TlsError::Unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = framing.alpn();
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(config))
    }
}

fn chain_verifier(roots: Vec<CertificateDer<'static>>) -> Option<Arc<WebPkiServerVerifier>> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build().ok()
}

impl Fingerprint {
    /// From a certificate in DER.
    pub fn of(certificate: &[u8]) -> Self {
        let mut hash = [0; 32];
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, certificate);
        hash.copy_from_slice(digest.as_ref());
        Self(hash)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let digits = text.trim_start_matches("sha256").chars().filter(|c| !": ".contains(*c));
        let digits: [u32; 64] =
            digits.map(|c| c.to_digit(16)).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self(std::array::from_fn(|i| (digits[2 * i] << 4 | digits[2 * i + 1]) as u8)))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl Untrusted {
    /// What is behind a failed handshake, if it was the certificate.
    pub fn in_error(error: &Error) -> Option<&Self> {
        match error {
            Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
            _ => None,
        }
    }
}

/// Whether a handshake failed for want of a protocol version or cipher suite in common.
pub fn is_too_old(error: &Error) -> bool {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    matches!(
        error,
        Error::PeerIncompatible(_)
            | Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
    )
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    chain: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let fingerprint = Fingerprint::of(certificate);
        let reason = match (&self.trust, &self.chain) {
            (Trust::Any, _) => return Ok(ServerCertVerified::assertion()),
            (Trust::Pin(pin), _) if *pin == fingerprint => {
                return Ok(ServerCertVerified::assertion());
            }
            (Trust::Ca(roots), _) if roots.contains(certificate) => {
                return Ok(ServerCertVerified::assertion());
            }
            (Trust::Pin(_), _) => "it is not the pinned one".into(),
            (_, None) => "there are no usable root certificates".into(),
            (_, Some(chain)) => {
                match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                    Ok(verified) => return Ok(verified),
                    Err(error) => reason(&error, name),
                }
            }
        };
        let untrusted = OtherError(Arc::new(Untrusted { reason, fingerprint }));
        Err(CertificateError::Other(untrusted).into())
    }

    // Where any certificate will do, a signature proves nothing, and checking it would refuse the
    // 1024-bit certificate that older servers make for themselves. A pin needs it checked.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Any => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls12_signature(message, certificate, signed, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Any => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls13_signature(message, certificate, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn reason(error: &Error, name: &ServerName<'_>) -> String {
    use CertificateError as E;
    match error {
        Error::InvalidCertificate(E::UnknownIssuer | E::BadSignature) => {
            "its issuer is unknown".into()
        }
        Error::InvalidCertificate(E::Expired | E::ExpiredContext { .. }) => "it has expired".into(),
        Error::InvalidCertificate(E::NotValidForName | E::NotValidForNameContext { .. }) => {
            format!("it was not issued for {}", name.to_str())
        }
        other => sqlhop_capture::printable(&other.to_string()),
    }
}
