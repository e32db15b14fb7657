//! The simulated server's lock manager.
//!
//! A claim waits for every claim that conflicts with it and is granted or came earlier. One whose
//! transaction has the key already, as when a read is followed by a write, waits only for those
//! that are granted. Each waiter watches one such claim, and looks again when that goes.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use smallvec::SmallVec;
use sqlhop_capture::record::{Nanos, Text};
use sqlhop_workload::server::{Claim, Mode};
use xxhash_rust::xxh3::xxh3_64;

use super::contention::{Blocking, Contention, Tally};

/// A circle of waits is followed this far. A longer one is left to [`Locks::unblock`].
const MAX_CIRCLE: usize = 256;

/// The request that makes some claims.
#[derive(Clone, Copy)]
pub(super) struct Asker {
    pub ticket: u64,
    pub application: u32,
    pub owner: u64,
}

#[derive(Default)]
pub(super) struct Locks<'a> {
    /// Of what is claimed.
    pub names: &'a [Text],
    queues: HashMap<u64, Queue>,
    /// By ticket, the requests that lack some of their claims.
    pending: HashMap<u64, Pending>,
    /// By owner: the keys that it holds, and the ticket with which it waits.
    held: HashMap<u64, SmallVec<[u64; 4]>>,
    waiting: HashMap<u64, u64>,
    /// Tickets that must look at their claims again, and those that have them all.
    woken: VecDeque<u64>,
    cleared: VecDeque<u64>,
    /// Counts the claims made.
    turns: u64,
    tally: Tally,
}

/// The claims on one key.
#[derive(Default)]
struct Queue {
    granted: Vec<Entry>,
    /// By turn. A read that holds nothing delays nobody, and is not among them.
    waiting: BTreeMap<u64, Entry>,
    /// By owner, the tickets that wait for its claim to go.
    watchers: HashMap<u64, Vec<u64>>,
}

#[derive(Clone, Copy)]
struct Entry {
    asker: Asker,
    claim: Claim,
    turn: u64,
    /// When it was made, and then when it was granted.
    since: Nanos,
    was_waited_for: bool,
}

struct Pending {
    asker: Asker,
    claims: std::vec::IntoIter<Claim>,
    wait: Option<Wait>,
}

#[derive(Clone, Copy)]
struct Wait {
    entry: Entry,
    watched: Asker,
    /// Who had the lock when the wait began. The whole wait is put down to it.
    blamed: Asker,
}

/// Transactions that each wait for the next.
enum Circle {
    Deadlock,
    /// One of the waits is a guess, and is taken back.
    Guessed,
}

impl Entry {
    fn must_wait_for(&self, other: &Self) -> bool {
        self.asker.owner != other.asker.owner
            && match self.claim.mode {
                Mode::Rows(share) => share > 0.0 && self.part(share) == other.part(share),
                mode => mode.conflicts_with(other.claim.mode),
            }
    }

    /// Rows that the SQL does not name are dealt into parts, so that `share` of all pairs of
    /// transactions have the same. A transaction has the same part in every scenario.
    fn part(&self, share: f32) -> u64 {
        let draw = xxh3_64(&self.asker.owner.to_le_bytes()) as f64 / u64::MAX as f64;
        (draw / f64::from(share)) as u64
    }
}

impl Queue {
    fn blocker(&self, entry: &Entry) -> Option<Asker> {
        let converts = self.granted.iter().any(|other| other.asker.owner == entry.asker.owner);
        let earlier = self.waiting.range(..entry.turn).rev().map(|(_, other)| other);
        // A read is not in the queue, so later claims pass it. It must not wait for those.
        let granted = self.granted.iter().filter(|it| !entry.claim.reads || it.turn < entry.turn);
        let mut others = earlier.take_while(|_| !converts).chain(granted);
        others.find(|other| entry.must_wait_for(other)).map(|other| other.asker)
    }

    fn blame(&mut self, entry: &Entry) -> Option<Asker> {
        let holder = self.granted.iter_mut().find(|other| entry.must_wait_for(other))?;
        holder.was_waited_for = true;
        Some(holder.asker)
    }

    fn is_unused(&self) -> bool {
        self.granted.is_empty() && self.waiting.is_empty() && self.watchers.is_empty()
    }
}

impl<'a> Locks<'a> {
    pub fn new(names: &'a [Text]) -> Self {
        Self { names, ..Self::default() }
    }

    /// Makes the claims in turn. [`Self::pop_cleared`] gives the ticket once it has them all.
    pub fn ask(&mut self, asker: Asker, claims: Vec<Claim>, now: Nanos) {
        self.advance(Pending { asker, claims: claims.into_iter(), wait: None }, now);
        self.wake(now);
    }

    pub fn release(&mut self, owner: u64, keys: &[u64], now: Nanos) {
        for &key in keys {
            self.free(owner, key, now);
        }
        if let Some(held) = self.held.get_mut(&owner) {
            let has = |key: &u64| {
                let queue = self.queues.get(key);
                queue.is_some_and(|queue| queue.granted.iter().any(|it| it.asker.owner == owner))
            };
            held.retain(|key| has(key));
            if held.is_empty() {
                self.held.remove(&owner);
            }
        }
        self.wake(now);
    }

    pub fn pop_cleared(&mut self) -> Option<u64> {
        self.cleared.pop_front()
    }

    pub fn keeps_waiting(&self, ticket: u64) -> bool {
        self.pending.contains_key(&ticket)
    }

    /// Lets a request that is still waiting go on without its claims. Its transaction is rolled back.
    pub fn give_up(&mut self, ticket: u64, now: Nanos) {
        let Some(Pending { asker, wait: Some(wait), .. }) = self.pending.remove(&ticket) else {
            return;
        };
        self.waiting.remove(&asker.owner);
        self.count(wait, now);
        let Entry { claim, turn, .. } = wait.entry;
        if let Some(queue) = self.queues.get_mut(&claim.key) {
            queue.waiting.remove(&turn);
        }
        self.free(asker.owner, claim.key, now);
        self.free_all(asker.owner, now);
        self.cleared.push_back(ticket);
        self.wake(now);
    }

    /// Takes its locks from the transaction that the oldest waiter waits for.
    pub fn unblock(&mut self, now: Nanos) -> bool {
        let waits = self.pending.values().filter_map(|pending| pending.wait);
        let Some(oldest) = waits.min_by_key(|wait| wait.entry.turn) else { return false };
        self.free_all(oldest.watched.owner, now);
        // In a circle, it may be watching a claim that is not granted.
        if let Some(queue) = self.queues.get_mut(&oldest.entry.claim.key) {
            queue.waiting.retain(|_, entry| entry.asker.owner != oldest.watched.owner);
        }
        self.free(oldest.watched.owner, oldest.entry.claim.key, now);
        self.wake(now);
        true
    }

    pub fn finish(self) -> Contention {
        self.tally.finish()
    }

    fn wake(&mut self, now: Nanos) {
        while let Some(ticket) = self.woken.pop_front() {
            if let Some(pending) = self.pending.remove(&ticket) {
                self.waiting.remove(&pending.asker.owner);
                self.advance(pending, now);
            }
        }
    }

    /// Takes a request's claims until one must wait.
    fn advance(&mut self, mut pending: Pending, now: Nanos) {
        let asker = pending.asker;
        loop {
            let entry = match pending.wait {
                Some(wait) => wait.entry,
                None => {
                    let Some(claim) = pending.claims.next() else { break };
                    self.turns += 1;
                    Entry { asker, claim, turn: self.turns, since: now, was_waited_for: false }
                }
            };
            let Some(watched) = self.blocker(&entry, now) else {
                self.grant(entry, pending.wait.take(), now);
                continue;
            };
            let queue = self.queues.entry(entry.claim.key).or_default();
            let blamed = pending.wait.map(|wait| wait.blamed).or_else(|| queue.blame(&entry));
            pending.wait = Some(Wait { entry, watched, blamed: blamed.unwrap_or(watched) });
            if !entry.claim.reads {
                queue.waiting.insert(entry.turn, entry);
            }
            queue.watchers.entry(watched.owner).or_default().push(asker.ticket);
            self.waiting.insert(asker.owner, asker.ticket);
            self.pending.insert(asker.ticket, pending);
            return;
        }
        self.cleared.push_back(asker.ticket);
    }

    /// Whom the claim must wait for, once any deadlock that this would make has been broken.
    fn blocker(&mut self, entry: &Entry, now: Nanos) -> Option<Asker> {
        let blocker = self.queues.get(&entry.claim.key)?.blocker(entry)?;
        match self.circle(entry, blocker.owner) {
            None => return Some(blocker),
            Some(Circle::Guessed) => return None,
            Some(Circle::Deadlock) => {}
        }
        // The server rolls one of them back. It is taken to try again at once, from the back.
        self.tally.deadlocked(
            entry.asker.application,
            blocker.application,
            &self.names[entry.claim.name],
        );
        self.free_all(entry.asker.owner, now);
        self.queues.get(&entry.claim.key)?.blocker(entry)
    }

    /// Whether `entry`, by waiting for `owner`, would wait for itself.
    fn circle(&self, entry: &Entry, mut owner: u64) -> Option<Circle> {
        if !self.held.contains_key(&entry.asker.owner) {
            return None;
        }
        let mut guessed = entry.claim.guessed;
        for _ in 0..MAX_CIRCLE {
            if owner == entry.asker.owner {
                return Some(if guessed { Circle::Guessed } else { Circle::Deadlock });
            }
            let wait = self.pending.get(self.waiting.get(&owner)?)?.wait?;
            guessed |= wait.entry.claim.guessed;
            owner = wait.watched.owner;
        }
        None
    }

    fn grant(&mut self, entry: Entry, wait: Option<Wait>, now: Nanos) {
        let Entry { asker, claim, .. } = entry;
        wait.inspect(|&wait| self.count(wait, now));
        if !claim.reads {
            let queue = self.queues.entry(claim.key).or_default();
            queue.waiting.remove(&entry.turn);
            queue.granted.push(Entry { since: now, ..entry });
            self.held.entry(asker.owner).or_default().push(claim.key);
        }
    }

    /// Notes a wait that ends `now`.
    fn count(&mut self, Wait { entry, blamed, .. }: Wait, now: Nanos) {
        let (claim, wait) = (entry.claim, now - entry.since);
        self.tally.waited(Blocking {
            waiter: entry.asker.application,
            holder: blamed.application,
            name: self.names[claim.name].clone(),
            application_lock: claim.application_lock,
            hold: 0,
            count: 1,
            wait,
            versioned_wait: if claim.versioned { wait } else { 0 },
        });
    }

    fn free_all(&mut self, owner: u64, now: Nanos) {
        for key in self.held.remove(&owner).unwrap_or_default() {
            self.free(owner, key, now);
        }
    }

    fn free(&mut self, owner: u64, key: u64, now: Nanos) {
        let Some(queue) = self.queues.get_mut(&key) else { return };
        for entry in queue.granted.extract_if(.., |entry| entry.asker.owner == owner) {
            if entry.was_waited_for {
                self.tally.held(
                    entry.asker.application,
                    &self.names[entry.claim.name],
                    now - entry.since,
                );
            }
        }
        self.woken.extend(queue.watchers.remove(&owner).unwrap_or_default());
        if queue.is_unused() {
            self.queues.remove(&key);
        }
    }
}
