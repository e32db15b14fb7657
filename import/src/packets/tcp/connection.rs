//! One TCP connection. Each segment is met twice: once ahead of time, when its data is filed, and
//! once when its time comes, when all that can be handed on by then is.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use bytes::Bytes;
use sqlhop_capture::record::{CloseCause, Direction, Nanos};

use super::Event;
use super::resends::{Resends, Sent};
use super::rtt::RttMeter;
use super::stream::{Offset, Stream};
use crate::packets::segment::{ACK, FIN, RST, SYN, Segment};

/// A SYN repeated sooner than this was logged twice, not sent twice.
const SHORTEST_SYN_TIMEOUT: Nanos = 100_000_000;

/// What is left to do for a segment when its time comes.
#[derive(Clone, Copy)]
pub struct Step {
    pub at: Nanos,
    direction: Direction,
    ack: Option<Offset>,
    fin: Option<Offset>,
    reset: bool,
    /// Whether the sender's window is shut, where the segment says.
    shut: Option<bool>,
    /// How long the connection had stood still for want of delivery, and the segments resent.
    stall: Option<(Nanos, u64)>,
}

#[derive(Default)]
struct Side {
    stream: Stream,
    /// To this stream's receiver and back.
    rtt: RttMeter,
    syn: Option<(u32, Nanos)>,
    /// The highest acknowledgement whose time has come.
    acked: Option<Offset>,
    fin: Option<Offset>,
    missing: u64,
}

pub struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// By [`Direction`], and whether any segment of each was seen.
    sides: [Side; 2],
    seen: [bool; 2],
    pub last_seen: Nanos,
    /// A FIN or a reset has been filed.
    ending: bool,
    closing: Option<CloseCause>,
    last_spoke: Direction,
    shut_since: Option<Nanos>,
    resends: Resends,
}

impl Connection {
    pub fn new(client: SocketAddr, server: SocketAddr) -> Self {
        Self {
            client,
            server,
            sides: Default::default(),
            seen: [false; 2],
            last_seen: 0,
            ending: false,
            closing: None,
            last_spoke: Direction::ToClient,
            shut_since: None,
            resends: Resends::default(),
        }
    }

    fn side(&self, direction: Direction) -> &Side {
        &self.sides[direction as usize]
    }

    /// The side that travels in `direction`, and the other.
    fn sides_mut(&mut self, direction: Direction) -> (&mut Side, &mut Side) {
        let [to_server, to_client] = &mut self.sides;
        match direction {
            Direction::ToServer => (to_server, to_client),
            Direction::ToClient => (to_client, to_server),
        }
    }

    pub fn held(&self) -> usize {
        self.sides.iter().map(|side| side.stream.held).sum()
    }

    /// Frees what a closed connection does not need in order to know its stragglers.
    pub fn shrink(&mut self) {
        for side in &mut self.sides {
            side.rtt = RttMeter::default();
        }
    }

    pub fn has_data(&self) -> bool {
        self.sides.iter().any(|side| side.stream.seen_to.is_some())
    }

    pub fn is_midway(&self) -> bool {
        self.sides.iter().all(|side| side.syn.is_none())
    }

    pub fn is_one_way(&self) -> bool {
        self.seen.contains(&false)
    }

    /// Whether a FIN or a reset has had its time.
    pub fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub fn segments(&self) -> u64 {
        self.resends.segments
    }

    /// Bytes in no packet, leaving aside a direction that was not recorded at all.
    pub fn missing(&self) -> u64 {
        self.sides
            .iter()
            .zip(self.seen)
            .filter(|(_, seen)| *seen)
            .map(|(side, _)| side.missing)
            .sum()
    }

    /// The meter for the end that bytes travelling in `direction` reach.
    pub fn rtt(&self, direction: Direction) -> &RttMeter {
        &self.side(direction).rtt
    }

    /// Whether `segment` is of this connection, and not of a later one between the same ports.
    pub fn owns(&self, segment: &Segment, direction: Direction) -> bool {
        let (own, other) = (self.side(direction), self.side(direction.reverse()));
        if segment.has(SYN) {
            // Reordering can put a SYN after the data that follows it.
            let fits =
                (-i64::from(u16::MAX)..=0).contains(&own.stream.peek(segment.seq.wrapping_add(1)));
            return !self.ending && own.syn.map_or(fits, |(seq, _)| seq == segment.seq);
        }
        own.stream.is_near(segment.seq) && (!segment.has(ACK) || other.stream.is_near(segment.ack))
    }

    /// Whether `segment` has data beyond all that was seen in its direction.
    pub fn is_extended_by(&self, segment: &Segment, direction: Direction) -> bool {
        let stream = &self.side(direction).stream;
        stream.seen_to.is_none_or(|to| stream.peek(segment.seq) + i64::from(segment.len) > to)
    }

    /// Whether `segment` shows that bytes went unseen in both directions.
    pub fn skips_both_ways(&self, segment: &Segment, direction: Direction) -> bool {
        let beyond =
            |side: &Side, seq| side.stream.seen_to.is_some_and(|to| side.stream.peek(seq) > to + 1);
        segment.flags & (SYN | RST | ACK) == ACK
            && beyond(self.side(direction), segment.seq)
            && beyond(self.side(direction.reverse()), segment.ack)
    }

    /// Files a segment ahead of its time. Also says whether it only repeated data.
    pub fn file(&mut self, segment: &Segment, direction: Direction, data: &Bytes) -> (Step, bool) {
        let at = segment.at;
        self.last_seen = at;
        let ends = segment.has(FIN | RST) && !self.ending;
        self.ending |= ends;
        self.seen[direction as usize] = true;
        let (own, other) = self.sides_mut(direction);
        let syn = segment.has(SYN);
        let start = own.stream.locate(segment.seq.wrapping_add(syn.into()));
        if syn {
            match own.syn {
                None => {
                    own.syn = Some((segment.seq, at));
                    let lowest = own.stream.head().map_or(start, |head| head.0.min(start));
                    own.stream.next = own.stream.next.or(Some(lowest));
                    own.rtt.sent(start, at, true);
                }
                Some((_, first)) if at - first >= SHORTEST_SYN_TIMEOUT => {
                    own.rtt.forget_handshake()
                }
                Some(_) => {}
            }
        }
        let reset = segment.has(RST);
        let ack = (segment.has(ACK) && !reset).then(|| other.stream.locate(segment.ack));
        if let Some(ack) = ack {
            other.rtt.acknowledged(ack, at, segment.ttl);
        }
        let len = if reset { 0 } else { i64::from(segment.len) };
        // A keep-alive repeats the last byte sent, with any value, so it must not start a stream.
        let keep_alive =
            len == 1 && own.stream.next.map_or(own.stream.held == 0, |next| start < next);
        let mut repeated = false;
        if len > 0 && !keep_alive {
            if own.stream.seen_to.is_none_or(|to| start >= to) {
                own.rtt.sent(start + len, at, false);
            }
            own.stream.locate(segment.seq.wrapping_add(segment.len));
            repeated = !own.stream.insert(start, len, data, at, ack);
        }
        let fin = segment.has(FIN).then_some(start + len);
        let shut = (!syn && !reset).then_some(segment.window == 0);

        let mut stall = None;
        // A SYN takes up the sequence number before its stream's first byte.
        let numbers = NonZeroU32::new((len as u32).saturating_add(syn.into()));
        if let Some(len) = numbers.filter(|_| syn || !keep_alive) {
            let sent = Sent { at, start: start - i64::from(syn), len, ttl: segment.ttl };
            stall = self.resends.sent(direction, sent).map(|time| (time, 1));
        }
        if let Some(ack) = ack {
            self.resends.acknowledged(direction.reverse(), ack);
        }
        if ends && stall.is_none() {
            stall = self.resends.undelivered_at(at).map(|time| (time, 0));
        }
        (Step { at, direction, ack, fin, reset, shut, stall }, repeated)
    }

    /// Hands on whatever is still held, however late its time.
    pub fn flush(&mut self, emit: &mut dyn FnMut(Event)) {
        self.find_starts();
        self.drain(Nanos::MAX, emit);
    }

    /// Joined midway, a stream starts at the lowest point that anything refers to.
    fn find_starts(&mut self) {
        for side in self.sides.iter_mut().filter(|side| side.stream.next.is_none()) {
            let lowest = side.stream.head().map(|head| head.0);
            side.stream.next = lowest.into_iter().chain(side.acked).min();
        }
    }

    /// Hands on all that was known by the step's time. Gives a cause once the connection is over.
    pub fn advance(&mut self, step: &Step, emit: &mut dyn FnMut(Event)) -> Option<CloseCause> {
        let (own, other) = self.sides_mut(step.direction);
        own.fin = own.fin.or(step.fin);
        own.acked = own.acked.max(step.fin);
        other.acked = other.acked.max(step.ack);
        self.find_starts();
        if step.direction == Direction::ToServer {
            match (step.shut, self.shut_since) {
                (Some(true), None) => self.shut_since = Some(step.at),
                (Some(false), Some(since)) => {
                    self.shut_since = None;
                    emit(Event::Blocked(step.at - since));
                }
                _ => {}
            }
        }
        if let Some((time, resent)) = step.stall {
            emit(Event::Stalled { time, resent });
        }
        self.drain(step.at, emit);
        self.closing = self.closing.or(match (step.direction, step.reset, step.fin) {
            (Direction::ToServer, true, _) => Some(CloseCause::ClientReset),
            (Direction::ToClient, true, _) => Some(CloseCause::ServerReset),
            (Direction::ToServer, _, Some(_)) => Some(CloseCause::Client),
            (Direction::ToClient, _, Some(_)) => Some(CloseCause::Server),
            _ => None,
        });
        self.closing.filter(|_| self.held() == 0)
    }

    /// Hands on data and holes in the order in which the two ends must have met them: nothing
    /// goes before the bytes that it acknowledges.
    fn drain(&mut self, now: Nanos, emit: &mut dyn FnMut(Event)) {
        loop {
            // Where only holes are left to order, the ends are taken to have spoken in turn.
            let order = [self.last_spoke.reverse(), self.last_spoke];
            let ready = |d: &Direction| self.side(*d).stream.ready(now);
            let in_turn = |d: &Direction| {
                let received = self.side(d.reverse()).stream.next;
                ready(d).is_some_and(|piece| piece.ack.zip(received).is_none_or(|(a, r)| a <= r))
            };
            // It acknowledges a FIN, or each acknowledges the other, as a retransmission can.
            let waits_in_vain = |d: &Direction| {
                let awaited = self.side(d.reverse()).stream.ready(Nanos::MAX);
                ready(d).is_some() && awaited.is_none_or(|piece| piece.at <= now)
            };
            let earliest = |d: &Direction| ready(d).map(|piece| piece.at);
            let hole = |d: Direction| {
                let side = self.side(d);
                let acked = side.acked.map(|acked| acked.min(side.fin.unwrap_or(acked)));
                side.stream.hole(now, acked).map(|len| (d, len))
            };
            let direction = if let Some(d) = order.into_iter().filter(in_turn).min_by_key(earliest)
            {
                d
            } else if let Some((direction, len)) = order.into_iter().find_map(hole) {
                let side = self.sides_mut(direction).0;
                side.stream.next = side.stream.next.map(|next| next + len);
                side.missing += len as u64;
                self.last_spoke = direction;
                emit(Event::Missing(direction, len as u64));
                continue;
            } else if let Some(d) = order.into_iter().filter(waits_in_vain).min_by_key(earliest) {
                d
            } else {
                return;
            };
            let Some(piece) = self.sides_mut(direction).0.stream.pop() else { return };
            self.last_spoke = direction;
            let cut = piece.len as u64 - piece.data.len() as u64;
            emit(Event::Data { direction, data: piece.data, cut });
        }
    }
}
