//! PRELOGIN (2.2.6.5), and the encryption that its two messages agree on.

use std::fmt;

use crate::Error;
use crate::cursor::Cursor;

/// More options than there are ids means that the list is not one.
const MAX_OPTIONS: usize = 255;
const TERMINATOR: u8 = 0xFF;

/// Ids of the options.
pub mod option {
    pub const VERSION: u8 = 0x00;
    pub const ENCRYPTION: u8 = 0x01;
    pub const INSTANCE: u8 = 0x02;
    pub const THREAD_ID: u8 = 0x03;
    pub const MARS: u8 = 0x04;
    pub const TRACE_ID: u8 = 0x05;
    pub const FEDAUTH_REQUIRED: u8 = 0x06;
    pub const NONCE: u8 = 0x07;
}

/// Values of the encryption option.
pub mod encrypt {
    pub const OFF: u8 = 0x00;
    pub const ON: u8 = 0x01;
    pub const NOT_SUPPORTED: u8 = 0x02;
    pub const REQUIRED: u8 = 0x03;
    /// A bit beside the value: the client authenticates with a certificate.
    pub const CLIENT_CERTIFICATE: u8 = 0x80;
}

/// Options in the order sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prelogin(pub Vec<(u8, Vec<u8>)>);

impl Prelogin {
    /// From a whole message's payload.
    pub fn parse(payload: &[u8]) -> Result<Self, Error> {
        let mut c = Cursor::new(payload);
        let mut options = Vec::new();
        loop {
            let id = c.u8()?;
            if id == TERMINATOR {
                return Ok(Self(options));
            }
            if options.len() == MAX_OPTIONS {
                return Err(Error::TooLarge {
                    what: "PRELOGIN's option count",
                    limit: MAX_OPTIONS,
                });
            }
            let (offset, len) = (u16::from_be_bytes(c.array()?), u16::from_be_bytes(c.array()?));
            // An empty option's offset may point past the end.
            let offset = if len == 0 { 0 } else { offset.into() };
            options.push((id, Cursor::starting(payload, offset).take(len.into())?.to_vec()));
        }
    }

    /// A payload, without packet headers.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut offset = self.0.len() * 5 + 1;
        for (id, data) in &self.0 {
            out.push(*id);
            out.extend((offset as u16).to_be_bytes());
            out.extend((data.len() as u16).to_be_bytes());
            offset += data.len();
        }
        out.push(TERMINATOR);
        out.extend(self.0.iter().flat_map(|(_, data)| data));
        out
    }

    /// The data of one [`option`].
    pub fn get(&self, id: u8) -> Option<&[u8]> {
        self.0.iter().find(|o| o.0 == id).map(|o| o.1.as_slice())
    }

    /// Replaces an option, or adds it at the end.
    pub fn with(mut self, id: u8, data: &[u8]) -> Self {
        match self.0.iter_mut().find(|o| o.0 == id) {
            Some(option) => option.1 = data.to_vec(),
            None => self.0.push((id, data.to_vec())),
        }
        self
    }

    /// One of [`encrypt`], without the bits beside it.
    pub fn encryption(&self) -> u8 {
        let byte = self.get(option::ENCRYPTION).and_then(<[u8]>::first);
        byte.map_or(encrypt::NOT_SUPPORTED, |b| b & 0x03)
    }

    /// Whether MARS is asked for, or granted.
    pub fn mars(&self) -> bool {
        self.get(option::MARS) == Some(&[1])
    }
}

/// For a log: what is asked or granted, without names and ids.
impl fmt::Display for Prelogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(&[major, minor, high, low, ..]) = self.get(option::VERSION) {
            write!(f, "version {major}.{minor}.{}, ", u16::from_be_bytes([high, low]))?;
        }
        let encryption = match self.encryption() {
            encrypt::OFF => "off",
            encrypt::ON => "on",
            encrypt::REQUIRED => "required",
            _ => "not supported",
        };
        write!(f, "encryption {encryption}, MARS {}", if self.mars() { "on" } else { "off" })
    }
}

/// How much of a connection is encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Negotiated {
    Plain,
    LoginOnly,
    Full,
    /// One side needs what the other lacks, and will close.
    Mismatch,
}

/// What follows from the client's and the server's [`Prelogin::encryption`].
pub fn negotiated(client: u8, server: u8) -> Negotiated {
    use encrypt::{NOT_SUPPORTED, OFF, ON, REQUIRED};
    match (client, server) {
        (OFF | NOT_SUPPORTED, NOT_SUPPORTED) | (NOT_SUPPORTED, OFF) => Negotiated::Plain,
        (OFF, OFF) => Negotiated::LoginOnly,
        (OFF | ON | REQUIRED, ON | REQUIRED) => Negotiated::Full,
        _ => Negotiated::Mismatch,
    }
}
