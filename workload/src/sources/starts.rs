//! The sample of the chains' starts that candidates are scored on.

use sqlhop_capture::record::Nanos;

use super::rests::{Rest, likelihood};
use super::work::Work;
use crate::chance::{SEVERAL, quantile};
use crate::overlap::levels;
use crate::pages::{Group, Node, Nodes};

/// Candidates are scored on at most this many chains in a row, from the busiest stretch.
const SAMPLE: usize = 1024;
/// No person acts on a screen in less, in nanoseconds. A shorter rest is a worker's.
pub(super) const REACTION: f64 = 200e6;
/// A gap of this many times the ninth decile is a break in the load, and tells nothing of it.
const BREAK: f64 = 20.0;

/// Chains in order of start.
pub(super) struct Starts<'a> {
    pub nodes: &'a Nodes,
    pub chains: Vec<Group>,
    /// Their ends, rising.
    pub ends: Vec<Nanos>,
    /// The chains whose starts are scored, each with the time since the start before.
    pub gaps: Vec<(usize, f64)>,
    /// Starts in a nanosecond.
    pub rate: f64,
}

impl<'a> Starts<'a> {
    /// `members` rise, and index its chains.
    pub fn of(work: &Work<'a>, members: &[u32]) -> Self {
        let nodes = work.nodes;
        let group = |&chain: &u32| *work.chain(chain);
        let length = |run: &&[u32]| group(&run[run.len() - 1]).start - group(&run[0]).start;
        let busiest = members.windows(SAMPLE).step_by(SAMPLE / 4).min_by_key(length);
        let chains: Vec<Group> = busiest.unwrap_or(members).iter().map(group).collect();
        let gap =
            |at: usize| (chains[at].start - chains[at - 1].start).saturating_add(nodes.blur());
        let came_freely = |at: &usize| work.handed_over.binary_search(&chains[*at].first).is_err();
        let mut gaps: Vec<(usize, f64)> =
            (1..chains.len()).filter(came_freely).map(|at| (at, gap(at) as f64)).collect();
        let long = quantile(&mut gaps.iter().map(|gap| gap.1).collect::<Vec<_>>(), 0.9);
        gaps.retain(|gap| gap.1 <= BREAK * long);
        let rate = gaps.len() as f64 / gaps.iter().map(|gap| gap.1).sum::<f64>().max(1.0);
        let mut ends: Vec<Nanos> = chains.iter().map(|chain| chain.end).collect();
        ends.sort_unstable();
        Self { nodes, chains, ends, gaps, rate }
    }

    pub fn opener(&self, at: usize) -> &Node {
        &self.nodes.list[self.chains[at].first as usize]
    }

    /// How much likelier their cues make some starts than random arrivals would, in nats.
    pub fn score(&self, rests: &[Rest]) -> f64 {
        self.score_roughly(rests, 0.0)
    }

    /// The same for cues that are known only to `blur`.
    pub fn score_roughly(&self, rests: &[Rest], blur: f64) -> f64 {
        let at_random: f64 = rests.iter().map(|rest| self.rate.ln() - self.rate * rest.gap).sum();
        likelihood(rests, blur.max(self.nodes.blur() as f64)) - at_random
    }

    /// The mean time that a chain takes.
    pub fn length(&self) -> f64 {
        let lengths = self.chains.iter().map(|chain| (chain.end - chain.start) as f64);
        lengths.sum::<f64>() / self.chains.len().max(1) as f64
    }

    /// Whether those who usually `rest` so long between chains are seldom at work, as users are.
    pub fn is_mostly_rest(&self, rest: f64) -> bool {
        rest >= REACTION.min(SEVERAL as f64 * self.length())
    }

    /// What fitting one more number costs a score, by Schwarz's criterion.
    pub fn parameter(&self) -> f64 {
        (self.gaps.len().max(1) as f64).ln() / 2.0
    }

    /// The most chains that were in progress, but for a few strays: a page that the linking has cut
    /// in two may overlap itself.
    pub fn most_at_once(&self) -> usize {
        let levels = levels(self.chains.iter().map(|chain| (chain.start, chain.end)));
        let mut levels: Vec<f64> = levels.into_iter().map(f64::from).collect();
        let strays = (2.0 / levels.len() as f64).clamp(0.02, 0.2);
        (quantile(&mut levels, 1.0 - strays) as usize).max(1)
    }
}

/// A time in nanoseconds, for a sentence.
pub(super) fn in_words(time: f64) -> String {
    match time {
        ..1e6 => format!("{:.0} µs", time / 1e3),
        1e6..1e9 => format!("{:.1} ms", time / 1e6),
        _ => format!("{:.2} s", time / 1e9),
    }
}
