//! Packets to messages and back, on one stream or on MARS's many.
//!
//! Requests run one at a time. Under MARS, a response that its client is not reading waits for the
//! window only until another request comes; then the rest of it is queued, so that the other can run.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlhop_tds::packet::{self, Header, PacketType, status};
use sqlhop_tds::{login7, smp};

use super::invalid;
use super::smp::Flow;
use super::transport::Transport;
use crate::engine::Client;

/// The longest request. Before login, the limit is LOGIN7's.
const MAX_MESSAGE: usize = 2 << 30;
/// The most that is queued for a MARS session whose client does not read.
const MAX_BACKLOG: usize = 1 << 30;
/// The longest SMP packet: one TDS packet, with its header.
const MAX_SMP_PACKET: usize = smp::HEADER_LEN + u16::MAX as usize;
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// A socket's time-out can be late by a tick, and by more the longer it is.
const TIMEOUT_SLACK: Duration = Duration::from_millis(20);

pub struct Message {
    pub kind: PacketType,
    /// The first packet's bits, and the last one's IGNORE.
    pub status: u8,
    pub payload: Vec<u8>,
    sid: u16,
}

struct Stream {
    flow: Flow,
    /// Less than a packet.
    unread: Vec<u8>,
    partial: Option<Message>,
}

pub struct Wire {
    pub transport: Transport,
    pub spid: u16,
    packet_size: usize,
    login_deadline: Option<Instant>,
    mars: bool,
    unread: Vec<u8>,
    partial: Option<Message>,
    streams: HashMap<u16, Stream>,
    messages: VecDeque<Message>,
    /// The stream being answered, and the id of its next packet.
    current: u16,
    packet_id: u8,
    /// Why nothing more will arrive.
    ended: Option<io::Error>,
}

impl Wire {
    pub fn new(socket: Arc<TcpStream>, spid: u16) -> io::Result<Self> {
        Ok(Self {
            transport: Transport::new(socket)?,
            spid,
            packet_size: packet::DEFAULT_SIZE,
            login_deadline: Some(Instant::now() + LOGIN_TIMEOUT),
            mars: false,
            unread: Vec::new(),
            partial: None,
            streams: HashMap::new(),
            messages: VecDeque::new(),
            current: 0,
            packet_id: 1,
            ended: None,
        })
    }

    pub fn logged_in(&mut self, packet_size: usize, mars: bool) {
        (self.packet_size, self.mars, self.login_deadline) = (packet_size, mars, None);
    }

    /// Waits for a whole message. What is sent next answers it.
    pub fn next_message(&mut self) -> io::Result<Message> {
        loop {
            if let Some(message) = self.messages.pop_front() {
                (self.current, self.packet_id) = (message.sid, 1);
                return Ok(message);
            }
            if let Some(error) = self.ended.take() {
                return Err(error);
            }
            match self.login_deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return Err(io::ErrorKind::TimedOut.into()),
                wait => self.listen(wait),
            }
        }
    }

    /// Sends the last of a response.
    pub fn finish(&mut self, mut tokens: Vec<u8>) -> io::Result<()> {
        self.put(&mut tokens, true)
    }

    fn listen(&mut self, wait: Option<Duration>) {
        if self.ended.is_none() {
            let received = self.transport.receive(&mut self.unread, wait);
            self.ended = received.and_then(|()| self.sort()).err();
        }
    }

    /// Turns what has arrived into messages.
    fn sort(&mut self) -> io::Result<()> {
        let limit = if self.login_deadline.is_some() { login7::MAX_LEN } else { MAX_MESSAGE };
        if !self.mars {
            return assemble(&mut self.unread, &mut self.partial, 0, limit, &mut self.messages);
        }
        let mut rest = self.unread.as_slice();
        while rest.len() >= smp::HEADER_LEN {
            let header = smp::Header::parse(rest).map_err(invalid)?;
            let (sid, length) = (header.sid, header.length as usize);
            if length > MAX_SMP_PACKET {
                return Err(invalid("an SMP packet is too long"));
            }
            let Some(packet) = rest.split_off(..length) else { break };
            if header.flags == smp::flags::SYN {
                self.streams.insert(
                    sid,
                    Stream { flow: Flow::new(sid), unread: Vec::new(), partial: None },
                );
            }
            let stream =
                self.streams.get_mut(&sid).ok_or_else(|| invalid("an unknown SMP session"))?;
            if header.flags == smp::flags::FIN {
                self.transport.put(&stream.flow.header(smp::flags::FIN, 0), &[]);
                self.streams.remove(&sid);
                continue;
            }
            stream.flow.receive(&header).map_err(invalid)?;
            stream.unread.extend(&packet[smp::HEADER_LEN..]);
            assemble(&mut stream.unread, &mut stream.partial, sid, limit, &mut self.messages)?;
            release(&mut stream.flow, &mut self.transport);
        }
        self.unread.drain(..self.unread.len() - rest.len());
        self.transport.flush()
    }

    /// Sends whole packets from the front of `tokens`, or all of it if that ends the response.
    fn put(&mut self, tokens: &mut Vec<u8>, last: bool) -> io::Result<()> {
        let room = self.packet_size - packet::HEADER_LEN;
        let len = if last { tokens.len() } else { tokens.len().saturating_sub(1) / room * room };
        let mut bodies = tokens[..len].chunks(room).peekable();
        while let Some(body) = bodies.next() {
            let header = Header {
                kind: PacketType::RESPONSE,
                status: if last && bodies.peek().is_none() { status::END_OF_MESSAGE } else { 0 },
                length: (packet::HEADER_LEN + body.len()) as u16,
                spid: self.spid,
                id: self.packet_id,
            };
            self.packet_id = self.packet_id.wrapping_add(1);
            if !self.mars {
                self.transport.put(&header.encode(), body);
            } else if let Some(stream) = self.streams.get_mut(&self.current) {
                stream.flow.queue([&header.encode(), body].concat());
                release(&mut stream.flow, &mut self.transport);
            }
        }
        tokens.drain(..len);
        self.transport.flush()
    }

    fn is_wanted(&self) -> bool {
        let cancels = |m: &Message| m.sid == self.current && m.kind == PacketType::ATTENTION;
        let closed =
            self.mars && (self.ended.is_some() || !self.streams.contains_key(&self.current));
        !closed && !self.messages.iter().any(cancels)
    }

    fn must_wait_for_window(&self) -> bool {
        let backlog = self.streams.get(&self.current).map_or(0, |stream| stream.flow.backlog());
        backlog > 0 && (self.messages.is_empty() || backlog * self.packet_size > MAX_BACKLOG)
    }
}

impl Client for Wire {
    fn send(&mut self, tokens: &mut Vec<u8>) -> bool {
        if let Err(error) = self.put(tokens, false) {
            self.ended = Some(error);
            return false;
        }
        if !self.mars {
            self.listen(Some(Duration::ZERO));
        }
        while self.is_wanted() && self.must_wait_for_window() {
            self.listen(None);
        }
        self.is_wanted()
    }

    fn pause(&mut self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        let left = || deadline.saturating_duration_since(Instant::now());
        self.listen(Some(Duration::ZERO));
        while self.is_wanted() && self.ended.is_none() {
            if left() <= 2 * TIMEOUT_SLACK {
                std::thread::sleep(left());
                return true;
            }
            self.listen(Some(TIMEOUT_SLACK));
        }
        false
    }
}

fn release(flow: &mut Flow, transport: &mut Transport) {
    while let Some((header, packet)) = flow.next() {
        transport.put(&header, &packet);
    }
}

/// Moves whole packets from `unread` to `partial`, and whole messages on to `messages`.
fn assemble(
    unread: &mut Vec<u8>,
    partial: &mut Option<Message>,
    sid: u16,
    limit: usize,
    messages: &mut VecDeque<Message>,
) -> io::Result<()> {
    let mut rest = unread.as_slice();
    while rest.len() >= packet::HEADER_LEN {
        let header = Header::parse(rest).map_err(invalid)?;
        let Header { kind, status, .. } = header;
        if !kind.is_login() && !kind.is_request() {
            return Err(invalid("bytes that are not TDS"));
        }
        let Some(packet) = rest.split_off(..usize::from(header.length)) else { break };
        // An attention in the middle of a message takes its place.
        partial.take_if(|message| message.kind != kind);
        let message = partial.get_or_insert(Message { kind, status, payload: Vec::new(), sid });
        message.status |= status & status::IGNORE;
        message.payload.extend(&packet[packet::HEADER_LEN..]);
        if message.payload.len() > limit {
            return Err(invalid("a message is too long"));
        }
        messages.extend(partial.take_if(|_| header.is_last()));
    }
    unread.drain(..unread.len() - rest.len());
    Ok(())
}
