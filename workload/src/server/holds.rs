//! Who held what in the recording, and when.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::catalogue::{Catalogue, Intent};
use super::journal::{Journal, Request, Touch};
use super::sessions::{Moment, Registers, Tenure};

/// Holds that are looked through for one request. More than this are open at once only where they
/// do not conflict, and then these are sample enough.
const NEARBY: usize = 32;

/// A lock that one transaction had.
#[derive(Clone, Copy)]
pub(super) struct Hold {
    pub usage: u32,
    pub owner: u64,
    /// It got the lock between these two.
    pub asked: Nanos,
    pub granted: Nanos,
    /// It freed the lock between these two.
    pub freeing: Nanos,
    pub freed: Nanos,
}

/// The holds of one row or of one statement, in the order of their ends.
#[derive(Default)]
pub(super) struct Timeline(Vec<Hold>);

pub(super) struct Holds<'a> {
    pub catalogue: &'a Catalogue,
    tenures: &'a [Tenure],
    /// How far apart two times may seem that were the same: each may be a tick of the clock out.
    pub blur: Nanos,
    /// The rows that a transaction kept between requests, and that another wanted.
    rows: HashMap<u64, Timeline>,
    /// By use: each transaction's first hold.
    statements: Vec<Timeline>,
}

impl Hold {
    /// Whether it was surely held, and not only asked for, when `request` came.
    pub fn was_granted_before(&self, request: &Request, blur: Nanos) -> bool {
        self.granted + blur < request.asked
    }
}

impl Timeline {
    /// The holds that others had or were waiting for when `request` came, and kept clearly after that.
    pub fn met_by(&self, request: &Request, blur: Nanos) -> impl Iterator<Item = &Hold> {
        let first = self.0.partition_point(|hold| hold.freeing <= request.asked + blur);
        let nearby = self.0[first..].iter().take(NEARBY);
        nearby.filter(move |hold| hold.owner != request.owner && hold.asked + blur < request.asked)
    }

    /// The holds that others gave up while `request` was at the server, the last first.
    pub fn freed_during(&self, request: &Request, blur: Nanos) -> impl Iterator<Item = &Hold> {
        let end = self.0.partition_point(|hold| hold.freeing <= request.answered() + blur);
        let nearby = self.0[..end].iter().rev().take(NEARBY);
        nearby.filter(|hold| {
            hold.owner != request.owner
                && hold.freed > request.asked
                && hold.granted < request.answered()
        })
    }

    pub fn merged(all: &[&Self]) -> Self {
        let mut holds: Vec<Hold> = all.iter().flat_map(|one| &one.0).copied().collect();
        holds.sort_by_key(|hold| hold.freeing);
        Self(holds)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn time_held(&self) -> Nanos {
        self.0
            .iter()
            .map(|hold| hold.freed.saturating_sub(hold.granted))
            .fold(0, u64::saturating_add)
    }
}

impl<'a> Holds<'a> {
    pub fn gather(journal: &Journal, registers: &'a Registers, tick: Nanos) -> Self {
        let catalogue = &registers.catalogue;
        let mut holds = Self {
            catalogue,
            tenures: &registers.tenures,
            blur: tick.saturating_mul(2).min(u32::MAX.into()),
            rows: HashMap::default(),
            statements: catalogue.uses().iter().map(|_| Timeline::default()).collect(),
        };
        if !holds.is_empty() {
            holds.find_shared_rows(journal);
            holds.fill(journal);
        }
        holds
    }

    /// Whether no lock outlasted its request. Only those that do are made longer by a hop.
    pub fn is_empty(&self) -> bool {
        self.tenures.is_empty()
    }

    /// Names the touch's row among those of all tables, if it is known.
    pub fn row_key(&self, touch: &Touch) -> Option<u64> {
        let table = self.catalogue.usage(touch.usage).table;
        (touch.key != 0).then(|| xxh3_64_with_seed(&touch.key.to_le_bytes(), table.into()))
    }

    /// The holds of the touch's row, if two transactions want it.
    pub fn of_row(&self, touch: &Touch) -> Option<&Timeline> {
        self.rows.get(&self.row_key(touch)?)
    }

    pub fn of_statement(&self, usage: u32) -> &Timeline {
        &self.statements[usage as usize]
    }

    /// Whether the first use must wait for a row that the second holds, if both take their locks.
    pub fn conflict(&self, waiter: u32, holder: u32) -> bool {
        let mode = |usage| self.catalogue.usage(usage).intent.mode();
        mode(waiter).conflicts_with(mode(holder))
    }

    /// How long the touch's lock is kept. A read that is not kept has no tenure at all.
    pub fn tenure(&self, touch: &Touch, request: &Request) -> Option<Tenure> {
        if let Some(tenure) = touch.tenure {
            return Some(self.tenures[tenure as usize]);
        }
        // It may have got its lock at any time before its answer.
        let end =
            Moment { step: request.step, asked: request.answered(), answered: request.answered() };
        let writes = self.catalogue.usage(touch.usage).intent > Intent::LockingRead;
        writes.then_some(Tenure { last_statement: request.step, end })
    }

    fn find_shared_rows(&mut self, journal: &Journal) {
        // By row, the first to keep it and how.
        let mut kept: HashMap<u64, (u64, u32)> = HashMap::default();
        for request in journal.requests() {
            for touch in request.touches.iter().filter(|touch| touch.tenure.is_some()) {
                let Some(key) = self.row_key(touch) else { continue };
                let first = kept.entry(key).or_insert((request.owner, touch.usage));
                let intent = |usage| self.catalogue.usage(usage).intent;
                if intent(touch.usage) > intent(first.1) {
                    *first = (request.owner, touch.usage);
                }
            }
        }
        for request in journal.requests() {
            for touch in request.touches.iter() {
                if let Some(key) = self.row_key(touch)
                    && let Some(&(owner, usage)) = kept.get(&key)
                    && owner != request.owner
                    && self.conflict(touch.usage, usage)
                {
                    self.rows.entry(key).or_default();
                }
            }
        }
    }

    fn fill(&mut self, journal: &Journal) {
        for request in journal.requests() {
            for touch in request.touches.iter() {
                let Some(Tenure { end, .. }) = self.tenure(touch, &request) else { continue };
                let hold = Hold {
                    usage: touch.usage,
                    owner: request.owner,
                    asked: request.asked,
                    granted: request.answered(),
                    freeing: end.asked,
                    freed: end.answered,
                };
                let is_new = |timeline: &Timeline| {
                    let same = |other: &Hold| {
                        (other.usage, other.owner, other.freed)
                            == (hold.usage, hold.owner, hold.freed)
                    };
                    !timeline.0.iter().rev().take(NEARBY).any(same)
                };
                let row = self.row_key(touch).and_then(|key| self.rows.get_mut(&key));
                let statement = touch.tenure.map(|_| &mut self.statements[touch.usage as usize]);
                for timeline in row.into_iter().chain(statement).filter(|all| is_new(all)) {
                    timeline.0.push(hold);
                }
            }
        }
        for timeline in self.rows.values_mut().chain(&mut self.statements) {
            timeline.0.sort_by_key(|hold| hold.freeing);
        }
    }
}
