//! Pages start at random, whatever the server does.

use std::f64::consts::LN_2;

use super::rests::{Rest, at_one_rate, median};
use super::starts::Starts;
use super::work::{Work, after, beside};
use super::{Candidate, Wiring};
use crate::chance::{SEVERAL, quantile, shortfall};
use crate::executor::Lead;
use crate::model::Source;

/// Pages that arrive together still reach the database about this far apart, in nanoseconds. Only a
/// program's own threads set out more closely.
const ON_THEIR_WAY: f64 = 1e6;
/// The shares of the pages that are tried as having waited for room. If more did, they are a job.
const WAITED: [f64; 5] = [0.01, 0.03, 0.06, 0.125, 0.25];

/// Plain Poisson arrivals score 0. Real ones may also rise and fall, come in bursts, or wait
/// outside while all of the application's threads are busy.
pub(super) fn fit(starts: &Starts<'_>) -> Candidate {
    let per_second = starts.rate * 1e9;
    Candidate {
        source: Source::Arrivals,
        score: in_waves(starts).max(in_bursts(starts)).max(up_to_a_limit(starts)).max(0.0),
        rest: 0.0,
        evidence: format!("{per_second:.1} pages a second start at no fixed time after any other"),
        wire: by_the_clock,
    }
}

/// Their rate goes by the time of day. At one rate, the busy times would look like a few users'.
fn in_waves(starts: &Starts<'_>) -> f64 {
    let mut time = 0.0;
    let since_the_first = |&(_, gap): &(usize, f64)| {
        time += gap;
        Rest { from: time - gap, to: time, gap }
    };
    let rests: Vec<Rest> = starts.gaps.iter().map(since_the_first).collect();
    // A few that set out together are no wave.
    starts.score_roughly(&rests, SEVERAL as f64 / starts.rate)
}

/// Gaps that are steadier than random ones have a cause, which another candidate must name.
fn in_bursts(starts: &Starts<'_>) -> f64 {
    let rest = |&(_, gap): &(usize, f64)| Rest { from: 0.0, to: gap, gap };
    let rests: Vec<Rest> = starts.gaps.iter().map(rest).collect();
    if median(&rests) * starts.rate < LN_2 {
        starts.score_roughly(&rests, ON_THEIR_WAY)
    } else {
        0.0
    }
}

/// None starts while the most that were ever in progress are, and those that waited start as soon
/// as there is room. If too few do, nobody came while it was full, and those are no arrivals.
fn up_to_a_limit(starts: &Starts<'_>) -> f64 {
    let (rests, _) = starts.since_room(starts.most_at_once());
    let waited =
        |until: f64| rests.iter().map(|it| (it.to.min(until) - it.from).max(0.0)).sum::<f64>();
    let (count, in_all) = (rests.len() as f64, waited(f64::MAX));
    let time_full = rests.iter().map(|it| it.gap).sum::<f64>() - in_all;
    // Of the starts that did not wait, given that `prompt` others came in the `early` time.
    let unhurried = |prompt: f64, early: f64| {
        let (others, later) = (count - prompt, in_all - early);
        let came_while_full = time_full * others / later.max(1.0);
        at_one_rate(others, later) - shortfall(prompt + starts.handed_over as f64, came_while_full)
    };
    let with_a_queue = |share: f64| {
        let soon = quantile(&mut rests.iter().map(|it| it.to).collect::<Vec<_>>(), share);
        let (prompt, early) =
            (rests.iter().filter(|it| it.to <= soon).count() as f64, waited(soon));
        let both = at_one_rate(prompt, early) + unhurried(prompt, early);
        (soon * starts.rate < share).then_some(both - 2.0 * starts.parameter())
    };
    let best = WAITED.into_iter().filter_map(with_a_queue).fold(unhurried(0.0, 0.0), f64::max);
    best - starts.at_random(&rests) - starts.parameter()
}

/// Each chain starts as long after the one before as it did. The first page comes once the logins
/// before it are done.
pub(super) fn by_the_clock(work: &Work<'_>, source: Source) -> Wiring {
    let mut wiring = Wiring::new(source, work);
    let first_page = work.real().find(|(_, chain)| !chain.sets_up()).map(|(number, _)| number);
    let mut previous = None;
    for (number, chain) in work.members() {
        let before = || work.members().take_while(|it| it.0 < number).map(|(_, chain)| chain);
        let set_up = (Some(number) == first_page).then(|| before().max_by_key(|chain| chain.end));
        let wait = match (set_up.flatten().filter(|last| last.end <= chain.start), &previous) {
            (Some(last), _) => after(&chain, &last, Lead::Arrival),
            (None, Some(previous)) => beside(&chain, previous, Lead::Arrival),
            (None, None) => work.beside(chain.first, None, Lead::Arrival),
        };
        wiring.start(chain.first, wait);
        previous = Some(chain);
    }
    wiring
}
