//! The two ways in which TDS carries a TLS handshake.

use rustls::{DEFAULT_VERSIONS, SupportedProtocolVersion};

/// How the handshake travels. Records after it are always bare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// TDS 7.x: inside PRELOGIN packets.
    Prelogin,
    /// TDS 8.0 (`Encrypt=strict`): ordinary TLS.
    Strict,
}

impl Framing {
    /// TLS 1.3 sends its last flight after the handshake is over, which PRELOGIN cannot carry.
    pub(super) fn versions(self) -> &'static [&'static SupportedProtocolVersion] {
        static ONLY_1_2: &[&SupportedProtocolVersion] = &[&rustls::version::TLS12];
        match self {
            Self::Prelogin => ONLY_1_2,
            Self::Strict => DEFAULT_VERSIONS,
        }
    }

    pub(super) fn alpn(self) -> Vec<Vec<u8>> {
        match self {
            Self::Prelogin => Vec::new(),
            Self::Strict => vec![b"tds/8.0".to_vec()],
        }
    }
}
