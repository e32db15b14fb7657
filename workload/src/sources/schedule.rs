//! Pages start at a steady rate, whatever its period: a timer, or a load generator.

use sqlhop_capture::record::Nanos;

use super::Candidate;
use super::arrivals::by_the_clock;
use super::rests::Rest;
use super::starts::{Starts, in_words};
use super::work::Work;
use crate::chance::{CONVINCING, SEVERAL, choosing, quantile, spread};
use crate::clock::{self, LONG_RUN};
use crate::model::Source;
use crate::pages::{FINEST, Group, Groups};

/// A start is due where the median of this many before it would put it. A timer that is late does
/// not put off its next tick, and that is what tells it from a sleep.
const REMEMBERED: usize = 9;

pub(super) fn fit(starts: &Starts<'_>) -> Candidate {
    let mut lengths: Vec<f64> = starts.chains.iter().map(|it| (it.end - it.start) as f64).collect();
    let best = on_every_tick(starts);
    // Pages that all take just as long are in step on one thread too, and a trace may lose some.
    if spread(&mut lengths) <= starts.client.blur() as f64 {
        return best;
    }
    let times = times(starts);
    // A finer clock is only that of a trace, or of the machine's sleeps.
    let is_coarse = |period: &f64| period * starts.rate * SEVERAL as f64 >= 1.0;
    let periods = clock::periods(clock::gaps(&times).collect()).filter(is_coarse);
    let others = periods.map(|period| on_some_ticks(starts, &times, period));
    others.fold(best, |best, it| if it.score > best.score { it } else { best })
}

/// Some ticks bring no page, since not all of a load test's pages use the database.
fn on_some_ticks(starts: &Starts<'_>, times: &[f64], period: f64) -> Candidate {
    let ticks_in = |gap: f64| (gap / period).round();
    let fitted = keeping(starts, period, &clock::lateness(times, period, ticks_in));
    // It must also say which ticks bring a page, and which pages come between ticks.
    let ticks = starts.gaps.iter().map(|&(_, gap)| ticks_in(gap));
    let used = ticks.clone().filter(|&ticks| ticks > 0.0).count() as f64;
    let which = choosing(used, ticks.sum()) + choosing(used, starts.gaps.len() as f64);
    Candidate { score: fitted.score + which - starts.parameter(), ..fitted }
}

/// Each tick brings one page, however late.
pub(super) fn on_every_tick(starts: &Starts<'_>) -> Candidate {
    let times = times(starts);
    let stride = (times.len() / 2).clamp(1, 4 * REMEMBERED);
    let periods = times.windows(stride + 1).map(|run| (run[stride] - run[0]) / stride as f64);
    let period = quantile(&mut periods.collect::<Vec<_>>(), 0.5);
    keeping(starts, period, &clock::lateness(&times, period, |_| 1.0))
}

/// Since the first start.
fn times(starts: &Starts<'_>) -> Vec<f64> {
    let first = starts.chains.first().map_or(0, |chain| chain.start);
    starts.chains.iter().map(|chain| (chain.start - first) as f64).collect()
}

/// A clock of that `period`, by which the chains are so `late`.
fn keeping(starts: &Starts<'_>, period: f64, late: &[f64]) -> Candidate {
    let since_due = |&(at, gap): &(usize, f64)| {
        let usual = quantile(&mut late[at.saturating_sub(REMEMBERED)..at].to_vec(), 0.5);
        Rest { from: f64::MIN, to: late[at] - usual, gap }
    };
    let rests: Vec<Rest> = starts.gaps.iter().map(since_due).collect();
    let scatter = quantile(&mut rests.iter().map(|it| it.to.abs()).collect::<Vec<_>>(), 0.5);
    let [every, scatter] = [period, scatter].map(in_words);
    Candidate {
        source: Source::Schedule,
        score: starts.score(&rests) - starts.parameter(),
        rest: period,
        evidence: format!("one starts every {every}, give or take {scatter}, without drifting"),
        wire: by_the_clock,
    }
}

/// A trace's tick may hide the gaps between a steady load's pages, which are then linked like a job's
/// rounds. Returns the rounds, if it is they that keep time.
pub(super) fn hidden_by_a_tick(work: &Work<'_>) -> Option<Groups> {
    let rounds = work.nodes.client.is_coarse().then(|| Groups::rounds(work.nodes))?;
    let starts = Starts::of(work.nodes, work.in_rounds(&rounds).real());
    let keep_time = does_not_drift(&starts) && fit(&starts).score >= CONVINCING;
    keep_time.then_some(rounds)
}

/// Whether the starts keep time over a long run, where threads would have drifted by what their
/// pages took.
pub(super) fn does_not_drift(starts: &Starts<'_>) -> bool {
    let threads = starts.most_at_once();
    let back = LONG_RUN.next_multiple_of(threads);
    let spread = |figure: &dyn Fn(&[Group]) -> f64| {
        spread(&mut starts.chains.windows(back + 1).map(figure).collect::<Vec<_>>())
    };
    let lasted = spread(&|run| (run[back].start - run[0].start) as f64);
    let sum =
        |of: fn(&Group) -> Nanos| spread(&|run| run[1..].iter().map(|it| of(it) as f64).sum());
    // A trace's tick adds to the spread of their lengths, and a fan-out to that of their steps' times.
    let worked = sum(|it| it.end - it.start).min(sum(|it| it.busy));
    // The errors in timing them add up too.
    let mistimed = FINEST as f64 * (back as f64).sqrt();
    starts.chains.len() >= SEVERAL * back
        && (2.0 * lasted).max(starts.client.tick as f64) < (worked - mistimed) / threads as f64
}
