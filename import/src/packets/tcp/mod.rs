//! Turns TCP segments into each connection's bytes, in order, with the holes named.
//!
//! Segments are filed up to [`LOOKAHEAD`] before their time comes. So when a hole is met, it is
//! already known whether a late segment will fill it, and every event is given in order of time.

mod connection;
mod dials;
mod resends;
mod routes;
mod rtt;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::net::SocketAddr;

use bytes::Bytes;
use foldhash::HashMap;

use self::connection::{Connection, Step};
use self::dials::Dials;
use self::routes::Routes;
use super::limits::{LOOKAHEAD, MAX_CONNECTIONS, MAX_LOOKAHEAD_BYTES};
use super::segment::{RST, SYN, Segment};
use sqlhop_capture::record::{CloseCause, ConnId, Direction, Nanos, Path, Unanswered};

/// How soon a packet is logged again after a NAT on the same machine has rewritten it.
const NAT_DELAY: Nanos = 10_000_000;
/// First segments kept to compare a new connection's with.
const MAX_FIRST_SEGMENTS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Opened {
        client: SocketAddr,
        server: SocketAddr,
        midway: bool,
        path: Path,
    },
    /// A segment's new bytes, followed by `cut` more that were not kept.
    Data {
        direction: Direction,
        data: Bytes,
        cut: u64,
    },
    /// Bytes of which no segment was seen.
    Missing(Direction, u64),
    /// The client's window was shut for this long.
    Blocked(Nanos),
    /// Nothing has got through for `time`, and `resent` segments were sent again.
    Stalled {
        time: Nanos,
        resent: u64,
    },
    /// Before it opened this connection, the client dialled another address in vain.
    Unanswered(Unanswered),
    Closed {
        cause: CloseCause,
        path: Path,
        one_way: bool,
        missing: u64,
        rtt_is_upper_bound: bool,
        /// Those with data.
        segments: u64,
        /// A FIN or a reset was seen, so the event's time is that of the close.
        was_seen: bool,
    },
    /// The recording of every connection broke off from the event's time until this one.
    Gap(Nanos),
    /// It is the last event, and some file was cut short or damaged.
    Damaged,
}

pub type Events = Vec<(ConnId, Nanos, Event)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Nothing has been said of it yet. One that never carries data stays so.
    Unannounced,
    Open,
    /// Another connection's packets again, with their addresses rewritten. It is never announced.
    Translated,
    /// Remembered, so that its stragglers do not pass for a new connection.
    Closed,
}

struct Entry {
    tcp: Connection,
    phase: Phase,
    /// Set when it is announced, so that a capture's connections are numbered without holes.
    id: ConnId,
    /// Kept until it is announced.
    unanswered: Option<Box<Unanswered>>,
}

enum Task {
    Advance(u64, Step),
    /// Its ports have been taken by a new connection, or the recording has ended.
    Retire(u64, CloseCause),
    Gap(Nanos),
}

#[derive(Default)]
pub struct Reassembler {
    by_ends: HashMap<(SocketAddr, SocketAddr), u64>,
    entries: HashMap<u64, Box<Entry>>,
    keys: u64,
    announced: u64,
    tasks: VecDeque<(Nanos, Task)>,
    held: usize,
    /// The time of the last segment filed, and of the last task done.
    latest: Nanos,
    now: Nanos,
    first_segments: VecDeque<Segment>,
    routes: Routes,
    dials: Dials,
    /// Segments whose data had all been seen before.
    pub repeated: u64,
    /// Open connections that were let go at [`MAX_CONNECTIONS`].
    pub evicted: u64,
}

impl Reassembler {
    /// Takes the next segment, whose time must not be before the last one's. `after_break` says
    /// that the recording may have stopped for a while just before it.
    pub fn push(
        &mut self,
        segment: &Segment,
        direction: Direction,
        data: &Bytes,
        after_break: bool,
        out: &mut Events,
    ) {
        if self.entries.len() >= MAX_CONNECTIONS {
            self.evict(out);
        }
        let previous = std::mem::replace(&mut self.latest, segment.at);
        let unanswered = self.dials.note(segment, direction);
        if let Some(key) = self.key_for(segment, direction)
            && let Some(entry) = self.entries.get_mut(&key)
        {
            if after_break && entry.tcp.skips_both_ways(segment, direction) {
                self.tasks.push_back((previous, Task::Gap(segment.at)));
            }
            if let Some(dial) = unanswered {
                entry.unanswered = Some(Box::new(dial));
            }
            let before = entry.tcp.held();
            let (step, repeated) = entry.tcp.file(segment, direction, data);
            self.held += entry.tcp.held() - before;
            self.repeated += u64::from(repeated);
            self.tasks.push_back((segment.at, Task::Advance(key, step)));
        }
        while self
            .tasks
            .front()
            .is_some_and(|(at, _)| segment.at - at > LOOKAHEAD || self.is_full())
        {
            self.run_task(out);
        }
    }

    /// Hands on a little of what is left after the last segment. False once all has been.
    pub fn finish(&mut self, out: &mut Events) -> bool {
        if self.tasks.is_empty() {
            let mut keys: Vec<u64> = self.entries.keys().copied().collect();
            keys.sort_unstable();
            for key in keys {
                self.tasks.push_back((self.now, Task::Retire(key, CloseCause::RecordingEnded)));
            }
        }
        self.run_task(out);
        !self.tasks.is_empty() || !self.entries.is_empty()
    }

    fn is_full(&self) -> bool {
        self.held + self.tasks.len() * size_of::<(Nanos, Task)>() > MAX_LOOKAHEAD_BYTES
    }

    /// The connection that `segment` belongs to or starts, unless it is to be ignored.
    fn key_for(&mut self, segment: &Segment, direction: Direction) -> Option<u64> {
        let ends = match direction {
            Direction::ToServer => (segment.from, segment.to),
            Direction::ToClient => (segment.to, segment.from),
        };
        // One byte is a keep-alive, which a connection that is never used sends too.
        let can_start = segment.has(SYN) || (segment.len > 1 && !segment.has(RST));
        if let Some(&key) = self.by_ends.get(&ends) {
            let entry = self.entries.get(&key)?;
            let owns = entry.tcp.owns(segment, direction);
            if owns && entry.phase != Phase::Closed {
                return Some(key);
            }
            let is_straggler = owns && !entry.tcp.is_extended_by(segment, direction);
            if !can_start || is_straggler {
                self.repeated += u64::from(is_straggler && segment.len > 0);
                return None;
            }
            self.tasks.push_back((segment.at, Task::Retire(key, CloseCause::Client)));
        } else if !can_start {
            return None;
        }
        let phase =
            if self.is_translated(segment) { Phase::Translated } else { Phase::Unannounced };
        self.keys += 1;
        let tcp = Connection::new(ends.0, ends.1);
        self.entries
            .insert(self.keys, Box::new(Entry { tcp, phase, id: ConnId(0), unanswered: None }));
        self.by_ends.insert(ends, self.keys);
        Some(self.keys)
    }

    /// Whether a connection's first segment has just started another, one routing hop away.
    fn is_translated(&mut self, segment: &Segment) -> bool {
        let same = |first: &Segment| {
            (first.seq, first.ack, first.len) == (segment.seq, segment.ack, segment.len)
                && (first.from, first.to) != (segment.from, segment.to)
                && first.ttl != segment.ttl
                && segment.at - first.at <= NAT_DELAY
        };
        if self.first_segments.iter().any(same) {
            return true;
        }
        if self.first_segments.len() == MAX_FIRST_SEGMENTS {
            self.first_segments.pop_front();
        }
        self.first_segments.push_back(*segment);
        false
    }

    fn run_task(&mut self, out: &mut Events) {
        let Some((at, task)) = self.tasks.pop_front() else { return };
        self.now = at;
        match task {
            Task::Advance(key, step) => {
                if let Some(cause) = self.act(key, out, |tcp, emit| tcp.advance(&step, emit)) {
                    self.close(key, cause, out);
                }
            }
            Task::Retire(key, cause) => self.remove(key, cause, out),
            Task::Gap(to) => out.push((ConnId(0), at, Event::Gap(to))),
        }
    }

    /// Lets a connection hand on its events, announcing it first if it has come to carry data.
    fn act(
        &mut self,
        key: u64,
        out: &mut Events,
        action: impl FnOnce(&mut Connection, &mut dyn FnMut(Event)) -> Option<CloseCause>,
    ) -> Option<CloseCause> {
        let entry = self.entries.get_mut(&key).filter(|entry| entry.phase != Phase::Closed)?;
        if entry.phase == Phase::Unannounced && entry.tcp.has_data() {
            self.announced += 1;
            (entry.phase, entry.id) = (Phase::Open, ConnId(self.announced));
            let (tcp, (path, _)) = (&entry.tcp, self.routes.measure(&entry.tcp));
            let (client, server, midway) = (tcp.client, tcp.server, tcp.is_midway());
            out.push((entry.id, self.now, Event::Opened { client, server, midway, path }));
            if let Some(dial) = entry.unanswered.take() {
                out.push((entry.id, self.now, Event::Unanswered(*dial)));
            }
        }
        let (id, now, is_open) = (entry.id, self.now, entry.phase == Phase::Open);
        self.held -= entry.tcp.held();
        let cause =
            action(&mut entry.tcp, &mut |event| out.extend(is_open.then_some((id, now, event))));
        self.held += entry.tcp.held();
        cause
    }

    fn close(&mut self, key: u64, cause: CloseCause, out: &mut Events) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if std::mem::replace(&mut entry.phase, Phase::Closed) == Phase::Open {
            let (path, rtt_is_upper_bound) = self.routes.measure(&entry.tcp);
            let (one_way, missing) = (entry.tcp.is_one_way(), entry.tcp.missing());
            out.push((
                entry.id,
                self.now,
                Event::Closed {
                    cause,
                    path,
                    one_way,
                    missing,
                    rtt_is_upper_bound,
                    segments: entry.tcp.segments(),
                    was_seen: entry.tcp.is_closing(),
                },
            ));
        }
        entry.tcp.shrink();
    }

    fn remove(&mut self, key: u64, cause: CloseCause, out: &mut Events) {
        self.act(key, out, |tcp, emit| {
            tcp.flush(emit);
            None
        });
        self.close(key, cause, out);
        if let Some(tcp) = self.entries.remove(&key).map(|entry| entry.tcp)
            && self.by_ends.get(&(tcp.client, tcp.server)) == Some(&key)
        {
            self.by_ends.remove(&(tcp.client, tcp.server));
        }
    }

    /// Makes room for a quarter of the table at once, so that the sort is seldom paid for.
    fn evict(&mut self, out: &mut Events) {
        // Nothing may be let go before its time has come.
        while !self.tasks.is_empty() {
            self.run_task(out);
        }
        let mut by_age: Vec<_> = (self.entries.iter())
            .map(|(key, entry)| (entry.phase == Phase::Open, entry.tcp.last_seen, *key))
            .collect();
        by_age.sort_unstable();
        for (is_open, _, key) in by_age.into_iter().take(MAX_CONNECTIONS / 4) {
            self.evicted += u64::from(is_open);
            self.remove(key, CloseCause::RecordingEnded, out);
        }
    }
}
