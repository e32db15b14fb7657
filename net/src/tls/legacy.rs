//! TLS 1.0 to 1.2 with CBC and RSA suites, small keys and SHA-1, on OpenSSL. It is what SQL Server
//! 2016 and earlier may need, and is used only where the user asks for it.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::IpAddr;

use openssl::error::ErrorStack;
use openssl::ssl::{
    self, ErrorCode, Ssl, SslContext, SslMethod, SslOptions, SslStream, SslVersion,
};
use openssl::x509::{X509, X509VerifyResult};
use rustls::Error;

use super::engine::{Agreed, Engine, tls_unique};
use super::trust::system_roots;
use super::{Fingerprint, Trust, Untrusted};

/// Level 0 is what admits TLS 1.0, SHA-1 and 1,024-bit keys.
const CIPHERS: &str = "HIGH:!aNULL:!eNULL:!PSK:!SRP:@SECLEVEL=0";
/// `SSL_OP_LEGACY_SERVER_CONNECT`, for a server from before secure renegotiation (RFC 5746).
const LEGACY_SERVER_CONNECT: SslOptions = SslOptions::from_bits_retain(0x4);
/// The most that a record holds.
const MAX_RECORD: usize = 1 << 14;

#[derive(Clone)]
pub(super) struct Config {
    context: SslContext,
    trust: Trust,
}

impl Config {
    pub fn new(trust: &Trust) -> Result<Self, ErrorStack> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_cipher_list(CIPHERS)?;
        context.set_min_proto_version(Some(SslVersion::TLS1))?;
        context.set_max_proto_version(Some(SslVersion::TLS1_2))?;
        // SQL Server takes a record for a packet, and drops a client that sends an empty one.
        context.set_options(SslOptions::DONT_INSERT_EMPTY_FRAGMENTS);
        context.set_options(SslOptions::NO_TICKET | SslOptions::NO_RENEGOTIATION);
        context.set_options(LEGACY_SERVER_CONNECT);
        let roots = match trust {
            Trust::System => system_roots(),
            Trust::Ca(roots) => roots.as_slice(),
            Trust::Pin(_) | Trust::Any => &[],
        };
        for root in roots.iter().filter_map(|root| X509::from_der(root).ok()) {
            context.cert_store_mut().add_cert(root)?;
        }
        Ok(Self { context: context.build(), trust: trust.clone() })
    }
}

/// The records on their way in and out.
#[derive(Default)]
struct Records {
    incoming: VecDeque<u8>,
    outgoing: Vec<u8>,
}

impl Read for Records {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.incoming.is_empty() {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => self.incoming.read(buffer),
        }
    }
}

impl Write for Records {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A client.
pub(super) struct Legacy {
    stream: SslStream<Records>,
    trust: Trust,
    /// The handshake is over and the certificate has passed. Until then nothing is encrypted.
    accepted: bool,
}

impl Legacy {
    pub fn client(config: &Config, host: &str) -> Result<Self, Error> {
        let stream = || {
            let mut ssl = Ssl::new(&config.context)?;
            match host.parse::<IpAddr>() {
                Ok(ip) => ssl.param_mut().set_ip(ip)?,
                Err(_) => ssl.param_mut().set_host(host).and_then(|()| ssl.set_hostname(host))?,
            }
            ssl.set_connect_state();
            SslStream::new(ssl, Records::default())
        };
        let stream = stream().map_err(|error| failure(&error.into()))?;
        let mut client = Self { stream, trust: config.trust.clone(), accepted: false };
        client.handshake().map(|()| client)
    }

    fn handshake(&mut self) -> Result<(), Error> {
        match self.stream.do_handshake() {
            Err(error) if error.code() == ErrorCode::WANT_READ => return Ok(()),
            done => done.map_err(|error| failure(&error))?,
        }
        // OpenSSL has checked the chain and the name, and left the decision to its caller.
        let shown = self.certificate().ok_or(Error::NoCertificatesPresented)?;
        let reason = match (&self.trust, self.stream.ssl().verify_result()) {
            (Trust::Any, _) => None,
            (trust, _) if trust.pins(&shown) => None,
            (Trust::Pin(_), _) => Some(Untrusted::NOT_PINNED),
            (_, X509VerifyResult::OK) => None,
            (_, fault) => Some(fault.error_string()),
        };
        self.accepted = reason.is_none();
        reason.map_or(Ok(()), |reason| Err(Untrusted::error(reason.into(), &shown)))
    }

    fn certificate(&self) -> Option<Vec<u8>> {
        self.stream.ssl().peer_certificate()?.to_der().ok()
    }
}

fn failure(error: &ssl::Error) -> Error {
    let reason = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
    Error::Other(rustls::OtherError(std::sync::Arc::new(io::Error::other(
        reason.map_or_else(|| error.to_string(), Into::into),
    ))))
}

impl Engine for Legacy {
    fn is_handshaking(&self) -> bool {
        !self.accepted
    }

    fn receive(&mut self, records: &[u8], plain: &mut Vec<u8>) -> Result<bool, Error> {
        self.stream.get_mut().incoming.extend(records);
        if !self.accepted {
            self.handshake()?;
        }
        let mut buffer = [0; MAX_RECORD];
        while self.accepted {
            match self.stream.ssl_read(&mut buffer) {
                Ok(length) => plain.extend_from_slice(&buffer[..length]),
                Err(error) if error.code() == ErrorCode::WANT_READ => break,
                Err(error) if error.code() == ErrorCode::ZERO_RETURN => return Ok(true),
                Err(error) => return Err(failure(&error)),
            }
        }
        Ok(false)
    }

    fn send(&mut self, plain: &[u8]) {
        if self.accepted {
            // It fails only after the connection has, which `receive` has then reported.
            let _ = self.stream.write_all(plain);
        }
    }

    fn close(&mut self) {
        let _ = self.stream.shutdown();
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.stream.get_mut().outgoing);
    }

    fn agreed(&self) -> Agreed {
        let (ssl, mut finished) = (self.stream.ssl(), [0; 12]);
        let bound = ssl.finished(&mut finished) == finished.len();
        Agreed {
            version: ssl.version_str(),
            cipher_suite: ssl.current_cipher().map_or("", |cipher| cipher.name()),
            fingerprint: self.certificate().map(|shown| Fingerprint::of(&shown)),
            channel_binding: bound.then(|| tls_unique(&finished)),
            ..Agreed::default()
        }
    }
}
