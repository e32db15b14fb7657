//! Holds events for a moment, to learn what only later ones show.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::clock;
use super::queue::Queue;
use super::transactions::Transactions;
use crate::event::{Ending, Event, Kind};

/// How far ahead every event is read.
const EVENTS: usize = 1024;
const BYTES: usize = 16 << 20;
/// How far ahead the rest of a transaction is looked for: some seconds of a busy server.
const EVENTS_IN_DOUBT: usize = 65_536;
const BYTES_IN_DOUBT: usize = 48 << 20;
/// Sessions and programs remembered. Past it, they are learnt afresh.
const MAX_REMEMBERED: usize = 65_536;
/// The server goes from a cancelled request to its attention, and from one call of a message to the
/// next, without waiting for the client. The second is besides the clock's blur.
const TO_ATTENTION: Nanos = 10_000_000;
const TO_NEXT_CALL: Nanos = 1_000_000;
/// A program counts as running requests side by side for this many of its own after it was seen to.
const CROWDED_FOR: u64 = 4096;

#[derive(Default)]
pub struct Preview {
    queue: Queue,
    /// By session, the number of its latest request.
    latest: HashMap<u64, u64>,
    transactions: Transactions,
    processes: HashMap<u64, Process>,
    /// The number of the first event that `processes` has not seen.
    timed: u64,
}

#[derive(Default)]
struct Process {
    /// The soonest that its requests so far can have ended, had it run one at a time.
    serial_end: Nanos,
    /// For how many more requests it counts as running them side by side.
    crowded_for: u64,
}

impl Preview {
    /// Whether enough is held to give the event in front.
    pub fn is_full(&self) -> bool {
        if self.queue.get(self.queue.given()).is_some_and(|front| front.in_doubt) {
            self.queue.holds(EVENTS_IN_DOUBT, BYTES_IN_DOUBT)
        } else {
            self.queue.holds(EVENTS, BYTES)
        }
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.queue.iter()
    }

    pub fn push(&mut self, event: Event) {
        if self.latest.len() >= MAX_REMEMBERED {
            self.latest.clear();
        }
        let (kind, session) = (event.kind, event.session_key());
        let previous = self.latest.get(&session).and_then(|number| self.queue.get_mut(*number));
        if let Some(previous) = previous {
            follow(previous, &event);
        }
        let number = self.queue.push(event);
        if kind.is_request() {
            self.latest.insert(session, number);
        } else if matches!(kind, Kind::Login | Kind::Logout) {
            self.latest.remove(&session);
        }
        self.transactions.note(number, &mut self.queue);
    }

    /// No more events will come.
    pub fn finish(&mut self) {
        self.transactions.finish(&mut self.queue);
    }

    /// Whether some transaction has a begin and no end, or an end and no begin.
    pub fn has_unpaired_transactions(&self) -> bool {
        self.transactions.are_unpaired()
    }

    /// Whether the program of the event last given runs requests side by side about then.
    pub fn is_crowded(&self, event: &Event) -> bool {
        let is_crowded = |process: &Process| process.crowded_for > 0;
        clock::is_coarse(event.tick) && self.processes.get(&event.process()).is_some_and(is_crowded)
    }

    pub fn pop(&mut self) -> Option<Event> {
        if self.processes.len() >= MAX_REMEMBERED {
            self.processes.clear();
        }
        // Always equally far ahead, so that one session's doubt does not move another's times.
        while self.timed < self.queue.given() + EVENTS as u64
            && let Some(event) = self.queue.get(self.timed)
        {
            if event.kind.is_request() && clock::is_coarse(event.tick) {
                self.processes.entry(event.process()).or_default().try_serial(event);
            }
            self.timed += 1;
        }
        self.queue.pop()
    }
}

/// Notes what an event shows of its session's request before it.
fn follow(previous: &mut Event, event: &Event) {
    let pause = event.start().saturating_sub(previous.at);
    match (previous.kind, event.kind) {
        (Kind::Rpc, Kind::Rpc) => {
            previous.continued = event.activity != 0
                && event.activity == previous.activity
                && event.process() == previous.process()
                && pause <= TO_NEXT_CALL + 2 * event.tick
        }
        (_, Kind::Attention) if previous.ending == Ending::Unknown && pause <= TO_ATTENTION => {
            previous.ending = Ending::Abort
        }
        _ => {}
    }
}

impl Process {
    /// Requests that took more time in all than the clock has room for must have overlapped. One
    /// that is long beside a tick shows its overlap plainly, and says nothing of the short ones.
    fn try_serial(&mut self, event: &Event) {
        self.crowded_for = self.crowded_for.saturating_sub(1);
        let end = event.at.max(self.serial_end + event.duration);
        if end <= event.at + event.tick * 3 / 2 {
            self.serial_end = end;
        } else if event.duration <= 2 * event.tick {
            *self = Self { serial_end: event.at, crowded_for: CROWDED_FOR };
        }
    }
}
