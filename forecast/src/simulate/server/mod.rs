//! One scenario's server: the locks and the cores that all applications share.
//!
//! A request waits for its locks, then works on a share of the cores, then waits for whatever
//! needs no core, and frees its locks as it answers. Calls come in the order of their times.

mod contention;
mod cores;
mod locks;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::HashMap;
use sqlhop_capture::record::{Nanos, Text};
use sqlhop_workload::Reading;
use sqlhop_workload::server::{Claim, Locking};
use sqlhop_workload::table::Few;

pub use self::contention::Contention;
use self::cores::Cores;
use self::locks::{Asker, Locks};
use super::relief::Changes;

/// A page that arrived regardless gives up on a lock after this long, which is ten times what drivers
/// wait by default. Otherwise a queue that never clears would grow with the recording.
const PATIENCE: Nanos = 300_000_000_000;

/// A request that reaches the server.
#[derive(Clone, Copy)]
pub struct Visit {
    /// The caller's name for it, which no other request at the server has.
    pub ticket: u64,
    pub step: u64,
    pub application: u32,
    pub at: Nanos,
    /// The time that it needs of a core.
    pub work: Nanos,
    /// The time after that in which it needs none, but has its locks: a log flush, or a `WAITFOR`.
    pub idle: Nanos,
    /// It waits no longer than [`PATIENCE`] for its locks.
    pub gives_up: bool,
}

/// One that is there.
struct Visitor {
    visit: Visit,
    lock_wait: Nanos,
    /// Its transaction, and the keys that this gives up with the answer.
    owner: u64,
    releases: Few<u64>,
}

/// A request that has been answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub ticket: u64,
    /// When the answer leaves.
    pub at: Nanos,
    pub lock_wait: Nanos,
}

/// The simulated server.
pub struct Server<'a> {
    reading: Reading,
    clock: Nanos,
    locks: Locks<'a>,
    cores: Option<Cores>,
    /// By ticket.
    visits: HashMap<u64, Visitor>,
    /// When the requests that need nothing more will be answered.
    answers: BinaryHeap<Reverse<(Nanos, u64)>>,
    /// By step, the claims of earlier writes that a fix has moved there.
    moved: HashMap<u64, Vec<Claim>>,
    /// When the requests that have had to wait would give up, each with its ticket.
    deadlines: VecDeque<(Nanos, u64)>,
}

impl<'a> Server<'a> {
    /// Without `cores`, every request has one to itself. `names` are those of what is claimed.
    pub fn new(reading: Reading, cores: Option<u32>, names: &'a [Text]) -> Self {
        Self {
            reading,
            clock: 0,
            locks: Locks::new(names),
            cores: cores.map(Cores::new),
            visits: HashMap::default(),
            answers: BinaryHeap::new(),
            moved: HashMap::default(),
            deadlines: VecDeque::new(),
        }
    }

    /// Takes a request, with its application's fixes. All that is due before it must have been popped.
    pub fn arrive(&mut self, visit: Visit, locking: Option<&Locking>, changes: Option<&Changes>) {
        self.clock = self.clock.max(visit.at);
        let Visit { ticket, application, step, .. } = visit;
        let owner = locking.and_then(|locking| locking.owner).unwrap_or(step);
        let releases = locking.map(|locking| locking.releases.clone()).unwrap_or_default();
        let visit = Visit { at: self.clock, ..visit };
        self.visits.insert(ticket, Visitor { visit, lock_wait: 0, owner, releases });
        let Some(locking) = locking else { return self.work(visit) };
        let mut claims = self.moved.remove(&step).unwrap_or_default();
        for &claim in locking.claims.iter().filter(|claim| claim.applies(self.reading)) {
            let last = claim.last_statement;
            match changes {
                Some(changes) if changes.snapshot_reads && claim.versioned => {}
                Some(changes) if last > step && changes.writes_last(&claim, self.locks.names) => {
                    self.moved.entry(last).or_default().push(claim);
                }
                _ => claims.push(claim),
            }
        }
        self.locks.ask(Asker { ticket, application, owner }, claims, self.clock);
        if visit.gives_up && self.locks.keeps_waiting(ticket) {
            self.deadlines.push_back((self.clock.saturating_add(PATIENCE), ticket));
        }
        while let Some((_, late)) = self.deadlines.pop_front_if(|it| it.0 <= self.clock) {
            self.locks.give_up(late, self.clock);
        }
        self.start_cleared();
    }

    /// When something next happens here, unless another request comes first. It need not be an
    /// answer.
    pub fn next_event(&self) -> Option<Nanos> {
        let answer = self.answers.peek().map(|next| next.0.0);
        answer.into_iter().chain(self.cores.as_ref().and_then(Cores::next_done)).min()
    }

    /// Runs until the next answer, or until `now` if none comes by then.
    pub fn pop(&mut self, now: Nanos) -> Option<Served> {
        loop {
            let at = self.next_event().filter(|&at| at <= now)?;
            self.clock = self.clock.max(at);
            if let Some(&Reverse((due, ticket))) = self.answers.peek()
                && due == at
            {
                self.answers.pop();
                return self.answer(ticket);
            }
            let ticket = self.cores.as_mut()?.finish(at)?;
            let idle = self.visits.get(&ticket).map_or(0, |it| it.visit.idle);
            self.answers.push(Reverse((self.clock.saturating_add(idle), ticket)));
        }
    }

    /// For when nothing else can move: frees a lock whose release is not in sight. False if no
    /// request waits.
    pub fn unblock(&mut self) -> bool {
        let freed = self.locks.unblock(self.clock);
        self.start_cleared();
        freed
    }

    /// Who waited for whom.
    pub fn finish(self) -> Contention {
        self.locks.finish()
    }

    fn answer(&mut self, ticket: u64) -> Option<Served> {
        let Visitor { lock_wait, owner, releases, .. } = self.visits.remove(&ticket)?;
        if !releases.is_empty() {
            self.locks.release(owner, &releases, self.clock);
            self.start_cleared();
        }
        Some(Served { ticket, at: self.clock, lock_wait })
    }

    /// Sets to work the requests that have just got all their locks.
    fn start_cleared(&mut self) {
        while let Some(ticket) = self.locks.pop_cleared() {
            if let Some(Visitor { visit, lock_wait, .. }) = self.visits.get_mut(&ticket) {
                *lock_wait = self.clock - visit.at;
                let visit = *visit;
                self.work(visit);
            }
        }
    }

    fn work(&mut self, visit: Visit) {
        match &mut self.cores {
            Some(cores) if visit.work > 0 => cores.run(visit.ticket, self.clock, visit.work),
            _ => {
                let due = self.clock.saturating_add(visit.work).saturating_add(visit.idle);
                self.answers.push(Reverse((due, visit.ticket)));
            }
        }
    }
}
