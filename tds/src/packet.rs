//! The 8-byte packet header (2.2.3), and messages cut into packets.

use crate::Error;

/// The bytes before each packet's payload.
pub const HEADER_LEN: usize = 8;
/// The size in force until the login response grants another.
pub const DEFAULT_SIZE: usize = 4096;

/// The kind of message that a packet is part of (2.2.3.1.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PacketType(pub u8);

impl PacketType {
    /// An SQL batch.
    pub const BATCH: Self = Self(0x01);
    /// One or more procedure calls.
    pub const RPC: Self = Self(0x03);
    /// All that a server sends.
    pub const RESPONSE: Self = Self(0x04);
    /// Cancels the running request.
    pub const ATTENTION: Self = Self(0x06);
    /// The rows of a bulk load.
    pub const BULK: Self = Self(0x07);
    /// An access token, after the server has said where to get one.
    pub const FEDAUTH_TOKEN: Self = Self(0x08);
    /// A transaction-manager request.
    pub const TRANSACTION: Self = Self(0x0E);
    /// The login itself.
    pub const LOGIN7: Self = Self(0x10);
    /// A later step of Windows authentication.
    pub const SSPI: Self = Self(0x11);
    /// The first message, and the TLS handshake that follows it.
    pub const PRELOGIN: Self = Self(0x12);

    /// Whether a client sends it to log in. Such a message may hold credentials.
    pub fn is_login(self) -> bool {
        matches!(self, Self::PRELOGIN | Self::LOGIN7 | Self::SSPI | Self::FEDAUTH_TOKEN)
    }

    /// Whether a client sends it once logged in.
    pub fn is_request(self) -> bool {
        matches!(self, Self::BATCH | Self::RPC | Self::ATTENTION | Self::BULK | Self::TRANSACTION)
    }
}

/// Bits of [`Header::status`].
pub mod status {
    pub const END_OF_MESSAGE: u8 = 0x01;
    pub const IGNORE: u8 = 0x02;
    pub const RESET: u8 = 0x08;
    pub const RESET_KEEP_TRANSACTION: u8 = 0x10;
}

/// A packet's header (2.2.3.1). Its length counts the header too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub kind: PacketType,
    pub status: u8,
    /// Includes the header.
    pub length: u16,
    pub spid: u16,
    pub id: u8,
}

impl Header {
    /// From the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let &[kind, status, l0, l1, s0, s1, id, _] =
            bytes.first_chunk().ok_or(Error::Short { needed: HEADER_LEN })?;
        let length = u16::from_be_bytes([l0, l1]);
        if usize::from(length) < HEADER_LEN {
            return Err(Error::Invalid { what: "the packet length", offset: 2 });
        }
        Ok(Self { kind: PacketType(kind), status, length, spid: u16::from_be_bytes([s0, s1]), id })
    }

    /// As on the wire.
    pub fn encode(&self) -> [u8; HEADER_LEN] {
        let ([l0, l1], [s0, s1]) = (self.length.to_be_bytes(), self.spid.to_be_bytes());
        [self.kind.0, self.status, l0, l1, s0, s1, self.id, 0]
    }

    /// The bytes that follow the header.
    pub fn payload_len(&self) -> usize {
        usize::from(self.length).saturating_sub(HEADER_LEN)
    }

    /// Whether it ends its message.
    pub fn is_last(&self) -> bool {
        self.status & status::END_OF_MESSAGE != 0
    }
}

/// Appends `payload` as packets of `packet_size`, with `first_status` (the reset bits) on the first.
pub fn write_message(
    out: &mut Vec<u8>,
    kind: PacketType,
    first_status: u8,
    payload: &[u8],
    packet_size: usize,
) {
    let room = packet_size.clamp(HEADER_LEN + 1, u16::MAX.into()) - HEADER_LEN;
    let mut header = Header { kind, status: first_status, id: 1, ..Header::default() };
    let mut rest = payload;
    loop {
        let (body, after) = rest.split_at(rest.len().min(room));
        header.length = (HEADER_LEN + body.len()) as u16;
        if after.is_empty() {
            header.status |= status::END_OF_MESSAGE;
        }
        out.extend(header.encode());
        out.extend(body);
        if after.is_empty() {
            return;
        }
        (rest, header.status, header.id) = (after, 0, header.id.wrapping_add(1));
    }
}

/// Joins the packets of the message that `bytes` starts with. Gives its first header, its payload
/// and the number of bytes that it took, or [`Error::Short`] until it is all there.
pub fn read_message(bytes: &[u8]) -> Result<(Header, Vec<u8>, usize), Error> {
    let mut cursor = crate::cursor::Cursor::new(bytes);
    let first = Header::parse(bytes)?;
    let mut payload = Vec::new();
    loop {
        let header = Header::parse(cursor.take(HEADER_LEN)?)?;
        payload.extend(cursor.take(header.payload_len())?);
        if header.is_last() {
            return Ok((first, payload, cursor.at()));
        }
    }
}
