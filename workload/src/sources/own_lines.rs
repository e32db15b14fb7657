//! Each user or worker has a connection of its own, and rests between its pages.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::rests::{Rest, usual_mean};
use super::starts::{Starts, in_words};
use super::threads::{self, Before};
use super::work::{Chains, Work};
use super::{Candidate, Wiring, picks};
use crate::chance::{SEVERAL, choosing};
use crate::model::Source;

pub(super) fn fit(work: &Work<'_>, starts: &Starts<'_>) -> Candidate {
    let ends: HashMap<u32, Nanos> =
        starts.chains.iter().map(|chain| (chain.last, chain.end)).collect();
    let (mut rested, mut rests) = (Vec::new(), Vec::new());
    // Those that start on a connection in the middle of another chain.
    let mut strays = 0.0;
    for &(at, gap) in &starts.gaps {
        let Some(own) = work.node(starts.chains[at].first).own else { continue };
        if let Some(&end) = ends.get(&own) {
            rested.push(at);
            rests.push(Rest { from: 0.0, to: starts.pause(end, at), gap });
        }
        strays += f64::from(work.chains.around(own).last != own);
    }
    let mut score = 0.0;
    if rests.len() >= SEVERAL {
        // It also foretells the connection, which any other source must leave to a pool.
        let picks = picks::chances(work, starts);
        score = starts.score(&rests) - rested.iter().map(|&at| picks[at].ln()).sum::<f64>();
        score += choosing(strays, strays + rests.len() as f64);
    }
    let rest = usual_mean(&rests);
    let evidence = match score > 0.0 {
        true => format!("each starts about {} after the last on its connection", in_words(rest)),
        false => "each request follows the one before it, in chains that last".into(),
    };
    let sampled = starts.chains.iter().map(|chain| (work.chains.of.get(chain.first), *chain));
    Candidate { source: Source::Workers(count(work, sampled)), score, rest, evidence, wire }
}

/// The most threads that live at once, of those that run some `chains`.
pub(super) fn count(work: &Work<'_>, chains: impl Chains) -> u32 {
    let threads = threads::number(work, &on_the_same_line(work, chains.clone()));
    threads::count(work, chains, &threads)
}

/// No thread ever changes its connection.
pub(super) fn wire_per_connection(work: &Work<'_>, source: Source) -> Wiring {
    threads::wire(work, source, &on_the_same_line(work, threads::members(work, source)))
}

fn wire(work: &Work<'_>, source: Source) -> Wiring {
    let mut before = on_the_same_line(work, threads::members(work, source));
    if !source.serves_pages() {
        take_over(work, &mut before);
    }
    threads::wire(work, source, &before)
}

/// By chain, the one of `members` that ended last on the connection where it begins.
fn on_the_same_line(work: &Work<'_>, members: impl Chains) -> Before {
    let mut before = work.nodes.column();
    let mut unclaimed = work.nodes.column::<bool>();
    for (number, chain) in members {
        let ended = work.node(chain.first).own.filter(|&own| work.chains.around(own).last == own);
        let other = ended.map(|own| work.chains.of.get(own));
        before.set(number, other.filter(|&other| std::mem::take(unclaimed.get_mut(other))));
        unclaimed.set(number, true);
    }
    before
}

/// A chain on a new connection is the thread's that has just left its own for good.
fn take_over(work: &Work<'_>, before: &mut Before) {
    let mut goes_on = work.nodes.column::<bool>();
    for (_, other) in before.present() {
        goes_on.set(other, true);
    }
    let host = |chain: u32| work.nodes.line(work.chain(chain).first).host;
    let mut ending: BinaryHeap<Reverse<(Nanos, u32)>> = BinaryHeap::new();
    // By machine, the chains that have ended and that nothing follows, the latest last.
    let mut left: HashMap<u32, Vec<u32>> = HashMap::default();
    for (number, chain) in work.members() {
        while let Some(&Reverse((_, ended))) = ending.peek().filter(|it| it.0.0 <= chain.start) {
            ending.pop();
            left.entry(host(ended)).or_default().push(ended);
        }
        if before.get(number).is_none() {
            let is_recent = |other: &mut u32| {
                let other = work.chain(*other);
                chain.start - other.end < work.node(other.last).patience()
            };
            before.set(number, left.entry(host(number)).or_default().pop_if(is_recent));
        }
        ending.extend((!goes_on.get(number)).then_some(Reverse((chain.end, number))));
    }
}
