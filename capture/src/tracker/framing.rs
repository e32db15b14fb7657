//! Cuts one direction of a connection into TDS packets, SMP frames and TLS records, and finds its
//! place again after a hole.

use sqlhop_tds::packet::{self, Header, PacketType};
use sqlhop_tds::smp;

use crate::record::Direction;

const TLS_HEADER_LEN: usize = 5;
/// The largest record that TLS 1.2 allows.
const MAX_TLS_RECORD: usize = (1 << 14) + 2048;
/// TLS 1.3 disguises an alert as data, but no TDS packet is so short.
const TLS13_ALERT_LEN: usize = 19;
/// An SMP header alone, under AES-GCM in TLS 1.2 and under TLS 1.3. No request or response is that
/// size, and taken as a turn it would add a round trip that nobody waited for.
const SMP_CONTROL_LENS: [usize; 2] = [40, 33];

pub(super) mod tls {
    pub const CHANGE_CIPHER: u8 = 20;
    pub const ALERT: u8 = 21;
    pub const HANDSHAKE: u8 = 22;
    pub const DATA: u8 = 23;
}

/// What a stretch of the stream is part of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Frame {
    Packet(Header),
    /// A TLS record, by its content type.
    Tls(u8),
    /// An SMP SYN, ACK or FIN.
    Control,
    /// The framing has been lost.
    #[default]
    Lost,
}

/// A stretch of one frame.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub frame: Frame,
    /// The MARS session, or 0.
    pub stream: u16,
    pub first: bool,
    pub last: bool,
    /// Its place in the stream, headers included.
    pub from: u64,
    pub to: u64,
    /// What it holds of the frame's payload, or `None` for a hole.
    pub body: Option<&'a [u8]>,
}

#[derive(Default)]
pub(super) struct Framer {
    direction: Direction,
    /// Bytes taken so far.
    pub offset: u64,
    /// The next frame's headers, so far.
    head: Vec<u8>,
    frame: Frame,
    stream: u16,
    /// Of the frame's payload.
    left: usize,
    lost: bool,
    /// The session and the window of the latest SMP header.
    window: Option<(u16, u32)>,
    /// By how many packets the latest SMP ACK opened its session's window, or 0.
    pub ack_step: u8,
}

enum Head {
    Needs(usize),
    Whole { frame: Frame, stream: u16, len: usize, payload: usize },
    Invalid,
}

impl Framer {
    /// `in_step` is false where the stream may start in the middle of a frame.
    pub fn new(direction: Direction, in_step: bool) -> Self {
        Self { direction, lost: !in_step, ..Self::default() }
    }

    /// Takes the next piece from `input`. `None` once it is used up.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        if input.is_empty() {
            return None;
        }
        if self.left > 0 {
            return Some(self.payload(input, 0, false));
        }
        // A sender's writes start with a frame, so that is where to look for one.
        if self.lost && !matches!(self.parse(input), Head::Whole { .. }) {
            return Some(self.lose(std::mem::take(input).len() as u64));
        }
        loop {
            let held = self.head.len();
            let bytes = if held == 0 { *input } else { &self.head[..] };
            match self.parse(bytes) {
                Head::Whole { frame, stream, len, payload } => {
                    if bytes[0] == smp::SMID
                        && let Ok(header) = smp::Header::parse(bytes)
                    {
                        self.follow_window(header);
                    }
                    *input = &input[len - held..];
                    self.offset += (len - held) as u64;
                    self.head.clear();
                    (self.frame, self.stream, self.left, self.lost) =
                        (frame, stream, payload, false);
                    return Some(self.payload(input, len, true));
                }
                Head::Needs(_) if input.is_empty() => return None,
                Head::Needs(len) => {
                    let (more, rest) = input.split_at((len - held).min(input.len()));
                    self.head.extend(more);
                    self.offset += more.len() as u64;
                    *input = rest;
                }
                Head::Invalid => return Some(self.lose(std::mem::take(input).len() as u64)),
            }
        }
    }

    /// Takes the next piece from a hole of `len` bytes.
    pub fn hole(&mut self, len: &mut u64) -> Option<Piece<'static>> {
        if *len == 0 {
            return None;
        }
        if self.left == 0 {
            return Some(self.lose(std::mem::take(len)));
        }
        let taken = (*len).min(self.left as u64);
        *len -= taken;
        Some(self.advance(taken as usize, 0, false, None))
    }

    fn follow_window(&mut self, header: smp::Header) {
        let before = self.window.replace((header.sid, header.window));
        if let Some((sid, window)) = before
            && (sid, smp::flags::ACK) == (header.sid, header.flags)
            && let step @ 1..=smp::INITIAL_WINDOW = header.window.wrapping_sub(window)
        {
            self.ack_step = step as u8;
        }
    }

    fn payload<'a>(&mut self, input: &mut &'a [u8], head: usize, first: bool) -> Piece<'a> {
        let (body, rest) = input.split_at(self.left.min(input.len()));
        *input = rest;
        self.advance(body.len(), head, first, Some(body))
    }

    fn advance<'a>(
        &mut self,
        len: usize,
        head: usize,
        first: bool,
        body: Option<&'a [u8]>,
    ) -> Piece<'a> {
        let from = self.offset - head as u64;
        self.left -= len;
        self.offset += len as u64;
        let (frame, stream) = (self.frame, self.stream);
        Piece { frame, stream, first, last: self.left == 0, from, to: self.offset, body }
    }

    fn lose(&mut self, len: u64) -> Piece<'static> {
        let from = self.offset - self.head.len() as u64;
        self.head.clear();
        (self.lost, self.window, self.offset) = (true, None, self.offset + len);
        let (frame, stream) = (Frame::Lost, self.stream);
        Piece { frame, stream, first: false, last: false, from, to: self.offset, body: None }
    }

    fn parse(&self, bytes: &[u8]) -> Head {
        match *bytes {
            [kind @ tls::CHANGE_CIPHER..=tls::DATA, 3, 0..=4, high, low, ..] => {
                let payload = usize::from(u16::from_be_bytes([high, low]));
                if payload > MAX_TLS_RECORD {
                    return Head::Invalid;
                }
                let frame = match (kind, payload) {
                    (tls::DATA, TLS13_ALERT_LEN) => Frame::Tls(tls::ALERT),
                    (tls::DATA, len) if SMP_CONTROL_LENS.contains(&len) => Frame::Control,
                    _ => Frame::Tls(kind),
                };
                Head::Whole { frame, stream: 0, len: TLS_HEADER_LEN, payload }
            }
            [tls::CHANGE_CIPHER..=tls::DATA, ..] if bytes.len() < TLS_HEADER_LEN => {
                Head::Needs(TLS_HEADER_LEN)
            }
            [smp::SMID, ..] if bytes.len() < smp::HEADER_LEN => Head::Needs(smp::HEADER_LEN),
            [smp::SMID, ..] => match smp::Header::parse(bytes) {
                Ok(header) if header.payload_len() == 0 => Head::Whole {
                    frame: Frame::Control,
                    stream: header.sid,
                    len: smp::HEADER_LEN,
                    payload: 0,
                },
                Ok(header) => self.packet(bytes, smp::HEADER_LEN, header.sid),
                Err(_) => Head::Invalid,
            },
            // A DATA frame may hold several packets, so the session stands until the next frame.
            _ => self.packet(bytes, 0, self.stream),
        }
    }

    fn packet(&self, bytes: &[u8], at: usize, stream: u16) -> Head {
        let len = at + packet::HEADER_LEN;
        let Some(raw) = bytes.get(at..len) else { return Head::Needs(len) };
        match Header::parse(raw) {
            Ok(header) if !self.lost || self.is_likely(header, raw) => Head::Whole {
                frame: Frame::Packet(header),
                stream,
                len,
                payload: header.payload_len(),
            },
            _ => Head::Invalid,
        }
    }

    /// Whether bytes at an unknown place are more likely a header than data.
    fn is_likely(&self, header: Header, raw: &[u8]) -> bool {
        const MIN_FULL_PACKET: u16 = 512;
        let known = match self.direction {
            Direction::ToServer => header.kind.is_request() || header.kind.is_login(),
            Direction::ToClient => {
                matches!(header.kind, PacketType::RESPONSE | PacketType::PRELOGIN)
            }
        };
        let sized = (MIN_FULL_PACKET..=0x8000).contains(&header.length) || header.is_last();
        let short_attention = header.kind != PacketType::ATTENTION || header.payload_len() == 0;
        // Only a message's first packet has the reset bits, and its id is 0 or 1.
        let status = header.status < 0x02 || header.status < 0x20 && header.id <= 1;
        known
            && sized
            && short_attention
            && status
            && header.length <= 0x8000
            && raw.last() == Some(&0)
    }
}
