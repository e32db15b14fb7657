//! The sample of the chains' starts that candidates are scored on.

use std::collections::VecDeque;

use sqlhop_capture::record::Nanos;

use super::rests::{Rest, likelihood};
use super::work::Chains;
use crate::chance::{SEVERAL, quantile, spread};
use crate::overlap::Overlap;
use crate::pages::{Client, FINEST, Group, Nodes};

/// Candidates are scored on at most this many chains in a row, from the busiest stretch.
const SAMPLE: usize = 1024;
/// No person acts on a screen in less, in nanoseconds. A shorter rest is a worker's.
pub(super) const REACTION: f64 = 200e6;
/// A gap of this many times the ninth decile is a break in the load, and tells nothing of it.
const BREAK: f64 = 20.0;

/// Chains in order of start.
pub(super) struct Starts<'a> {
    pub client: &'a Client,
    pub chains: Vec<Group>,
    /// Their ends, rising.
    pub ends: Vec<Nanos>,
    /// The chains whose starts are scored, each with the time since the start before.
    pub gaps: Vec<(usize, f64)>,
    /// How many others waited for a full pool.
    pub handed_over: usize,
    /// Starts in a nanosecond.
    pub rate: f64,
}

impl<'a> Starts<'a> {
    /// Of some of the chains of `nodes`.
    pub fn of(nodes: &Nodes<'a>, members: impl Chains) -> Self {
        let (client, chains) = (nodes.client, busiest(members));
        let gap =
            |at: usize| (chains[at].start - chains[at - 1].start).saturating_add(client.blur());
        let came_freely = |&at: &usize| !nodes.handed_over.get(chains[at].first);
        let mut gaps: Vec<(usize, f64)> =
            (1..chains.len()).filter(came_freely).map(|at| (at, gap(at) as f64)).collect();
        let handed_over = chains.len().saturating_sub(1 + gaps.len());
        let long = quantile(&mut gaps.iter().map(|gap| gap.1).collect::<Vec<_>>(), 0.9);
        gaps.retain(|gap| gap.1 <= BREAK * long);
        let rate = gaps.len() as f64 / gaps.iter().map(|gap| gap.1).sum::<f64>().max(1.0);
        let mut ends: Vec<Nanos> = chains.iter().map(|chain| chain.end).collect();
        ends.sort_unstable();
        Self { client, chains, ends, gaps, handed_over, rate }
    }

    /// From `since` to the start of one of its chains.
    pub fn pause(&self, since: Nanos, at: usize) -> f64 {
        self.client.pause(since, self.chains[at].start)
    }

    /// Each start, timed from the end that left fewer than `count` in progress; and how many came
    /// though there were not.
    pub fn since_room(&self, count: usize) -> (Vec<Rest>, usize) {
        let (mut rests, mut without_room) = (Vec::new(), 0);
        for &(at, gap) in self.gaps.iter().filter(|gap| gap.0 >= count) {
            let end = self.ends[at - count];
            if end > self.chains[at].start.saturating_add(self.client.tick) {
                without_room += 1;
            } else {
                let to = self.pause(end, at);
                rests.push(Rest { from: (to - gap).max(0.0), to, gap });
            }
        }
        (rests, without_room)
    }

    /// How much likelier their cues make some starts than random arrivals would, in nats.
    pub fn score(&self, rests: &[Rest]) -> f64 {
        self.score_roughly(rests, 0.0)
    }

    /// The same for cues that are known only to `blur`.
    pub fn score_roughly(&self, rests: &[Rest], blur: f64) -> f64 {
        likelihood(rests, blur.max(self.client.blur() as f64)) - self.at_random(rests)
    }

    /// The log-likelihood of some starts, if they come at random.
    pub fn at_random(&self, rests: &[Rest]) -> f64 {
        rests.iter().map(|rest| self.rate.ln() - self.rate * rest.gap).sum()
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

    /// Whether they usually come more than so many `ticks` of the recording's clock apart. Any closer,
    /// their rhythm is partly that of the recorder, or of an importer that spaces a tick's steps evenly.
    pub fn are_apart_by(&self, ticks: usize) -> bool {
        1.0 / self.rate - self.client.blur() as f64
            >= ticks as f64 * self.client.tick.max(FINEST) as f64
    }

    /// The evidence that `count` threads keep them coming: over a few turns of each, the time that
    /// their chains leave varies less than it would among arrivals.
    pub fn evenness(&self, count: usize) -> f64 {
        // The middle half of a normal distribution spans so many standard deviations.
        const MIDDLE_HALF: f64 = 1.349;
        let run = (2 * count).max(SEVERAL);
        let left = |&(at, gap): &(usize, f64)| {
            gap - (self.chains[at - 1].end - self.chains[at - 1].start) as f64 / count as f64
        };
        let mut rests: Vec<f64> =
            self.gaps.windows(run).map(|it| it.iter().map(left).sum()).collect();
        // As a share of the variance that random gaps have.
        let variance =
            ((spread(&mut rests) / MIDDLE_HALF * self.rate).powi(2) / run as f64).min(1.0);
        (self.gaps.len() / run) as f64 * (variance - 1.0 - variance.ln()) / 2.0
    }

    /// What fitting one more number costs a score, by Schwarz's criterion.
    pub fn parameter(&self) -> f64 {
        (self.gaps.len().max(1) as f64).ln() / 2.0
    }

    /// The most chains that were in progress, but for a few strays: a page that the linking has cut
    /// in two may overlap itself.
    pub fn most_at_once(&self) -> usize {
        self.level((2.0 / self.chains.len() as f64).clamp(0.02, 0.2))
    }

    /// The most that were in progress as each started, but for that share of `strays`.
    pub fn level(&self, strays: f64) -> usize {
        let mut overlap = Overlap::default();
        let level = |chain: &Group| f64::from(overlap.add(chain.start, chain.end));
        let mut levels: Vec<f64> = self.chains.iter().map(level).collect();
        (quantile(&mut levels, 1.0 - strays) as usize).max(1)
    }
}

/// The [`SAMPLE`] in a row that start closest together, or all if there are fewer.
fn busiest(chains: impl Chains) -> Vec<Group> {
    let mut recent = VecDeque::new();
    let mut best: Option<(Nanos, VecDeque<Group>)> = None;
    for (_, chain) in chains {
        recent.push_back(chain);
        if recent.len() == SAMPLE {
            let length = chain.start - recent[0].start;
            if best.as_ref().is_none_or(|best| length < best.0) {
                best = Some((length, recent.clone()));
            }
            recent.drain(..SAMPLE / 4);
        }
    }
    best.map_or(recent, |(_, best)| best).into()
}

/// A time in nanoseconds, for a sentence.
pub(super) fn in_words(time: f64) -> String {
    match time {
        ..1e6 => format!("{:.0} µs", time / 1e3),
        1e6..1e9 => format!("{:.1} ms", time / 1e6),
        _ => format!("{:.2} s", time / 1e9),
    }
}
