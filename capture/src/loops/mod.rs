//! Row-by-row work: one pattern, or a cycle of patterns, repeated by one thread.

mod cycle;

use foldhash::HashMap;

pub use cycle::{Cycle, Member, is_statement, main_call};

use crate::record::Exchange;

/// The most requests in one iteration.
pub const MAX_PERIOD: usize = 32;
/// Distinct loops beyond this many go unnoticed.
pub const MAX_LOOPS: usize = 4096;
/// A loop is worth reporting from this many iterations, over all its runs.
pub const MIN_ITERATIONS: u64 = 10;
/// The fewest iterations in a row that make a run.
const MIN_RUN: usize = 4;
/// In a loop with branches, a statement comes back within this many requests.
const MAX_DETOUR: usize = 8;

/// A request's place in a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    index: HashMap<u64, u32>,
    /// Hashes of recent values, each overwriting whatever had its slot.
    recent: Box<[u64; 256]>,
    /// Counts threads, so that one user's values are not taken for another's repeated.
    thread: u64,
    symbols: Vec<u64>,
}

impl Default for Finder {
    fn default() -> Self {
        let (cycles, index, symbols) = Default::default();
        Self { cycles, index, recent: Box::new([0; 256]), thread: 0, symbols }
    }
}

impl Finder {
    pub fn cycles(&self) -> &[Cycle] {
        &self.cycles
    }

    /// Appends a place for each of a thread's consecutive `requests`. `before` is the place of
    /// the request before them.
    pub fn scan(
        &mut self,
        requests: &[&Exchange],
        before: Option<InLoop>,
        places: &mut Vec<Option<InLoop>>,
    ) {
        let base = places.len();
        places.resize(base + requests.len(), None);
        if before.is_none() && requests.len() < MIN_RUN {
            return;
        }
        let places = &mut places[base..];
        self.thread += 1;
        let mut symbols = std::mem::take(&mut self.symbols);
        symbols.clear();
        symbols.extend(requests.iter().map(|request| cycle::symbol(request)));

        let mut at =
            before.map_or(0, |p| self.follow(p.id, p.phase as usize + 1, &symbols, places));
        while at < symbols.len() {
            let found =
                period(&symbols[at..]).and_then(|period| self.name(&requests[at..at + period]));
            let Some((id, phase)) = found else {
                at += 1;
                continue;
            };
            let length = self.follow(id, phase, &symbols[at..], &mut places[at..]);
            if let Some(place) = &mut places[at] {
                place.first = true;
            }
            let cycle = &mut self.cycles[id as usize];
            cycle.note_parent(&requests[..at], length, at + length == symbols.len());
            at += length.max(1);
        }
        self.branching(requests, &symbols, places);
        self.repeats(requests, &symbols, places);
        self.symbols = symbols;
    }

    /// Marks requests for as long as they keep to a cycle, and counts them.
    fn follow(
        &self,
        id: u32,
        phase: usize,
        symbols: &[u64],
        places: &mut [Option<InLoop>],
    ) -> usize {
        let members = self.cycles[id as usize].members.iter().enumerate().cycle().skip(phase);
        let run =
            members.zip(symbols).take_while(|((_, member), symbol)| member.symbol == **symbol);
        run.zip(places)
            .map(|(((phase, _), _), place)| {
                *place = Some(InLoop { id, phase: phase as u8, first: false, repeat: false });
            })
            .count()
    }

    /// The loop that `iteration` is a turn of, and the phase of its first request.
    fn name(&mut self, iteration: &[&Exchange]) -> Option<(u32, usize)> {
        let symbols: Vec<u64> = iteration.iter().map(|request| cycle::symbol(request)).collect();
        let n = symbols.len();
        // A sum over neighbouring pairs is the same wherever the cycle was entered.
        let pair = |i: usize| cycle::mix(symbols[i], symbols[(i + 1) % n]);
        let key = (0..n).map(pair).fold(0, u64::wrapping_add);
        let id = match self.index.get(&key) {
            Some(&id) => id,
            None if self.cycles.len() < MAX_LOOPS => {
                self.cycles.push(Cycle::new(iteration)?);
                *self.index.entry(key).or_insert(self.cycles.len() as u32 - 1)
            }
            None => return None,
        };
        let members = &self.cycles[id as usize].members;
        let fits = |phase: &usize| (0..n).all(|i| members[(phase + i) % n].symbol == symbols[i]);
        (members.len() == n).then(|| (0..n).find(fits)).flatten().map(|phase| (id, phase))
    }

    /// A loop with branches has no period, but each of its statements keeps coming back.
    fn branching(
        &mut self,
        requests: &[&Exchange],
        symbols: &[u64],
        places: &mut [Option<InLoop>],
    ) {
        let mut chain = Vec::new();
        for first in 0..symbols.len() {
            if places[first].is_some() || symbols[first] == 0 {
                continue;
            }
            chain.clear();
            let mut at = Some(first);
            while let Some(here) = at {
                chain.push(here);
                let reach = (here + 1 + MAX_DETOUR).min(symbols.len());
                at = (here + 1..reach).find(|&i| symbols[i] == symbols[first]);
                if chain.len() >= MIN_ITERATIONS as usize && at.is_some_and(|i| places[i].is_some())
                {
                    break;
                }
            }
            if chain.len() < MIN_ITERATIONS as usize {
                continue;
            }
            let Some((id, _)) = self.name(&requests[first..=first]) else { continue };
            // One stray request before a true cycle is not a loop of its own.
            chain.retain(|&i| places[i].is_none());
            for &i in chain.iter().filter(|_| chain.len() >= MIN_RUN / 2) {
                places[i] = Some(InLoop { id, phase: 0, first: i == first, repeat: false });
            }
        }
    }

    fn repeats(&mut self, requests: &[&Exchange], symbols: &[u64], places: &mut [Option<InLoop>]) {
        for ((request, &symbol), place) in requests.iter().zip(symbols).zip(places) {
            let (Some(place), Some(call)) = (place, main_call(request)) else { continue };
            let key = cycle::mix(symbol ^ self.thread, call.values);
            let seen = std::mem::replace(&mut self.recent[key as usize % 256], key) == key;
            place.repeat = seen && call.values != 0;
        }
    }
}

/// The shortest period with which `symbols` begin, unless a loop lies inside that period: the
/// inner loop is the one to batch.
fn period(symbols: &[u64]) -> Option<usize> {
    let repeats = |symbols: &[u64], period: usize| {
        let need = period * (MIN_RUN - 1);
        symbols.len() >= period + need
            && symbols[0] == symbols[period]
            && symbols[..need] == symbols[period..period + need]
    };
    if symbols[0] == 0 {
        return None;
    }
    let period = (1..=MAX_PERIOD.min(symbols.len() / MIN_RUN)).find(|&p| repeats(symbols, p))?;
    let nests = (0..period).any(|at| {
        (1..=period / MIN_RUN).any(|inner| period > 1 && repeats(&symbols[at..at + period], inner))
    });
    (!nests && !symbols[..period].contains(&0)).then_some(period)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Call, CallKind, RequestKind};

    /// A letter is a statement, `[` a begin, `]` a commit and `u` an unprepare.
    fn requests(text: &str) -> Vec<Exchange> {
        let request = |c: char| {
            let kind = match c {
                '[' => CallKind::Begin,
                ']' => CallKind::Commit,
                'u' => CallKind::Unprepare,
                _ => CallKind::Execute,
            };
            let call = Call { kind, pattern: c.to_string().into(), ..Call::default() };
            Exchange { kind: RequestKind::Rpc, calls: [call].into(), ..Exchange::default() }
        };
        text.chars().map(request).collect()
    }

    /// Each loop and the requests in it, when `text` is scanned in pieces of `piece`.
    fn loops(text: &str, piece: usize) -> Vec<(String, usize)> {
        let (mut finder, mut places) = (Finder::default(), Vec::new());
        for piece in requests(text).chunks(piece) {
            let before = places.last().copied().flatten();
            finder.scan(&piece.iter().collect::<Vec<_>>(), before, &mut places);
        }
        let count = |id| places.iter().flatten().filter(|place| place.id == id).count();
        let name = |cycle: &Cycle| cycle.members.iter().map(|m| m.pattern.as_str()).collect();
        let all = finder.cycles().iter().zip(0..).map(|(cycle, id)| (name(cycle), count(id)));
        all.filter(|found| found.1 > 0).collect()
    }

    #[test]
    fn a_cycle_is_named_from_its_first_statement_and_followed_across_pieces() {
        let text = format!("XY{}Z", "[AB]".repeat(50));
        for piece in [1000, 37] {
            assert_eq!(loops(&text, piece), [("AB][".into(), 200)]);
        }
    }

    #[test]
    fn the_inner_loop_is_found_and_its_runs_are_one() {
        assert_eq!(loops(&"PCCCCCCCCCC".repeat(9), 1000), [("C".into(), 90)]);
    }

    #[test]
    fn a_loop_with_branches_is_found_by_statement() {
        let found = loops(&"SISUSUSISISUSISUSUSUSI".replace('I', "IJ"), 1000);
        assert_eq!(found, [("S".into(), 11)]);
    }

    #[test]
    fn distinct_statements_and_a_drivers_own_calls_are_no_loop() {
        assert_eq!(loops("ABCDEFGHIJKLMNOPQRSTAAAB", 1000), []);
        assert_eq!(loops(&"u".repeat(40), 1000), []);
    }
}
