//! One end of a TLS connection, as TDS carries it. It owns no socket.

use rustls::{Error, ServerConfig};
use sqlhop_tds::packet::{self, Header, PacketType};

use super::engine::{Agreed, Engine};
use super::modern::Modern;
use super::{Connector, Framing};

const RECORD_HEADER_LEN: usize = 5;

/// Whether a first byte opens a TLS record. No TDS packet type is in that range.
pub fn is_record(first: u8) -> bool {
    (0x14..=0x17).contains(&first)
}

/// Give it what the peer sent, with [`receive`](Self::receive); then send the peer what
/// [`flush`](Self::flush) gives. A client flushes first.
pub struct Channel {
    tls: Box<dyn Engine>,
    wrap_out: bool,
    wrapped: bool,
    packet: Frame<{ packet::HEADER_LEN }>,
    record: Frame<RECORD_HEADER_LEN>,
    peer_closed: bool,
}

/// A place in a stream of frames that have `N`-byte headers.
struct Frame<const N: usize> {
    header: [u8; N],
    filled: usize,
    body_left: usize,
}

impl<const N: usize> Frame<N> {
    const START: Self = Self { header: [0; N], filled: 0, body_left: 0 };

    /// Takes header bytes from `input`, and returns the header once it is whole.
    fn fill(&mut self, input: &mut &[u8]) -> Option<[u8; N]> {
        let bytes = take(input, N - self.filled);
        self.header[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled = (self.filled + bytes.len()) % N;
        (self.filled == 0 && !bytes.is_empty()).then_some(self.header)
    }

    fn is_open(&self) -> bool {
        self.filled > 0 || self.body_left > 0
    }
}

fn take<'a>(input: &mut &'a [u8], most: usize) -> &'a [u8] {
    input.split_off(..most.min(input.len())).unwrap_or_default()
}

impl Channel {
    /// `host` goes in SNI, and is what the certificate is checked against.
    pub fn client(connector: &Connector, host: &str) -> Result<Self, Error> {
        Ok(Self::new(connector.start(host)?, connector.framing))
    }

    /// For a connection that was accepted.
    pub fn server(config: &ServerConfig, framing: Framing) -> Result<Self, Error> {
        Ok(Self::new(Box::new(Modern::server(config)?), framing))
    }

    fn new(tls: Box<dyn Engine>, framing: Framing) -> Self {
        let wrapped = framing == Framing::Prelogin;
        let (packet, record) = (Frame::START, Frame::START);
        Self { tls, wrap_out: wrapped, wrapped, packet, record, peer_closed: false }
    }

    /// True until the packet that carries the handshake's end has been read to its own.
    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking() || self.packet.is_open()
    }

    /// Whether part of a record has been received, and the rest has not.
    pub fn is_mid_record(&self) -> bool {
        self.record.is_open()
    }

    /// Whole once the handshake is over.
    pub fn agreed(&self) -> Agreed {
        self.tls.agreed()
    }

    /// Whether the peer sent its closing alert.
    pub fn peer_closed(&self) -> bool {
        self.peer_closed
    }

    /// Takes from `input` up to the end of one record, and appends its contents to `plain`. Call
    /// it until `input` is empty. It stops at each record because plain packets may follow one.
    pub fn receive(&mut self, input: &mut &[u8], plain: &mut Vec<u8>) -> Result<(), Error> {
        if !(self.wrapped && self.is_handshaking()) {
            return self.receive_bare(input, plain);
        }
        if self.packet.body_left == 0 {
            let Some(header) = self.packet.fill(input) else { return Ok(()) };
            // Servers before TDS 7.2 wrap their side as a response.
            self.packet.body_left = Header::parse(&header)
                .ok()
                .filter(|header| matches!(header.kind, PacketType::PRELOGIN | PacketType::RESPONSE))
                .ok_or(Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType))?
                .payload_len();
        }
        let mut body = take(input, self.packet.body_left);
        self.packet.body_left -= body.len();
        while !body.is_empty() {
            self.receive_bare(&mut body, plain)?;
        }
        Ok(())
    }

    fn receive_bare(&mut self, input: &mut &[u8], plain: &mut Vec<u8>) -> Result<(), Error> {
        let whole = *input;
        if self.record.body_left == 0
            && let Some([.., high, low]) = self.record.fill(input)
        {
            self.record.body_left = u16::from_be_bytes([high, low]).into();
        }
        self.record.body_left -= take(input, self.record.body_left).len();
        if !self.peer_closed {
            self.peer_closed = self.tls.receive(&whole[..whole.len() - input.len()], plain)?;
        }
        Ok(())
    }

    /// Appends whatever TLS itself has to say: a handshake flight or an alert.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        let start = out.len();
        self.tls.flush(out);
        if self.wrap_out && out.len() > start {
            let flight = out.split_off(start);
            packet::write_message(out, PacketType::PRELOGIN, 0, &flight, packet::DEFAULT_SIZE);
        }
        self.wrap_out &= self.tls.is_handshaking();
    }

    /// Appends `plain` as one record, or as several if it is over 16 kB. Give it a packet at a
    /// time: some peers expect no record to be larger than the packet size.
    pub fn send(&mut self, plain: &[u8], out: &mut Vec<u8>) {
        self.flush(out);
        self.tls.send(plain);
        self.flush(out);
    }

    /// Appends the closing alert.
    pub fn close(&mut self, out: &mut Vec<u8>) {
        self.tls.close();
        self.flush(out);
    }
}
