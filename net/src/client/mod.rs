//! A small TDS client: it logs in, and then carries requests that someone else has made.
//!
//! [`Client`] owns no socket, so that live replay can put the link between it and the wire.
//! [`Blocking`] is one with a socket, for scripts.

mod blocking;
mod error;
mod login;
mod streams;

use std::collections::VecDeque;
use std::sync::Arc;

use sqlhop_capture::record::Encryption;
use sqlhop_tds::login7::Login7;
use sqlhop_tds::packet::{self, PacketType};
use sqlhop_tds::prelogin::{self, Negotiated, Prelogin, encrypt, option};
use sqlhop_tds::smp;
use tracing::debug;

pub use blocking::Blocking;
pub use error::ClientError;
pub use login::{Granted, Route, Server, default_login};
pub use streams::{Streams, acknowledges_every};

use crate::Encrypt;
use crate::tls::{Channel, Framing};

/// The most that is held of a server's answer to PRELOGIN or LOGIN7.
const MAX_LOGIN_RESPONSE: usize = 1 << 20;

/// Bytes for the server.
pub enum Flight {
    /// TDS, to be given to [`Client::encrypt`].
    Plain(Vec<u8>),
    /// Part of the TLS handshake, ready for the wire.
    Handshake(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Prelogin,
    Login,
    Ready,
}

/// One connection. Incoming bytes go through [`decrypt`](Self::decrypt) and then
/// [`receive`](Self::receive); outgoing ones come from [`transmit`](Self::transmit) and go through
/// [`encrypt`](Self::encrypt). Any delay belongs between the two of each pair.
pub struct Client {
    server: Arc<Server>,
    route: Route,
    stage: Stage,
    encryption: Encryption,
    tls: Option<Channel>,
    /// The login's messages that wait for the TLS handshake or for `transmit`.
    queued: VecDeque<Vec<u8>>,
    inbox: Vec<u8>,
    streams: Streams,
    granted: Granted,
}

impl Client {
    /// Ready to speak, once a socket to the route's address is open.
    pub fn new(server: Arc<Server>, route: Route) -> Result<Self, ClientError> {
        let mut client = Self {
            server,
            route,
            stage: Stage::Prelogin,
            encryption: Encryption::Unknown,
            tls: None,
            queued: VecDeque::new(),
            inbox: Vec::new(),
            streams: Streams::new(packet::DEFAULT_SIZE, false),
            granted: Granted::default(),
        };
        if client.server.encrypt == Encrypt::Strict {
            client.start_tls(Encryption::Strict)?;
        }
        let prelogin = Prelogin::default()
            .with(option::VERSION, &[0; 6])
            .with(option::ENCRYPTION, &[client.asked_encryption()])
            .with(option::INSTANCE, &[0])
            .with(option::THREAD_ID, &[0; 4])
            .with(option::MARS, &[client.route.mars.into()]);
        debug!("pre-login to the server: {prelogin}");
        client.queue(PacketType::PRELOGIN, &prelogin.encode());
        Ok(client)
    }

    /// Unknown until the server has answered PRELOGIN.
    pub fn encryption(&self) -> Encryption {
        self.encryption
    }

    /// What the server agreed to, once it has accepted the login and not redirected it.
    pub fn granted(&self) -> Option<&Granted> {
        (self.stage == Stage::Ready).then_some(&self.granted)
    }

    /// Where requests are written, once the login is [granted](Self::granted).
    pub fn streams(&mut self) -> &mut Streams {
        &mut self.streams
    }

    /// The next bytes for the server, if there are any.
    pub fn transmit(&mut self) -> Option<Flight> {
        if self.stage == Stage::Ready {
            return Some(self.streams.take()).filter(|out| !out.is_empty()).map(Flight::Plain);
        }
        if let Some(tls) = &mut self.tls {
            let mut flight = Vec::new();
            tls.flush(&mut flight);
            if !flight.is_empty() {
                return Some(Flight::Handshake(flight));
            }
            if tls.is_handshaking() {
                return None;
            }
        }
        self.queued.pop_front().map(Flight::Plain)
    }

    /// Appends `plain` to `wire`, a record for each packet if TLS is on.
    pub fn encrypt(&mut self, plain: &[u8], wire: &mut Vec<u8>) {
        let Some(tls) = &mut self.tls else { return wire.extend_from_slice(plain) };
        let frame = self.granted.packet_size.max(packet::HEADER_LEN)
            + if self.granted.mars { smp::HEADER_LEN } else { 0 };
        let size = if self.stage == Stage::Ready { frame } else { packet::DEFAULT_SIZE };
        plain.chunks(size).for_each(|chunk| tls.send(chunk, wire));
    }

    /// Appends the TDS in `wire` to `plain`, and returns how many bytes were TLS handshake.
    pub fn decrypt(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> Result<usize, ClientError> {
        let mut handshake = 0;
        while !wire.is_empty() {
            let login_only = self.encryption == Encryption::LoginOnly;
            let Some(tls) = self.tls.as_mut().filter(|tls| !login_only || tls.is_handshaking())
            else {
                plain.extend_from_slice(wire);
                break;
            };
            let (before, handshaking) = (wire.len(), tls.is_handshaking());
            tls.receive(&mut wire, plain)?;
            if handshaking && !tls.is_handshaking() {
                debug!("TLS with the server: {}", tls.agreed());
            }
            handshake += if handshaking { before - wire.len() } else { 0 };
        }
        Ok(handshake)
    }

    /// Takes what [`Self::decrypt`] gave. Responses after the login go to `each`, as TDS packets.
    /// A route comes back where the server sends the client elsewhere: connect there instead.
    pub fn receive(
        &mut self,
        plain: &[u8],
        each: impl FnMut(&[u8]),
    ) -> Result<Option<Route>, ClientError> {
        if self.stage == Stage::Ready {
            return self.streams.receive(plain, each).map(|()| None);
        }
        self.inbox.extend_from_slice(plain);
        let foreign = self.inbox.first().is_some_and(|&kind| kind != PacketType::RESPONSE.0);
        if foreign || self.inbox.len() > MAX_LOGIN_RESPONSE {
            return Err(ClientError::NotTds);
        }
        let (_, payload, taken) = match packet::read_message(&self.inbox) {
            Err(sqlhop_tds::Error::Short { .. }) => return Ok(None),
            message => message?,
        };
        self.inbox.drain(..taken);
        if self.stage == Stage::Prelogin {
            return self.log_in(&Prelogin::parse(&payload)?).map(|()| None);
        }
        if let Some(routing) = self.granted.read(&payload, &self.route.login)? {
            debug!(to = ?routing.server, routing.port, "redirected");
            return self.route.follow(routing).map(Some);
        }
        if self.encryption == Encryption::LoginOnly {
            self.tls = None;
        }
        self.streams = Streams::new(self.granted.packet_size, self.granted.mars);
        self.streams.ack_every = acknowledges_every(&self.route.login.library);
        debug!(server = ?self.granted.program, "login accepted");
        self.stage = Stage::Ready;
        Ok(None)
    }

    fn asked_encryption(&self) -> u8 {
        if self.server.encrypt == Encrypt::Optional { encrypt::OFF } else { encrypt::ON }
    }

    fn log_in(&mut self, answer: &Prelogin) -> Result<(), ClientError> {
        debug!("pre-login from the server: {answer}");
        if self.encryption != Encryption::Strict {
            match prelogin::negotiated(self.asked_encryption(), answer.encryption()) {
                Negotiated::Plain => self.encryption = Encryption::None,
                Negotiated::LoginOnly => self.start_tls(Encryption::LoginOnly)?,
                Negotiated::Full => self.start_tls(Encryption::Full)?,
                Negotiated::Mismatch => return Err(ClientError::NoEncryption),
            }
        }
        self.granted.mars = self.route.mars && answer.mars();
        let login: Login7 = self.server.sign(&self.route, self.encryption);
        debug!(encryption = ?self.encryption, "login to the server: {login}");
        let payload = login.encode()?;
        // Under login-only encryption, a second packet would have to go in clear.
        if payload.len() > packet::DEFAULT_SIZE - packet::HEADER_LEN {
            return Err(ClientError::LoginTooLong);
        }
        self.queue(PacketType::LOGIN7, &payload);
        self.stage = Stage::Login;
        Ok(())
    }

    fn start_tls(&mut self, encryption: Encryption) -> Result<(), ClientError> {
        let framing =
            if encryption == Encryption::Strict { Framing::Strict } else { Framing::Prelogin };
        let (config, name) = self.server.tls(encryption, &self.route);
        self.tls = Some(Channel::client(config, name, framing)?);
        self.encryption = encryption;
        Ok(())
    }

    fn queue(&mut self, kind: PacketType, payload: &[u8]) {
        let mut message = Vec::new();
        packet::write_message(&mut message, kind, 0, payload, packet::DEFAULT_SIZE);
        self.queued.push_back(message);
    }
}
