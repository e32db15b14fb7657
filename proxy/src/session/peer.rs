//! One side of a login: bytes in, whole messages out.

use sqlhop_net::tls::{Channel, is_record};
use sqlhop_tds::packet::{self, Header, PacketType};

/// The largest login message, and the most that a peer may send ahead of its turn. LOGIN7 itself
/// is bounded at half of this.
pub(super) const MAX_LOGIN_MESSAGE: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Peer {
    /// As it came from the socket.
    pub raw: Vec<u8>,
    /// The start of a message, decrypted.
    pub plain: Vec<u8>,
    pub tls: Option<Channel>,
    /// How much of `plain` came encrypted.
    encrypted: usize,
}

pub(super) struct Message {
    pub header: Header,
    pub payload: Vec<u8>,
    /// With its packet headers.
    pub packets: Vec<u8>,
    pub wholly_encrypted: bool,
}

pub(super) enum Fault {
    NotTds,
    Tls(rustls::Error),
}

impl Peer {
    pub fn is_empty(&self) -> bool {
        self.raw.is_empty() && self.plain.is_empty()
    }

    /// Feeds the handshake, and returns how many bytes it took.
    pub fn handshake(&mut self) -> Result<usize, rustls::Error> {
        let Some(tls) = &mut self.tls else { return Ok(0) };
        let mut input = self.raw.as_slice();
        while !input.is_empty() && tls.is_handshaking() {
            tls.receive(&mut input, &mut self.plain)?;
        }
        let taken = self.raw.len() - input.len();
        self.raw.drain(..taken);
        Ok(taken)
    }

    /// The next message, if it is all here. Under login-only encryption some drivers encrypt the
    /// first packet and some the whole login, so each record or packet is told by its first byte.
    pub fn message(&mut self, kinds: &[PacketType], full: bool) -> Result<Option<Message>, Fault> {
        loop {
            if self.plain.first().is_some_and(|&kind| !kinds.contains(&PacketType(kind))) {
                return Err(Fault::NotTds);
            }
            match packet::read_message(&self.plain) {
                Ok((header, payload, length)) => {
                    let wholly_encrypted = std::mem::take(&mut self.encrypted) >= length;
                    let packets = self.plain.drain(..length).collect();
                    return Ok(Some(Message { header, payload, packets, wholly_encrypted }));
                }
                Err(sqlhop_tds::Error::Short { .. }) if self.plain.len() <= MAX_LOGIN_MESSAGE => {}
                Err(_) => return Err(Fault::NotTds),
            }
            let Some(&first) = self.raw.first() else { return Ok(None) };
            let may_be_record = self.plain.len() <= self.encrypted && is_record(first);
            match &mut self.tls {
                Some(tls) if full || tls.is_mid_record() || may_be_record => {
                    let mut input = self.raw.as_slice();
                    tls.receive(&mut input, &mut self.plain).map_err(Fault::Tls)?;
                    self.encrypted = self.plain.len();
                    self.raw.drain(..self.raw.len() - input.len());
                }
                _ => self.plain.append(&mut self.raw),
            }
        }
    }

    /// Appends `packets` for this peer, with the first `encrypted` of them a record each.
    pub fn send(&mut self, mut packets: &[u8], encrypted: usize, out: &mut Vec<u8>) {
        if let Some(tls) = &mut self.tls {
            for _ in 0..encrypted {
                let length = Header::parse(packets).map_or(usize::MAX, |h| h.length.into());
                let (packet, rest) = packets.split_at(length.min(packets.len()));
                if packet.is_empty() {
                    break;
                }
                tls.send(packet, out);
                packets = rest;
            }
        }
        out.extend(packets);
    }
}

impl Message {
    /// Packets like this message's own, for an edited payload.
    pub fn repack(&self, payload: &[u8]) -> Vec<u8> {
        let size = if self.header.is_last() { packet::DEFAULT_SIZE } else { 0 };
        let mut out = Vec::new();
        let size = size.max(self.header.length.into());
        packet::write_message(&mut out, self.header.kind, 0, payload, size);
        // Drivers take the session's id from the header of the login's response.
        for packet in out.chunks_mut(size) {
            if let Ok(header) = Header::parse(packet) {
                let header = Header { spid: self.header.spid, ..header };
                packet[..packet::HEADER_LEN].copy_from_slice(&header.encode());
            }
        }
        out
    }
}
