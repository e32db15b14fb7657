//! A connection that runs one request at a time, and waits for it.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlhop_capture::record::Nanos;
use sqlhop_tds::login7::Login7;
use sqlhop_tds::packet::{self, PacketType};
use sqlhop_tds::request::write;
use sqlhop_tds::token::{Decoder, EnvChange, Token};

use super::{Client, ClientError, Flight, Granted, Route, Server};
use crate::platform;

/// How often a wait asks whether to go on.
const PATIENCE_TICK: Duration = Duration::from_millis(100);

/// A [`Client`] with a socket.
pub struct Blocking {
    socket: TcpStream,
    client: Client,
    descriptor: u64,
    /// Response bytes that are not yet a whole packet.
    inbox: Vec<u8>,
    buffer: Vec<u8>,
}

impl Blocking {
    /// Logs in, following redirects.
    pub fn connect(server: &Arc<Server>, login: Login7, mars: bool) -> Result<Self, ClientError> {
        let mut route = server.route(login, mars);
        'redirected: loop {
            let socket = route.address.connect(server.connect_timeout)?;
            socket.set_read_timeout(Some(PATIENCE_TICK))?;
            socket.set_write_timeout(Some(server.connect_timeout))?;
            let client = Client::new(server.clone(), route)?;
            let buffer = vec![0; 1 << 16];
            let mut new = Self { socket, client, descriptor: 0, inbox: Vec::new(), buffer };
            let started = Instant::now();
            while new.client.granted().is_none() {
                if let Some(next) = new.turn(&mut || started.elapsed() < server.connect_timeout)? {
                    route = next;
                    continue 'redirected;
                }
            }
            return Ok(new);
        }
    }

    /// What the server agreed to at login.
    pub fn granted(&self) -> &Granted {
        &self.client.granted
    }

    /// The open transaction's, or 0.
    pub fn descriptor(&self) -> u64 {
        self.descriptor
    }

    /// The real path's round trip, where the system measures it.
    pub fn path_rtt(&self) -> Option<Nanos> {
        platform::path_rtt(&mio::net::TcpStream::from_std(self.socket.try_clone().ok()?))
    }

    /// Returns the number of rows, or the first error. It gives up once `patient` returns false,
    /// and the connection is then of no more use.
    pub fn batch(&mut self, sql: &str, patient: impl FnMut() -> bool) -> Result<u64, ClientError> {
        let request = write::batch(self.granted().dialect, self.descriptor, sql);
        self.send(PacketType::BATCH, 0, &request);
        let mut rows = 0;
        self.response(patient, |token| rows += u64::from(*token == Token::Row)).map(|()| rows)
    }

    /// Queues a message, with `reset` as the status bits of its first packet.
    pub fn send(&mut self, kind: PacketType, reset: u8, payload: &[u8]) {
        self.client.streams().send(0, kind, reset, payload);
    }

    /// Sends what is queued, and reads one response to its end.
    pub fn response(
        &mut self,
        mut patient: impl FnMut() -> bool,
        mut each: impl FnMut(&Token<'_>),
    ) -> Result<(), ClientError> {
        let (mut decoder, mut failure) = (Decoder::new(self.granted().dialect), None);
        loop {
            let whole = match packet::Header::parse(&self.inbox) {
                Err(sqlhop_tds::Error::Short { .. }) => None,
                header => Some(header?).filter(|h| usize::from(h.length) <= self.inbox.len()),
            };
            let Some(header) = whole else {
                self.turn(&mut patient)?;
                continue;
            };
            let payload = &self.inbox[packet::HEADER_LEN..header.length.into()];
            decoder.feed(payload, |token| {
                each(&token);
                match token {
                    Token::Error(error) if failure.is_none() => {
                        let message = error.text.to_string();
                        failure = Some(ClientError::Statement { number: error.number, message });
                    }
                    Token::EnvChange(EnvChange::Begin(new), _) => self.descriptor = new,
                    Token::EnvChange(
                        EnvChange::Commit | EnvChange::Rollback | EnvChange::Ended,
                        _,
                    ) => {
                        self.descriptor = 0;
                    }
                    _ => {}
                }
            })?;
            self.inbox.drain(..usize::from(header.length));
            if header.is_last() {
                return failure.map_or(Ok(()), Err);
            }
        }
    }

    /// Sends what there is to send, and reads once.
    fn turn(&mut self, patient: &mut impl FnMut() -> bool) -> Result<Option<Route>, ClientError> {
        let mut wire = Vec::new();
        while let Some(flight) = self.client.transmit() {
            match flight {
                Flight::Plain(plain) => self.client.encrypt(&plain, &mut wire),
                Flight::Handshake(bytes) => wire.extend(bytes),
            }
        }
        self.socket.write_all(&wire)?;
        if !patient() {
            return Err(ClientError::TimedOut);
        }
        let read = match self.socket.read(&mut self.buffer) {
            Ok(0) => return Err(ClientError::Closed),
            Ok(read) => read,
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => 0,
                _ => return Err(error.into()),
            },
        };
        let mut plain = Vec::new();
        self.client.decrypt(&self.buffer[..read], &mut plain)?;
        self.client.receive(&plain, |bytes| self.inbox.extend_from_slice(bytes))
    }
}
