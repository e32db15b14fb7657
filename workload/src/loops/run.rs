//! Where a run of a loop lies in a thread's statements.
//!
//! Loops as frameworks write them have no fixed period: an order has any number of lines, and a
//! cached row is not read again. What marks them is that one statement keeps coming back, with
//! the same few others between.

use foldhash::HashMap;

/// The most distinct statements in one loop.
const MAX_STATEMENTS: usize = 32;
/// The fewest iterations in a row that make a run.
pub(crate) const MIN_RUN: usize = 4;
/// A statement belongs to a loop if it is in one iteration in this many. A rarer one ends the run.
const RAREST: usize = 5;
/// What a loop is made of is settled on this many iterations.
const SURVEYED: usize = 32;

/// A loop's statements, its head first, and how far they go on.
pub(super) struct Run {
    pub symbols: Vec<u64>,
    pub len: usize,
}

#[derive(Clone, Copy)]
struct Seen {
    symbol: u64,
    first: usize,
    count: usize,
    /// The iterations that it was in, and the last of them.
    iterations: usize,
    latest: usize,
    /// How often it followed itself.
    repeats: usize,
}

/// Whether what comes this often in `turns` iterations is no part of the loop.
pub(super) fn is_rare(times: usize, turns: usize) -> bool {
    times < 2 || times * RAREST < turns
}

/// By place, whether its statement comes [`MIN_RUN`] times from there on, among no more others than
/// a loop can have. No run begins anywhere else.
pub(super) fn recurring(symbols: &[u64]) -> Vec<bool> {
    // By place, where the same statement came last and comes next.
    let mut before = vec![None; symbols.len()];
    let mut next = vec![None; symbols.len()];
    let mut latest = HashMap::default();
    for (at, symbol) in symbols.iter().enumerate() {
        before[at] = latest.insert(*symbol, at);
        before[at].inspect(|&before| next[before] = Some(at));
    }
    // From the place that is judged up to `end`, there are so many `distinct` statements.
    let (mut end, mut distinct) = (0, 0);
    let recurs = |at: usize| {
        while let Some(before) = before.get(end) {
            let is_new = before.is_none_or(|before| before < at);
            if is_new && distinct == MAX_STATEMENTS {
                break;
            }
            distinct += usize::from(is_new);
            end += 1;
        }
        distinct -= usize::from(next[at].is_none_or(|next| next >= end));
        let mut turns = std::iter::successors(Some(at), |&turn| next[turn]);
        turns.nth(MIN_RUN - 1).is_some_and(|last| last < end)
    };
    (0..symbols.len()).map(recurs).collect()
}

/// The run that `symbols` begin with, if they do.
pub(super) fn find(symbols: &[u64]) -> Option<Run> {
    let mut len = symbols.len();
    loop {
        let (seen, end) = survey(&symbols[..len]);
        let turns = seen.first().map(|head| head.count).filter(|&turns| turns >= MIN_RUN)?;
        let is_stray = |s: &&Seen| is_rare(s.iterations, turns);
        // Unless a third of it comes nearly every time, it is a mix of jobs and not one loop.
        let is_regular = |s: &&Seen| s.iterations * RAREST >= (turns - 1) * (RAREST - 1);
        let is_mix = 3 * seen.iter().filter(is_regular).map(|s| s.count).sum::<usize>() < end;
        match seen.iter().find(|s| is_stray(s) || is_mix && !is_regular(s)) {
            Some(stray) => len = stray.first,
            None => {
                let members = headed(&seen);
                let len = symbols.iter().take_while(|symbol| members.contains(symbol)).count();
                return Some(Run { symbols: members, len });
            }
        }
    }
}

/// Counts statements from the start for as long as there are few, and says how long that is.
fn survey(symbols: &[u64]) -> (Vec<Seen>, usize) {
    let mut seen: Vec<Seen> = Vec::new();
    for (at, &symbol) in symbols.iter().enumerate() {
        let index = seen.iter().position(|s| s.symbol == symbol).unwrap_or(seen.len());
        let is_enough = index == 0 && seen.first().is_some_and(|head| head.count == SURVEYED);
        if symbol == 0 || index == MAX_STATEMENTS || is_enough {
            return (seen, at);
        }
        if index == seen.len() {
            seen.push(Seen { symbol, first: at, count: 0, iterations: 0, latest: 0, repeats: 0 });
        }
        seen[index].count += 1;
        let (turn, this) = (seen[0].count, &mut seen[index]);
        this.iterations += usize::from(std::mem::replace(&mut this.latest, turn) != turn);
        this.repeats += usize::from(at > 0 && symbols[at - 1] == symbol);
    }
    (seen, symbols.len())
}

/// A run that was joined in an inner loop is headed by the first statement outside it.
fn headed(seen: &[Seen]) -> Vec<u64> {
    let head = seen.iter().position(|s| s.repeats * RAREST < s.count).unwrap_or(0);
    let mut symbols: Vec<u64> = seen.iter().map(|s| s.symbol).collect();
    symbols.rotate_left(head);
    symbols
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_recurs_if_a_survey_from_there_would_count_enough_turns() {
        let mut random = fastrand::Rng::with_seed(1);
        for distinct in [1, 5, 33, 40, 200] {
            let symbols: Vec<u64> = (0..2_000).map(|_| random.u64(1..=distinct)).collect();
            let has_turns = |at: usize| survey(&symbols[at..]).0[0].count >= MIN_RUN;
            assert_eq!(recurring(&symbols), Vec::from_iter((0..symbols.len()).map(has_turns)));
        }
    }
}
