//! Which certificates a server may show.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::CertificateDer;
use rustls::{AlertDescription, CertificateError, Error, OtherError};

use super::{TlsError, read_certificates};

/// What a server's certificate is checked against.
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

    /// Whether it names this very certificate, so that its issuer, name and dates do not matter.
    pub(super) fn pins(&self, certificate: &[u8]) -> bool {
        match self {
            Self::Pin(pin) => *pin == Fingerprint::of(certificate),
            Self::Ca(roots) => roots.iter().any(|root| root.as_ref() == certificate),
            Self::System | Self::Any => false,
        }
    }
}

pub(super) fn system_roots() -> &'static [CertificateDer<'static>] {
    static ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
        LazyLock::new(|| rustls_native_certs::load_native_certs().certs);
    &ROOTS
}

impl Fingerprint {
    /// From a certificate in DER.
    pub fn of(certificate: &[u8]) -> Self {
        let mut hash = [0; 32];
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, certificate);
        hash.copy_from_slice(digest.as_ref());
        Self(hash)
    }

    /// From hex, with or without colons.
    pub fn parse(text: &str) -> Option<Self> {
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
    pub(super) const NOT_PINNED: &str = "it is not the pinned one";

    pub(super) fn error(reason: String, certificate: &[u8]) -> Error {
        let untrusted = Self { reason, fingerprint: Fingerprint::of(certificate) };
        CertificateError::Other(OtherError(Arc::new(untrusted))).into()
    }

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
