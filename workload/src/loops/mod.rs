//! Row-by-row work: a few statements that one thread repeats, in loops that may nest.

mod cycle;
mod mix;
mod outline;
mod run;
mod shape;
#[cfg(test)]
mod tests;

use std::ops::Range;

use foldhash::{HashMap, HashSet};

pub use cycle::{Cycle, Level, Member};
pub use outline::Overhead;
pub use shape::{Shape, Shapes, is_statement, main_call};

use cycle::MAX_MEMBERS;
pub(crate) use run::MIN_RUN;
use run::Run;
use sqlhop_capture::record::{Call, CallKind};

/// Distinct loops beyond this many go unnoticed.
pub const MAX_LOOPS: usize = 4096;
/// A loop is worth reporting from this many iterations, over all its runs.
pub const MIN_ITERATIONS: u64 = 10;

/// What loops are found from, of one request.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    /// Its main call, whose counts are not read.
    pub call: &'a Call,
    pub rows: u64,
    /// A hash of its values, or 0 if they are not known.
    pub values: u64,
}

/// A request's place in a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bitcode::Encode, bitcode::Decode)]
pub struct InLoop {
    /// Indexes [`Finder::cycles`].
    pub id: u32,
    /// Indexes [`Cycle::members`].
    pub phase: u8,
    /// It begins a run.
    pub first: bool,
    /// The same statement ran with the same values a short while before.
    pub repeat: bool,
}

/// Finds loops in the requests of one thread after another, and knows them again.
pub struct Finder {
    cycles: Vec<Cycle>,
    /// The loops that each statement is in.
    index: HashMap<u64, Vec<u32>>,
    /// Hashes of recent values, each overwriting whatever had its slot.
    recent: Box<[u64; 256]>,
    /// Counts threads, so that one user's values are not taken for another's repeated.
    thread: u64,
}

/// The requests that are being scanned.
struct Scan<'a> {
    requests: &'a [Sent<'a>],
    shapes: &'a [Shape],
    /// The symbol of each statement, and where it is among the requests.
    symbols: Vec<u64>,
    positions: Vec<usize>,
    places: &'a mut [Option<InLoop>],
}

impl<'a> Scan<'a> {
    fn new(
        requests: &'a [Sent<'a>],
        shapes: &'a [Shape],
        places: &'a mut [Option<InLoop>],
    ) -> Self {
        let statements = shapes.iter().enumerate().filter(|(_, shape)| shape.overhead.is_none());
        let (positions, symbols) = statements.map(|(at, shape)| (at, shape.symbol)).unzip();
        Self { requests, shapes, symbols, positions, places }
    }

    /// From the first of some statements to the last.
    fn requests_of(&self, statements: &Range<usize>) -> Range<usize> {
        self.positions[statements.start]..self.positions[statements.end - 1] + 1
    }
}

/// Takes out of every loop the steps that are mostly batched already. One large save among small
/// ones is still a turn of their loop.
fn pass_over_batches(shapes: &mut [Shape]) {
    if !shapes.iter().any(|shape| shape.batched) {
        return;
    }
    let mut majority: HashMap<u64, i64> = HashMap::default();
    for shape in shapes.iter() {
        *majority.entry(shape.symbol).or_default() += if shape.batched { 1 } else { -1 };
    }
    for shape in shapes.iter_mut().filter(|shape| shape.batched) {
        if majority[&shape.symbol] >= 0 {
            shape.symbol = 0;
        }
    }
}

/// The stretches that no loop reaches out of: each transaction of a mix, or else the whole.
fn independent_pieces(shapes: &[Shape]) -> Vec<&[Shape]> {
    let ends =
        |shape: &Shape| matches!(shape.overhead, Some(Overhead::Commit | Overhead::Rollback));
    let transactions: Vec<&[Shape]> = shapes.split_inclusive(ends).collect();
    let opener = |transaction: &&[Shape]| {
        transaction.iter().find(|shape| shape.overhead.is_none()).map(|shape| shape.symbol)
    };
    let openers: Vec<u64> = transactions.iter().filter_map(opener).collect();
    if mix::is_mix(&openers) { transactions } else { vec![shapes] }
}

impl Default for Finder {
    fn default() -> Self {
        let (cycles, index) = Default::default();
        Self { cycles, index, recent: Box::new([0; 256]), thread: 0 }
    }
}

impl Finder {
    pub fn cycles(&self) -> &[Cycle] {
        &self.cycles
    }

    /// Appends a place for each of the consecutive `requests` of one page or thread, given their `shapes`:
    /// what separate pages or ticks do cannot be batched. `before` is the place of the one before.
    pub fn scan(
        &mut self,
        requests: &[Sent<'_>],
        mut shapes: Vec<Shape>,
        before: Option<InLoop>,
        places: &mut Vec<Option<InLoop>>,
    ) {
        let base = places.len();
        places.resize(base + requests.len(), None);
        if before.is_none() && requests.len() < MIN_RUN {
            return;
        }
        self.thread += 1;
        // A pool pings once before a statement. Many in a row are the work itself.
        for stretch in shapes.split_mut(|shape| shape.overhead.is_none()) {
            let is_ping = |shape: &Shape| shape.overhead == Some(Overhead::Ping);
            if stretch.iter().filter(|shape| is_ping(shape)).count() >= MIN_RUN {
                stretch
                    .iter_mut()
                    .filter(|shape| is_ping(shape))
                    .for_each(|shape| shape.overhead = None);
            }
        }
        pass_over_batches(&mut shapes);
        let mut before = before;
        let mut start = 0;
        for piece in independent_pieces(&shapes) {
            let range = start..start + piece.len();
            start = range.end;
            let places = &mut places[base..][range.clone()];
            self.scan_piece(Scan::new(&requests[range], piece, places), before.take());
        }
    }

    fn scan_piece(&mut self, mut scan: Scan<'_>, before: Option<InLoop>) {
        let mut at = before.map_or(0, |place| self.resume(&mut scan, place.id));
        let recurs = run::recurring(&scan.symbols);
        while at < scan.symbols.len() {
            let run = recurs[at].then(|| run::find(&scan.symbols[at..])).flatten();
            let len = run.as_ref().map_or(1, |run| run.len);
            run.into_iter().for_each(|run| self.start(&mut scan, at, &run));
            at += len;
        }
        self.note_repeats(&mut scan);
    }

    /// Follows a loop that was under way, and returns how many statements it goes on for.
    fn resume(&mut self, scan: &mut Scan<'_>, id: u32) -> usize {
        let cycle = &self.cycles[id as usize];
        let len = scan.symbols.iter().take_while(|&&symbol| cycle.phase(symbol).is_some()).count();
        let end = len.checked_sub(1).map_or(0, |last| scan.positions[last] + 1);
        self.mark(scan, id, 0..end);
        len
    }

    fn start(&mut self, scan: &mut Scan<'_>, at: usize, run: &Run) {
        let Some(id) = self.identify(&run.symbols) else { return };
        // The statements before it may be the tail of an iteration, which passed for a loop.
        let tail = scan.symbols[..at].iter().rev().take_while(|s| run.symbols.contains(s)).count();
        let statements = at - tail..at + run.len;
        let heads = || statements.clone().filter(|&at| scan.symbols[at] == run.symbols[0]);
        let requests = scan.requests_of(&statements);
        let mut overhead: HashMap<u64, usize> = HashMap::default();
        for shape in scan.shapes[requests.clone()].iter().filter(|shape| shape.overhead.is_some()) {
            *overhead.entry(shape.symbol).or_default() += 1;
        }
        let turns = heads().count();
        let is_rare = |shape: &Shape| {
            shape.overhead.is_some() && run::is_rare(overhead[&shape.symbol], turns)
        };
        let head = heads().next().map_or(requests.start, |at| scan.positions[at]);
        let in_order = (head..requests.end).chain(requests.start..head);
        self.enrol(scan, id, in_order.filter(|&at| !is_rare(&scan.shapes[at])));

        let databases: HashSet<u64> =
            scan.shapes[requests].iter().map(|shape| shape.databases).collect();
        self.cycles[id as usize].visits_databases |= databases.len() > MIN_RUN;

        // A transaction that ends now and then is no part of the loop, and ends the run.
        let ends_run = |&at: &usize| {
            let between = &scan.shapes[scan.positions[at - 1]..scan.positions[at]];
            between
                .iter()
                .any(|s| s.overhead.is_some_and(Overhead::controls_transaction) && is_rare(s))
        };
        let ends: Vec<usize> = (statements.start + 1..statements.end)
            .filter(ends_run)
            .chain([statements.end])
            .collect();
        let mut start = statements.start;
        for end in ends {
            let piece = std::mem::replace(&mut start, end)..end;
            if piece.len() >= MIN_RUN {
                let first = self.mark(scan, id, scan.requests_of(&piece));
                scan.places[first].iter_mut().for_each(|place| place.first = true);
                self.note_parent(scan, id, piece);
            }
        }
    }

    /// The loop that has most of these statements and few others, or else a new one.
    fn identify(&mut self, symbols: &[u64]) -> Option<u32> {
        let is_alike = |&id: &u32| {
            let members = self.cycles[id as usize].members.iter().filter(|m| m.overhead.is_none());
            let shared = members.clone().filter(|m| symbols.contains(&m.symbol)).count();
            2 * shared > members.count() + symbols.len() - shared
        };
        let mut known =
            symbols.iter().filter_map(|symbol| self.index.get(symbol)).flatten().copied();
        known.find(is_alike).or_else(|| {
            (self.cycles.len() < MAX_LOOPS).then(|| {
                self.cycles.push(Cycle::default());
                self.cycles.len() as u32 - 1
            })
        })
    }

    fn enrol(&mut self, scan: &Scan<'_>, id: u32, requests: impl Iterator<Item = usize>) {
        let cycle = &mut self.cycles[id as usize];
        for at in requests {
            let shape = scan.shapes[at];
            let is_new = cycle.members.len() < MAX_MEMBERS && cycle.phase(shape.symbol).is_none();
            if is_new && shape.symbol != 0 {
                cycle.members.push(Member::new(scan.requests[at].call, shape));
                if shape.overhead.is_none() {
                    self.index.entry(shape.symbol).or_default().push(id);
                }
            }
        }
    }

    /// Places `requests` in a loop, with its overhead on either side. Returns where that starts.
    fn mark(&mut self, scan: &mut Scan<'_>, id: u32, requests: Range<usize>) -> usize {
        let cycle = &mut self.cycles[id as usize];
        let is_overhead = |&at: &usize| {
            let shape = scan.shapes[at];
            shape.overhead.is_some()
                && scan.places[at].is_none()
                && cycle.phase(shape.symbol).is_some()
        };
        let start = requests.start - (0..requests.start).rev().take_while(is_overhead).count();
        let end = requests.end + (requests.end..scan.shapes.len()).take_while(is_overhead).count();
        let mut previous: Option<usize> = None;
        for at in start..end {
            let Some(phase) = cycle.phase(scan.shapes[at].symbol) else { continue };
            scan.places[at] = Some(InLoop { id, phase: phase as u8, first: false, repeat: false });
            if scan.shapes[at].overhead.is_none()
                && let Some(previous) = previous.replace(phase)
            {
                cycle.members[previous].next |= 1 << phase;
            }
        }
        start
    }

    /// The statement before a run is its parent if it returned about a row for each turn.
    fn note_parent(&mut self, scan: &Scan<'_>, id: u32, run: Range<usize>) {
        let cycle = &mut self.cycles[id as usize];
        let Some(before) = run.start.checked_sub(1).filter(|_| cycle.parent.is_none()) else {
            return;
        };
        let (at, may_go_on) = (scan.positions[before], run.end == scan.symbols.len());
        let query = scan.requests[at];
        let fits = |member: &Member| {
            let turns =
                scan.symbols[run.clone()].iter().filter(|&&s| s == member.symbol).count() as u64;
            turns > 1 && query.rows >= turns && (may_go_on || query.rows <= 2 * turns)
        };
        if query.call.kind != CallKind::CursorFetch && cycle.members.iter().any(fits) {
            cycle.parent = Some(Member::new(query.call, scan.shapes[at]));
        }
    }

    fn note_repeats(&mut self, scan: &mut Scan<'_>) {
        for (&at, &symbol) in scan.positions.iter().zip(&scan.symbols) {
            let Some(place) = &mut scan.places[at] else { continue };
            let values = scan.requests[at].values;
            let key = outline::mix(symbol ^ self.thread, values);
            let seen = std::mem::replace(&mut self.recent[key as usize % 256], key) == key;
            place.repeat = seen && values != 0;
        }
    }
}
