//! The holds of each row and of each statement. They are stored, and read back a stretch at a time.

use bitcode::{Decode, Encode};
use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::journal::Request;
use crate::table::{Spool, Store};

/// Holds that are looked through for one request. More than this are open at once only where they
/// do not conflict, and then these are sample enough.
const NEARBY: usize = 32;

/// A lock that one transaction had.
#[derive(Clone, Copy, Encode, Decode)]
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
#[derive(Clone, Default)]
pub(super) struct Timeline(Vec<Hold>);

/// The timelines of one stretch of the recording.
#[derive(Default)]
pub(super) struct Timelines {
    /// By the key of a row that two transactions want.
    pub rows: HashMap<u64, Timeline>,
    /// By use: each transaction's first hold.
    pub statements: HashMap<u32, Timeline>,
}

/// All holds, in the order that they were granted.
pub(super) struct History {
    entries: Spool<Entry>,
    /// By block of those: the first time that one is asked for, and the last that one is freed.
    spans: Vec<[Nanos; 2]>,
}

/// A hold, and the timelines that it belongs to.
#[derive(Clone, Encode, Decode)]
struct Entry {
    hold: Hold,
    row: Option<u64>,
    is_its_statements: bool,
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

    /// Adds one that was granted last, unless its transaction has the same already. Says whether it did.
    pub fn add(&mut self, hold: Hold) -> bool {
        let name = |hold: &Hold| (hold.usage, hold.owner, hold.freed);
        let is_new = self.0.iter().rev().take(NEARBY).all(|other| name(other) != name(&hold));
        self.0.extend(is_new.then_some(hold));
        is_new
    }

    /// Keeps only those that [`Self::add`] looks at.
    pub fn forget_old(&mut self) {
        if self.0.len() >= 2 * NEARBY {
            self.0.drain(..NEARBY);
        }
    }
}

impl History {
    pub fn new(store: &Store) -> Self {
        Self { entries: Spool::new(store), spans: Vec::new() }
    }

    pub fn push(&mut self, hold: Hold, row: Option<u64>, is_its_statements: bool) {
        self.spans.resize(self.entries.block_count(), [Nanos::MAX, 0]);
        if let Some([from, to]) = self.spans.last_mut() {
            (*from, *to) = (hold.asked.min(*from), hold.freed.max(*to));
        }
        self.entries.push(Entry { hold, row, is_its_statements });
    }

    /// With the holds that were asked for or had at any time in that stretch.
    pub fn between(&self, from: Nanos, to: Nanos) -> Timelines {
        let overlaps = |[asked, freed]: [Nanos; 2]| asked <= to && freed >= from;
        let blocks = (0..self.spans.len()).filter(|&block| overlaps(self.spans[block]));
        let entries = blocks.flat_map(|block| self.entries.block(block));
        let mut found = Timelines::default();
        for Entry { hold, row, is_its_statements } in
            entries.filter(|it| overlaps([it.hold.asked, it.hold.freed]))
        {
            if let Some(row) = row {
                found.rows.entry(row).or_default().add(hold);
            }
            if is_its_statements {
                found.statements.entry(hold.usage).or_default().0.push(hold);
            }
        }
        for timeline in found.rows.values_mut().chain(found.statements.values_mut()) {
            timeline.0.sort_by_key(|hold| hold.freeing);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_has_the_holds_that_reach_into_it_however_long_ago_they_began() {
        let mut history = History::new(&Store::default());
        for at in 0..20_000 {
            let freed = if at == 7 { 15_000 } else { at + 1 };
            let hold = Hold { usage: 0, owner: at, asked: at, granted: at, freeing: freed, freed };
            history.push(hold, (at == 7).then_some(9), true);
        }
        let found = history.between(10_000, 10_001);
        let owners = |all: &Timeline| Vec::from_iter(all.0.iter().map(|hold| hold.owner));
        assert_eq!(owners(&found.statements[&0]), [9_999, 10_000, 10_001, 7]);
        assert_eq!(owners(&found.rows[&9]), [7]);
        assert!(history.between(15_001, 16_000).rows.is_empty());
    }
}
