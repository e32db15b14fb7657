//! Finds the statements that a page sends side by side. Together they are a fan, and each is a branch.
//!
//! A fan's branches set out in any order, so a recording seldom shows every pair of them. All are
//! therefore known by one name as they start, and their habits are learnt together.

mod pairs;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::sample::Sample;
use super::traffic::Traffic;
use super::turn::Turn;
use crate::chance::{SEVERAL, spread};
use pairs::Pair;

/// By the [`Turn::symbol`] of a branch, the lowest of its fan.
pub(super) struct Fans(HashMap<u32, u32>);

impl Fans {
    /// The sample has its first links.
    pub fn find(sample: &Sample) -> Self {
        let mut fans: HashMap<u32, u32> = HashMap::default();
        for (pair, reach) in pairs::starting_together(sample) {
            let is_new = !matches!(pair.map(|it| fans.get(&it)), [Some(a), Some(b)] if a == b);
            if is_new && keep_together(sample, pair, reach) {
                let [a, b] = pair.map(|symbol| *fans.entry(symbol).or_insert(symbol));
                fans.values_mut().filter(|fan| **fan == a.max(b)).for_each(|fan| *fan = a.min(b));
            }
        }
        Self(fans)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mark(&self, traffic: &mut Traffic) {
        traffic.knows_fans = true;
        for turn in &mut traffic.turns {
            if let Some(&fan) = self.0.get(&turn.symbol()) {
                turn.join(fan);
            }
        }
    }
}

/// Whether a pair keep clearly better time with each other than with the occasion before, or
/// with their own connections. Pages that a clock brings together do not, nor do threads that sleep
/// in step. On one occasion, each starts within `reach` of the last.
fn keep_together(sample: &Sample, pair: Pair, reach: Nanos) -> bool {
    let (mut lags, mut gaps, mut rests) = (Vec::new(), Vec::new(), Vec::new());
    for traffic in &sample.stretches {
        let rest = |turn: &Turn| {
            turn.start.saturating_sub(turn.own.map_or(0, |own| traffic.turns[own as usize].end))
        };
        let branches = traffic.turns.iter().filter(|it| pair.contains(&it.symbol()));
        let branches: Vec<&Turn> = branches.collect();
        let mut last = None;
        for occasion in branches.chunk_by(|a, b| b.start - a.start <= reach) {
            let start = occasion[0].start;
            gaps.extend(last.replace(start).map(|last| (start - last) as f64));
            if let [first, second, ..] = occasion {
                lags.push((second.start - start) as f64);
                rests.push(rest(first).max(rest(second)) as f64);
            }
        }
    }
    lags.len() >= SEVERAL && spread(&mut lags) < tightest(&mut gaps).min(tightest(&mut rests))
}

/// How far apart the closest quarter of some times lie. That is about half of their [`spread`], and
/// stays so where some ticks of a clock are missed.
fn tightest(times: &mut [f64]) -> f64 {
    times.sort_unstable_by(f64::total_cmp);
    let widths = times.windows(times.len() / 4 + 2).map(|run| run[run.len() - 1] - run[0]);
    widths.fold(f64::MAX, f64::min)
}
