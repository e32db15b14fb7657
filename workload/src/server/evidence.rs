//! Which statements wait for which: as the recording shows, or else as SQL Server is documented to.
//!
//! A request that comes while another transaction holds a lock, or is ahead of it in asking for one,
//! is a *contact*. If it is answered while the lock is held, it *passed*, which proves that it did
//! not need that lock. If not, it may have waited or only been slow, so waits count only beyond chance.

use std::cmp::Reverse;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::catalogue::{Intent, Rows, Use};
use super::holds::Holds;
use super::journal::{Journal, Request, Touch};
use super::rivals;
use super::timeline::{Hold, Timelines};
use crate::reading::Reading;

/// Durations that are kept of one statement, and contacts that are counted of one pair.
const SAMPLE: usize = 2048;
/// How seldom chance may pass for waiting. A recording has some hundreds of pairs to test.
const SIGNIFICANCE: f64 = 0.001;
/// The same where the SQL already says that a statement may wait, and nothing says otherwise.
const SUGGESTIVE: f64 = 0.05;
/// A server is slower while it has transactions open, so more outlast a hold than chance alone
/// would give. Waiting must explain at least as many again.
const LEAST_EXCESS: f64 = 2.0;
/// The share of contacts that may seem to pass a lock that they do need: the row did not exist, or
/// the clock was late.
const STRAY_PASSES: f64 = 0.1;

/// A statement waits for rows of another's that the SQL does not show to be its own.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    pub holder: u32,
    /// Of the holder's transactions.
    pub share: f32,
    /// The lowest reading that has it. [`Reading::Low`] where the recording shows it.
    pub from: Reading,
    /// As [`Claim::guessed`](super::Claim::guessed).
    pub guessed: bool,
}

pub(super) struct Evidence<'a> {
    holds: &'a Holds<'a>,
    /// By use, the uses that it is tested against.
    rivals: Vec<Vec<u32>>,
    /// By use, how long it took when it met no hold, in order.
    unhindered: Vec<Vec<Nanos>>,
    /// Contacts over one row, by the use that is less sure to take its lock.
    same_row: HashMap<u32, Contacts>,
    /// Other contacts, by waiter and holder.
    pairs: HashMap<(u32, u32), Contacts>,
    /// Whether a database is seen to lock for an intent.
    honoured: HashMap<(u32, Intent), bool>,
    reads_given: Option<bool>,
    /// The server is of a kind that reads from snapshots by default.
    snapshots: bool,
}

#[derive(Default)]
struct Contacts {
    /// The waiter's use, and how long the hold had still to last.
    remaining: Vec<(u32, Nanos)>,
    /// Those that were answered before the hold ended.
    quicker: usize,
    /// Those of them that cannot just have come to the lock first.
    passed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    /// This share of the contacts waited.
    Waits(f64),
    /// All outlasted their holds, but they are too few to be sure.
    MayWait,
    Passes,
    Nothing,
}

impl Contacts {
    fn add(&mut self, waiter: u32, request: &Request, hold: &Hold, blur: Nanos) {
        if self.remaining.len() < SAMPLE {
            self.remaining.push((waiter, hold.freeing - request.asked - blur));
            let is_quicker = passes(request, hold, blur);
            self.quicker += usize::from(is_quicker);
            self.passed += usize::from(is_quicker && hold.was_granted_before(request, blur));
        }
    }
}

fn passes(request: &Request, hold: &Hold, blur: Nanos) -> bool {
    request.answered() + blur < hold.freeing
}

impl<'a> Evidence<'a> {
    pub fn weigh(
        journal: &Journal,
        holds: &'a Holds<'a>,
        reads_given: Option<bool>,
        snapshots: bool,
    ) -> Self {
        let mut evidence = Self {
            holds,
            rivals: vec![Vec::new(); holds.catalogue.uses().len()],
            unhindered: vec![Vec::new(); holds.catalogue.uses().len()],
            same_row: HashMap::default(),
            pairs: HashMap::default(),
            honoured: HashMap::default(),
            reads_given,
            snapshots,
        };
        if holds.is_empty() {
            return evidence;
        }
        evidence.rivals = rivals::find(journal, holds);
        for (requests, timelines) in holds.stretches(journal) {
            for request in &requests {
                let mut waited_for_a_row = false;
                for touch in request.touches.iter() {
                    waited_for_a_row |= evidence.count_same_row(request, touch, &timelines);
                }
                if !waited_for_a_row {
                    evidence.count_pairs(request, &timelines);
                }
            }
        }
        for durations in &mut evidence.unhindered {
            durations.sort_unstable();
        }
        evidence.generalize();
        evidence
    }

    /// Says whether the request may have waited for its row.
    fn count_same_row(&mut self, request: &Request, touch: &Touch, timelines: &Timelines) -> bool {
        let holds = self.holds;
        let Some(timeline) = holds.of_row(touch, timelines) else { return false };
        let conflicts = |hold: &&Hold| holds.conflict(touch.usage, hold.usage);
        let met = timeline.met_by(request, holds.blur).filter(conflicts);
        for hold in met.filter(|hold| hold.was_granted_before(request, holds.blur)) {
            let intent = |usage| holds.catalogue.usage(usage).intent;
            let doubtful =
                if intent(hold.usage) < intent(touch.usage) { hold.usage } else { touch.usage };
            self.same_row.entry(doubtful).or_default().add(touch.usage, request, hold, holds.blur);
        }
        timeline.freed_during(request, holds.blur).any(|hold| conflicts(&hold))
    }

    fn count_pairs(&mut self, request: &Request, timelines: &Timelines) {
        let holds = self.holds;
        let mut count = |waiter: u32, hold: &Hold| {
            let contacts = self.pairs.entry((waiter, hold.usage)).or_default();
            contacts.add(waiter, request, hold, holds.blur);
        };
        let mut outlasted: Vec<(u32, &Hold)> = Vec::new();
        for waiter in request.touches.iter().map(|touch| touch.usage) {
            let rivals = &self.rivals[waiter as usize];
            let theirs = rivals.iter().filter_map(|rival| timelines.statements.get(rival));
            let mut met = theirs.flat_map(|all| all.met_by(request, holds.blur)).peekable();
            let durations = &mut self.unhindered[waiter as usize];
            if met.peek().is_none() && !rivals.is_empty() && durations.len() < SAMPLE {
                durations.push(request.duration);
            }
            for hold in met {
                match passes(request, hold, holds.blur) {
                    true => count(waiter, hold),
                    false => outlasted.push((waiter, hold)),
                }
            }
        }
        // It waited for one at most: the last to end and, within that transaction, a hold on a
        // table that it names or else the first.
        let table = |usage| holds.catalogue.usage(usage).table;
        let likeliest = outlasted.into_iter().max_by_key(|&(waiter, hold)| {
            (hold.freeing, table(waiter) == table(hold.usage), Reverse(hold.granted))
        });
        if let Some((waiter, hold)) = likeliest {
            count(waiter, hold);
        }
    }

    /// One statement that is seen to wait shows that its database locks. One that passes a row
    /// that it needs shows the opposite, unless another waits: an index may have covered it.
    fn generalize(&mut self) {
        let catalogue = self.holds.catalogue;
        let mut honoured: HashMap<(u32, Intent), bool> = HashMap::default();
        let mut note = |usage: &Use, waits: bool| {
            *honoured.entry((catalogue.table(usage).database, usage.intent)).or_default() |= waits;
        };
        for (&usage, contacts) in &self.same_row {
            match self.seen(contacts) {
                _ if self.is_refuted(usage) => note(catalogue.usage(usage), false),
                Seen::Waits(_) => note(catalogue.usage(usage), true),
                Seen::MayWait | Seen::Passes | Seen::Nothing => {}
            }
        }
        for (&(waiter, holder), contacts) in &self.pairs {
            let [waiter, holder] = [waiter, holder].map(|usage| catalogue.usage(usage));
            let doubtful = if holder.intent < waiter.intent { holder } else { waiter };
            match self.seen(contacts) {
                Seen::Waits(_) => note(doubtful, true),
                Seen::Passes if documented(waiter, holder) == Some(Reading::Likely) => {
                    note(doubtful, false)
                }
                Seen::MayWait | Seen::Passes | Seen::Nothing => {}
            }
        }
        self.honoured = honoured;
    }

    fn seen(&self, contacts: &Contacts) -> Seen {
        let count = contacts.remaining.len() as f64;
        let outlasted = count - contacts.quicker as f64;
        let chance_of = |&(waiter, remaining): &(u32, Nanos)| {
            let durations = &self.unhindered[waiter as usize];
            let as_long = durations.len() - durations.partition_point(|&time| time < remaining);
            // Laplace's rule of succession, since few durations rule nothing out.
            (as_long + 1) as f64 / (durations.len() + 2) as f64
        };
        let by_chance: f64 = contacts.remaining.iter().map(chance_of).sum();
        let chance = match contacts.quicker {
            0 => (by_chance / count).powf(count),
            _ if outlasted >= LEAST_EXCESS * by_chance => poisson_tail(outlasted, by_chance),
            _ => 1.0,
        };
        if chance < SIGNIFICANCE {
            Seen::Waits((outlasted - by_chance) / (count - by_chance))
        } else if contacts.passed > 0 {
            Seen::Passes
        } else if chance < SUGGESTIVE {
            Seen::MayWait
        } else {
            Seen::Nothing
        }
    }

    /// Whether a use is seen to take no lock on the row that its key names.
    fn is_refuted(&self, usage: u32) -> bool {
        self.same_row.get(&usage).is_some_and(|contacts| {
            contacts.passed as f64 > STRAY_PASSES * contacts.remaining.len() as f64
        })
    }

    /// Whether the recorded server is seen to lock for a use's intent.
    fn is_honoured(&self, usage: &Use) -> Option<bool> {
        match usage.intent {
            Intent::Write => Some(true),
            intent => {
                self.honoured.get(&(self.holds.catalogue.table(usage).database, intent)).copied()
            }
        }
    }

    /// Whether a database's reads under READ COMMITTED will wait, and whether that is known.
    pub fn reads(&self, database: u32) -> (bool, bool) {
        let seen = self.honoured.get(&(database, Intent::CommittedRead)).copied();
        let known = self.reads_given.or(seen);
        (known.unwrap_or(!self.snapshots), known.is_some())
    }

    /// The lowest reading in which a use will take locks at all.
    fn will_lock(&self, usage: &Use) -> Option<Reading> {
        if usage.intent != Intent::CommittedRead {
            let from = if usage.presumed { Reading::High } else { Reading::Low };
            return (self.is_honoured(usage) != Some(false)).then_some(from);
        }
        match self.reads(self.holds.catalogue.table(usage).database) {
            (true, true) => Some(Reading::Low),
            (true, false) => Some(Reading::Likely),
            (false, false) => Some(Reading::High),
            (false, true) => None,
        }
    }

    /// The lowest reading in which a use will lock the row that its key names.
    pub fn will_lock_row(&self, number: u32) -> Option<Reading> {
        let usage = self.holds.catalogue.usage(number);
        // What passed on a server that took no such locks says nothing of one that will.
        let is_telling = self.is_honoured(usage) != Some(false);
        self.will_lock(usage).filter(|_| !(is_telling && self.is_refuted(number)))
    }

    /// Whether a use locked the row that its key names in the recording.
    pub fn locked_row(&self, number: u32) -> bool {
        let usage = self.holds.catalogue.usage(number);
        let assumed = self.will_lock(usage).is_some_and(|from| from != Reading::High);
        self.is_honoured(usage).unwrap_or(assumed) && !self.is_refuted(number)
    }

    /// The uses that `waiter` is seen to have waited for, over rows that the SQL does not match.
    pub fn waited_for(&self, waiter: u32) -> Vec<u32> {
        let mut rivals = self.rivals[waiter as usize].clone();
        rivals.retain(|&holder| matches!(self.seen_of(waiter, holder), Seen::Waits(_)));
        rivals
    }

    /// Those that it will wait for.
    pub fn relations(&self, waiter: u32) -> Vec<Relation> {
        let relation = |&holder: &u32| {
            let [waiting, holding] =
                [waiter, holder].map(|usage| self.holds.catalogue.usage(usage));
            let was_ignored = [waiting, holding].iter().any(|u| self.is_honoured(u) == Some(false));
            let (share, from) = match self.seen_of(waiter, holder) {
                Seen::Waits(share) if share >= 1.0 - STRAY_PASSES => (1.0, Reading::Low),
                Seen::Waits(share) => (share as f32, Reading::Low),
                Seen::MayWait => (1.0, documented(waiting, holding)?.min(Reading::Likely)),
                Seen::Passes if !was_ignored => return None,
                Seen::Passes | Seen::Nothing => (1.0, documented(waiting, holding)?),
            };
            // A kept read is there to be followed by a write of the same rows.
            let is_kept_read = [waiting, holding].iter().any(|it| it.intent == Intent::LockingRead);
            let guessed = share < 1.0 || from == Reading::High && !is_kept_read;
            let froms = [from, self.will_lock(waiting)?, self.will_lock(holding)?];
            let from = froms.into_iter().max()?;
            Some(Relation { holder, share, from, guessed })
        };
        self.rivals[waiter as usize].iter().filter_map(relation).collect()
    }

    fn seen_of(&self, waiter: u32, holder: u32) -> Seen {
        self.pairs.get(&(waiter, holder)).map_or(Seen::Nothing, |contacts| self.seen(contacts))
    }
}

/// The lowest reading in which one use waits for another's rows, going by their SQL alone. Rows
/// that both name by the same columns are matched by their keys instead.
fn documented(waiter: &Use, holder: &Use) -> Option<Reading> {
    use Rows::*;
    match (waiter.rows, holder.rows) {
        _ if waiter.table != holder.table => None,
        (Unlisted | Application, _) | (_, Unlisted | Application) => None,
        (Inserted, Whole) if holder.guards_gaps => Some(Reading::Likely),
        (Inserted, _) if holder.guards_gaps => Some(Reading::High),
        (Inserted, _) | (Keyed(_), Inserted) => None,
        (Whole, _) | (_, Whole) => Some(Reading::Likely),
        (Keyed(columns), Keyed(others)) if columns == others => None,
        _ => Some(Reading::High),
    }
}

/// Chernoff's bound on the chance of `count` or more events, where fewer, `mean`, are expected.
fn poisson_tail(count: f64, mean: f64) -> f64 {
    (count - mean + count * (mean / count).ln()).exp()
}
