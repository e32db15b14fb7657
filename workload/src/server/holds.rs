//! Who held what in the recording, and when.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::catalogue::{Catalogue, Intent};
use super::journal::{Journal, Request, Touch};
use super::sessions::{Moment, Registers, Tenure};
use super::timeline::{History, Hold, Timeline, Timelines};
use crate::patterns::add;
use crate::table::{Column, Store};

/// The requests that are compared with the holds at a time.
const STRETCH: usize = 1 << 14;

pub(super) struct Holds<'a> {
    pub catalogue: &'a Catalogue,
    tenures: &'a Column<Tenure>,
    /// How far apart two times may seem that were the same: each may be a tick of the clock out.
    pub blur: Nanos,
    /// The rows that a transaction kept between requests, and that another wanted.
    shared_rows: HashSet<u64>,
    /// By use, how long its transactions kept their locks in all, if any did.
    pub time_held: Vec<Option<Nanos>>,
    history: History,
}

impl<'a> Holds<'a> {
    pub fn gather(
        journal: &Journal,
        registers: &'a Registers,
        tick: Nanos,
        scratch: &Store,
    ) -> Self {
        let catalogue = &registers.catalogue;
        let mut holds = Self {
            catalogue,
            tenures: &registers.tenures,
            blur: tick.saturating_mul(2).min(u32::MAX.into()),
            shared_rows: HashSet::default(),
            time_held: vec![None; catalogue.uses().len()],
            history: History::new(scratch),
        };
        if !holds.is_empty() {
            holds.find_shared_rows(journal);
            holds.fill(journal);
        }
        holds
    }

    /// The journal's requests that want a lock, a stretch at a time, with the holds that they may meet.
    pub fn stretches(&self, journal: &Journal) -> impl Iterator<Item = (Vec<Request>, Timelines)> {
        let mut unread = journal.requests().filter(|request| !request.touches.is_empty());
        std::iter::from_fn(move || {
            let requests: Vec<Request> = unread.by_ref().take(STRETCH).collect();
            let from = requests.iter().map(|request| request.asked).min()?;
            let to = requests.iter().map(Request::answered).max()?;
            Some((requests, self.history.between(from, to.saturating_add(self.blur))))
        })
    }

    /// Whether no lock outlasted its request. Only those that do are made longer by a hop.
    pub fn is_empty(&self) -> bool {
        self.tenures.is_empty()
    }

    /// Names the touch's row among those of all tables, if it is known.
    fn row_key(&self, touch: &Touch) -> Option<u64> {
        let table = self.catalogue.usage(touch.usage).table;
        (touch.key != 0).then(|| xxh3_64_with_seed(&touch.key.to_le_bytes(), table.into()))
    }

    /// The same, if two transactions want it.
    pub fn shared_row(&self, touch: &Touch) -> Option<u64> {
        self.row_key(touch).filter(|key| self.shared_rows.contains(key))
    }

    /// The holds of that row.
    pub fn of_row<'t>(&self, touch: &Touch, timelines: &'t Timelines) -> Option<&'t Timeline> {
        timelines.rows.get(&self.row_key(touch)?)
    }

    /// Whether the first use must wait for a row that the second holds, if both take their locks.
    pub fn conflict(&self, waiter: u32, holder: u32) -> bool {
        let mode = |usage| self.catalogue.usage(usage).intent.mode();
        mode(waiter).conflicts_with(mode(holder))
    }

    /// How long the touch's lock is kept. A read that is not kept has no tenure at all.
    pub fn tenure(&self, touch: &Touch, request: &Request) -> Option<Tenure> {
        if let Some(tenure) = touch.tenure {
            return Some(self.tenures.get(tenure));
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
                    self.shared_rows.insert(key);
                }
            }
        }
    }

    fn fill(&mut self, journal: &Journal) {
        let mut latest = vec![Timeline::default(); self.time_held.len()];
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
                let usage = touch.usage as usize;
                let is_first = touch.tenure.is_some() && latest[usage].add(hold);
                if is_first {
                    latest[usage].forget_old();
                    add(
                        self.time_held[usage].get_or_insert(0),
                        hold.freed.saturating_sub(hold.granted),
                    );
                }
                let row = self.shared_row(touch);
                if is_first || row.is_some() {
                    self.history.push(hold, row, is_first);
                }
            }
        }
    }
}
