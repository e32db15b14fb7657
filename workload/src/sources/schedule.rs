//! Pages start at a steady rate, whatever its period: a timer, or a load generator.

use sqlhop_capture::record::Nanos;

use super::Candidate;
use super::arrivals::by_the_clock;
use super::rests::Rest;
use super::starts::{Starts, in_words};
use super::work::Work;
use crate::chance::{CONVINCING, SEVERAL, quantile};
use crate::model::Source;
use crate::pages::{FINEST, Group, Groups, LONG_RUN};

/// A start is due where the median of this many before it would put it. A timer that is late does
/// not put off its next tick, and that is what tells it from a sleep.
const REMEMBERED: usize = 9;

pub(super) fn fit(starts: &Starts<'_>) -> Candidate {
    let first = starts.chains.first().map_or(0, |chain| chain.start);
    let times: Vec<f64> = starts.chains.iter().map(|it| (it.start - first) as f64).collect();
    let stride = (times.len() / 2).clamp(1, 4 * REMEMBERED);
    let periods = times.windows(stride + 1).map(|run| (run[stride] - run[0]) / stride as f64);
    let period = quantile(&mut periods.collect::<Vec<_>>(), 0.5);
    let since_due = |&(at, gap): &(usize, f64)| {
        let earlier = at.saturating_sub(REMEMBERED)..at;
        let due = earlier.map(|other| times[other] + (at - other) as f64 * period);
        let late = times[at] - quantile(&mut due.collect::<Vec<_>>(), 0.5);
        Rest { from: f64::MIN, to: late, gap }
    };
    let rests: Vec<Rest> = starts.gaps.iter().map(since_due).collect();
    let scatter = quantile(&mut rests.iter().map(|it| it.to.abs()).collect::<Vec<_>>(), 0.5);
    let [period, scatter] = [period, scatter].map(in_words);
    Candidate {
        source: Source::Schedule,
        score: starts.score(&rests) - starts.parameter(),
        rest: 0.0,
        evidence: format!("one starts every {period}, give or take {scatter}, without drifting"),
        wire: by_the_clock,
    }
}

/// A trace's tick may hide the gaps between a steady load's pages, which are then linked like a job's
/// rounds. Returns the rounds, if it is they that keep time.
pub(super) fn hidden_by_a_tick(work: &Work<'_>) -> Option<Groups> {
    let rounds = work.nodes.client.is_coarse().then(|| Groups::rounds(work.nodes))?;
    let as_chains = Work { chains: &rounds, polls: work.nodes.column(), ..*work };
    let starts = Starts::of(work.nodes, as_chains.real());
    let keep_time =
        does_not_drift(&starts, starts.most_at_once()) && fit(&starts).score >= CONVINCING;
    keep_time.then_some(rounds)
}

/// Whether every `threads`th start keeps time, though as many threads would have drifted by what
/// their pages took.
pub(super) fn does_not_drift(starts: &Starts<'_>, threads: usize) -> bool {
    let back = LONG_RUN.next_multiple_of(threads);
    let spread = |figure: &dyn Fn(&[Group]) -> f64| {
        let mut all: Vec<f64> = starts.chains.windows(back + 1).map(figure).collect();
        quantile(&mut all, 0.75) - quantile(&mut all, 0.25)
    };
    let lasted = spread(&|run| (run[back].start - run[0].start) as f64);
    let sum =
        |of: fn(&Group) -> Nanos| spread(&|run| run[1..].iter().map(|it| of(it) as f64).sum());
    // A trace's tick adds to the spread of their lengths, and a fan-out to that of their steps' times.
    let worked = sum(|it| it.end - it.start).min(sum(|it| it.busy));
    starts.chains.len() >= SEVERAL * back
        && 2.0 * (lasted.max(starts.client.tick as f64 / 2.0) + FINEST as f64)
            < worked / threads as f64
}
