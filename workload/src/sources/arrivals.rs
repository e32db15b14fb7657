//! Pages start at random, whatever the server does.

use std::f64::consts::LN_2;

use super::rests::{Rest, median};
use super::starts::Starts;
use super::work::{Work, after};
use super::{Candidate, Wiring};
use crate::executor::Lead;
use crate::model::Source;

/// Pages that arrive together still reach the database about this far apart, in nanoseconds. Only a
/// program's own threads set out more closely.
const ON_THEIR_WAY: f64 = 1e6;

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
    starts.score(&starts.gaps.iter().map(since_the_first).collect::<Vec<_>>())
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

/// None starts while the most that were ever in progress are.
fn up_to_a_limit(starts: &Starts<'_>) -> f64 {
    let most = starts.most_at_once();
    let with_room = |&(at, gap): &(usize, f64)| {
        let freed = at.checked_sub(most).map_or(0, |other| starts.ends[other]);
        gap.min(starts.pause(freed, at))
    };
    let (count, waited) =
        (starts.gaps.len() as f64, starts.gaps.iter().map(with_room).sum::<f64>());
    count * (count / waited.max(1.0) / starts.rate).ln() - starts.parameter()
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
        let wait = match set_up.flatten().filter(|last| last.end <= chain.start) {
            Some(last) => after(&chain, &last, Lead::Arrival),
            None => work.beside(chain.first, previous, Lead::Arrival),
        };
        wiring.start(chain.first, wait);
        previous = Some(chain.first);
    }
    wiring
}
