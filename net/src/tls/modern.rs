//! TLS 1.2 and 1.3, on rustls.

use std::io::{BufRead, Write};
use std::sync::{Arc, OnceLock};

use rustls::pki_types::ServerName;
use rustls::{
    ClientConfig, ClientConnection, Connection, Error, KeyLog, ServerConfig, ServerConnection,
    SupportedCipherSuite, Tls12CipherSuite,
};

use super::Fingerprint;
use super::engine::{Agreed, Engine, tls_unique};

const HANDSHAKE_RECORD: u8 = 22;

pub(super) struct Modern {
    tls: Connection,
    handshake: Option<Handshake>,
    client_finished: Option<[u8; 12]>,
}

/// SQL Server binds a Windows login to the client's Finished message, which rustls does not give
/// out. This holds what is needed to work it out again, until the handshake is over.
#[derive(Default)]
struct Handshake {
    /// Both sides', in the order sent.
    records: Vec<u8>,
    secret: Arc<MasterSecret>,
}

#[derive(Default)]
struct MasterSecret(OnceLock<Vec<u8>>);

impl std::fmt::Debug for MasterSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<hidden>")
    }
}

impl KeyLog for MasterSecret {
    fn will_log(&self, label: &str) -> bool {
        label == "CLIENT_RANDOM"
    }

    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        if self.will_log(label) {
            self.0.get_or_init(|| secret.into());
        }
    }
}

impl Handshake {
    /// RFC 5246, 7.4.9. Sessions are never resumed, so the client is the first to finish, and all
    /// that it hashes comes before the first ChangeCipherSpec.
    fn client_finished(&self, suite: &Tls12CipherSuite) -> Option<[u8; 12]> {
        let (mut hash, mut rest) = (suite.common.hash_provider.start(), self.records.as_slice());
        while let [HANDSHAKE_RECORD, _, _, high, low, after @ ..] = rest {
            let messages;
            (messages, rest) = after.split_at_checked(u16::from_be_bytes([*high, *low]).into())?;
            hash.update(messages);
        }
        let (mut finished, secret) = ([0; 12], self.secret.0.get()?);
        suite.prf_provider.for_secret(
            &mut finished,
            secret,
            b"client finished",
            hash.finish().as_ref(),
        );
        Some(finished)
    }
}

impl Modern {
    pub fn client(config: &ClientConfig, host: &str) -> Result<Self, Error> {
        // A name that TLS cannot carry still works where the certificate is pinned or trusted.
        let name = ServerName::try_from(host.to_owned())
            .unwrap_or(ServerName::IpAddress(std::net::Ipv4Addr::UNSPECIFIED.into()));
        let (mut config, handshake) = (config.clone(), Handshake::default());
        config.key_log = handshake.secret.clone();
        Ok(Self::new(ClientConnection::new(config.into(), name)?.into(), handshake))
    }

    pub fn server(config: &ServerConfig) -> Result<Self, Error> {
        let (mut config, handshake) = (config.clone(), Handshake::default());
        config.key_log = handshake.secret.clone();
        Ok(Self::new(ServerConnection::new(config.into())?.into(), handshake))
    }

    fn new(mut tls: Connection, handshake: Handshake) -> Self {
        tls.set_buffer_limit(None);
        Self { tls, handshake: Some(handshake), client_finished: None }
    }

    fn note(&mut self, records: &[u8]) {
        if let Some(handshake) = &mut self.handshake {
            handshake.records.extend_from_slice(records);
        }
    }
}

impl Engine for Modern {
    fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    fn receive(&mut self, mut records: &[u8], plain: &mut Vec<u8>) -> Result<bool, Error> {
        self.note(records);
        let mut closed = false;
        while !records.is_empty() && !closed {
            self.tls.read_tls(&mut records).map_err(|error| Error::General(error.to_string()))?;
            closed = self.tls.process_new_packets()?.peer_has_closed();
            let mut reader = self.tls.reader();
            while let Some(chunk) = reader.fill_buf().ok().filter(|chunk| !chunk.is_empty()) {
                let length = chunk.len();
                plain.extend_from_slice(chunk);
                reader.consume(length);
            }
        }
        if let Some(handshake) = self.handshake.take_if(|_| !self.tls.is_handshaking())
            && let Some(SupportedCipherSuite::Tls12(suite)) = self.tls.negotiated_cipher_suite()
        {
            self.client_finished = handshake.client_finished(suite);
        }
        Ok(closed)
    }

    fn send(&mut self, plain: &[u8]) {
        // With no buffer limit, this takes everything.
        let _ = self.tls.writer().write_all(plain);
    }

    fn close(&mut self) {
        self.tls.send_close_notify();
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        let start = out.len();
        while self.tls.wants_write() && self.tls.write_tls(out).is_ok_and(|n| n > 0) {}
        self.note(&out[start..]);
    }

    fn agreed(&self) -> Agreed {
        let suite = self.tls.negotiated_cipher_suite();
        let is_tls_1_3 = matches!(suite, Some(SupportedCipherSuite::Tls13(_)));
        let exported = || {
            let key = self.tls.export_keying_material([0; 32], b"EXPORTER-Channel-Binding", None);
            Some([&b"tls-exporter:"[..], &key.ok()?].concat())
        };
        let shown = self.tls.peer_certificates().and_then(<[_]>::first);
        Agreed {
            version: if is_tls_1_3 { "TLSv1.3" } else { "TLSv1.2" },
            cipher_suite: suite.and_then(|suite| suite.suite().as_str()).unwrap_or_default(),
            is_tls_1_3,
            fingerprint: shown.map(|certificate| Fingerprint::of(certificate)),
            server_name: match &self.tls {
                Connection::Server(server) => server.server_name().map(Into::into),
                Connection::Client(_) => None,
            },
            channel_binding: match is_tls_1_3 {
                true => exported(),
                false => self.client_finished.map(|finished| tls_unique(&finished)),
            },
        }
    }
}
