//! What a channel needs of a TLS library.

use rustls::Error;

/// One end of a TLS connection, with bare records in and out.
pub(super) trait Engine: Send {
    fn is_handshaking(&self) -> bool;

    /// Takes all of `records`, which may end anywhere, and appends their contents to `plain`.
    /// Returns whether the peer has sent its closing alert.
    fn receive(&mut self, records: &[u8], plain: &mut Vec<u8>) -> Result<bool, Error>;

    /// Encrypts `plain`, for [`Self::flush`] to give.
    fn send(&mut self, plain: &[u8]);

    /// Adds the closing alert, for [`Self::flush`] to give.
    fn close(&mut self);

    /// Appends all that waits to be sent.
    fn flush(&mut self, out: &mut Vec<u8>);

    /// What the handshake has settled so far.
    fn agreed(&self) -> Agreed;
}

/// The outcome of a handshake.
#[derive(Clone, Default)]
pub struct Agreed {
    /// As the library spells them.
    pub version: &'static str,
    pub cipher_suite: &'static str,
    pub is_tls_1_3: bool,
    /// Of the peer's certificate.
    pub fingerprint: Option<super::Fingerprint>,
    /// The name that a client sent in SNI.
    pub server_name: Option<String>,
    /// What ties a Windows login to this connection, so that it is of no use on another: the
    /// `tls-unique` of RFC 5929, or under TLS 1.3 the `tls-exporter` of RFC 9266, with that prefix.
    pub channel_binding: Option<Vec<u8>>,
}

/// For a log.
impl std::fmt::Display for Agreed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, {}", self.version, self.cipher_suite)?;
        self.fingerprint.map_or(Ok(()), |shown| write!(f, ", certificate {shown}"))
    }
}

pub(super) fn tls_unique(client_finished: &[u8]) -> Vec<u8> {
    [b"tls-unique:", client_finished].concat()
}
