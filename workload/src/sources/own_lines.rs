//! Each user or worker has a connection of its own, and rests between its pages.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::rests::{Rest, median, usual_mean};
use super::starts::{Starts, in_words};
use super::threads::{self, Before};
use super::work::{Chains, Work};
use super::{Candidate, Wiring};
use crate::chance::{SEVERAL, choosing};
use crate::model::Source;

/// Rests come in bursts if their mean is this many times their median. Chance gives 1.44.
const BURSTS: f64 = 2.0;
/// Rests that come in bursts make a job only on more than this many nats for each.
const CUT: f64 = 0.5;

/// With `has_pages`, the chains may be a site's.
pub(super) fn fit(work: &Work<'_>, starts: &Starts<'_>, has_pages: bool) -> Candidate {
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
        let picks = chances_of_picks(work, starts);
        score = starts.score(&rests) - rested.iter().map(|&at| picks[at].ln()).sum::<f64>();
        score += choosing(strays, strays + rests.len() as f64);
    }
    // A site's page that was cut in two goes on over its connection too. But between its pages a
    // connection rests for far longer.
    let rest = usual_mean(&rests);
    if has_pages && rest > BURSTS * median(&rests) {
        score -= CUT * rests.len() as f64;
    }
    let evidence = match score > 0.0 {
        true => format!("each starts about {} after the last on its connection", in_words(rest)),
        false => "each request follows the one before it, in chains that last".into(),
    };
    let count = threads::count(work, &threads::number(work, &on_the_same_line(work, work.real())));
    Candidate { source: Source::Workers(count), score, rest, evidence, wire }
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

/// By chain, the chance that arrivals would have given it the connection that it had. They go to a
/// process that has one idle, whose pool may prefer the one that came back first, or last, or neither.
fn chances_of_picks(work: &Work<'_>, starts: &Starts<'_>) -> Vec<f64> {
    let client = starts.client;
    let process = |line: u32| client.lines[line as usize].process as usize;
    let mut shares = vec![0.0; client.processes];
    for chain in &starts.chains {
        shares[process(work.node(chain.first).line)] += 1.0;
    }
    // By connection, when its last step so far ends, and when the chain of that does.
    let mut lasts: HashMap<u32, [Nanos; 2]> = HashMap::default();
    let mut seen = starts.chains.first().map_or(0, |chain| chain.first);
    let mut picks = Vec::new();
    for chain in &starts.chains {
        for (at, node) in (seen..chain.first).map(|at| (at, work.node(at))) {
            lasts.insert(node.line, [node.end, work.chains.around(at).end]);
        }
        lasts.retain(|&line, _| client.lines[line as usize].open[1] > chain.start);
        seen = chain.first;
        let own = work.node(chain.first).line;
        let mut has_room = vec![false; client.processes];
        has_room[process(own)] = true;
        // The idle connections of its process, in the order that they came back.
        let mut idle = Vec::new();
        for (&line, &[came_back, freed]) in &lasts {
            if freed <= chain.start {
                has_room[process(line)] = true;
                idle.extend((process(line) == process(own)).then_some((came_back, line)));
            }
        }
        idle.sort_unstable();
        let rivals: f64 = shares.iter().zip(has_room).filter(|it| it.1).map(|it| it.0).sum();
        let pick = idle.iter().position(|it| it.1 == own).filter(|_| idle.len() > 1);
        // The first, the last or another, and how many there were of that sort.
        let pick = pick.map(|place| match place {
            0 => (0, 1),
            _ if place == idle.len() - 1 => (1, 1),
            _ => (2, idle.len() - 2),
        });
        picks.push((shares[process(own)] / rivals, pick));
    }
    let mut counts = [1.0; 3];
    for (sort, _) in picks.iter().filter_map(|pick| pick.1) {
        counts[sort] += 1.0;
    }
    let all: f64 = counts.iter().sum();
    let chance = |(sort, among): (usize, usize)| counts[sort] / all / among as f64;
    picks.into_iter().map(|(process, pick)| process * pick.map_or(1.0, chance)).collect()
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
