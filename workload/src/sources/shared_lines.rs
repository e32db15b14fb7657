//! N users or workers share the connections, and each rests between its pages.
//!
//! Which of them opened a page cannot be seen, and does not matter: the one that has rested longest
//! is taken for it. So a page starts one rest after the end of the page N before it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use sqlhop_capture::record::Nanos;

use super::rests::usual_mean;
use super::starts::{REACTION, Starts, in_words};
use super::work::Work;
use super::{Candidate, Wiring, threads};
use crate::chance::{CONVINCING, DOUBTFUL, SEVERAL};
use crate::model::Source;
use crate::patterns::IDLE;

/// How many numbers are tried, from the most that were busy at once. So many more would start their
/// pages much as arrivals do.
const TRIED: usize = 32;

/// With the number that scores best. If they mostly rest, then also with the most that it does not
/// beat convincingly, since a few more start their pages in much the same way.
pub(super) fn fit(starts: &Starts<'_>) -> Vec<Candidate> {
    let least = starts.most_at_once();
    // Few can be told from many only on enough pages of each.
    let tried = if starts.are_apart_by(1) { TRIED } else { 0 };
    let most = (least + tried).min(starts.chains.len() / SEVERAL);
    // Users may outnumber their connections. Workers do only if they share several, and mostly rest.
    let is_likely = |it: &Candidate| {
        it.source.count() as usize <= starts.client.lines.len()
            || it.rest >= REACTION
            || least > 1 && starts.is_mostly_rest(it.rest)
    };
    // Beforehand, the nth number tried is taken to have a chance of 1 in n².
    let more = (least + 1..=most).map(|count| {
        let fitted = of(starts, count);
        Candidate { score: fitted.score - 2.0 * ((count - least + 1) as f64).ln(), ..fitted }
    });
    // On a busy machine more pages are cut wrongly, and so seem to overlap. The score pays for each.
    let fewer = (starts.level(1.0 / SEVERAL as f64)..least).map(|count| of(starts, count));
    let fewer = fewer.filter(|it| it.score >= CONVINCING);
    let mut all: Vec<Candidate> =
        fewer.chain([of(starts, least)]).chain(more.filter(is_likely)).collect();
    let best = (0..all.len()).rev().max_by(|&a, &b| all[a].score.total_cmp(&all[b].score));
    let mut larger = all.split_off(best.unwrap_or(0));
    let best = larger.remove(0);
    let may_be_more = best.source.count() > 1 && starts.is_mostly_rest(best.rest);
    larger.retain(|it| may_be_more && it.score > (best.score - CONVINCING).max(0.0));
    [best].into_iter().chain(larger.pop()).collect()
}

/// With `count` of them.
pub(super) fn of(starts: &Starts<'_>, count: usize) -> Candidate {
    let (rests, while_all_were_busy) = starts.since_room(count);
    // Several pages have one rest fewer between them.
    let mut score = 0.0;
    if rests.len() >= SEVERAL - 1 {
        score = starts.score(&rests) - while_all_were_busy as f64 * DOUBTFUL;
    }
    let rest = usual_mean(&rests);
    // Pages in quick succession that never overlap are most often one thread's.
    if count == 1 && rests.len() >= SEVERAL - 1 {
        score += (IDLE as f64 / rest).ln().clamp(0.0, DOUBTFUL);
    }
    let which = if count == 1 { "one".into() } else { format!("one {count}") };
    // Workers who are seen to share connections cannot be held to shares of the work.
    let source = if count > 1 && score >= CONVINCING { Source::Queue } else { Source::Workers };
    Candidate {
        source: source(count as u32),
        score,
        rest,
        evidence: format!(
            "each starts about {} after the end of the {which} before it",
            in_words(rest)
        ),
        wire,
    }
}

fn wire(work: &Work<'_>, source: Source) -> Wiring {
    let mut before = work.nodes.column();
    // Each worker's last chain, by its end.
    let mut crew: BinaryHeap<Reverse<(Nanos, u32)>> = BinaryHeap::new();
    let mut freed = None;
    for (number, chain) in threads::members(work, source) {
        // Any that there are too many of have finished for good.
        while crew.len() >= source.count() as usize
            && let Some(&Reverse((end, other))) = crew.peek()
            && end <= chain.start
        {
            crew.pop();
            freed = Some(other);
        }
        // One that overlaps when all are busy is a stray, and comes with the last to set out.
        before.set(number, freed);
        crew.push(Reverse((chain.end, number)));
    }
    threads::wire(work, source, &before)
}
