//! Each user or worker has a connection of its own, and rests between its pages.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::rests::{Rest, usual_mean};
use super::starts::{Starts, in_words};
use super::threads::{self, Before};
use super::work::{Chains, Work};
use super::{Candidate, Wiring};
use crate::chance::{SEVERAL, choosing};
use crate::model::Source;

/// A pool's liking for each sort of connection settles within this many turns.
const TURNS: usize = 8;

/// One choice among a pool's idle connections.
struct Pick {
    /// Its sort: 0 if it came back first, 1 if last, or else 2.
    sort: usize,
    /// How much that connection is used, and how much all the idle ones of each sort are.
    uses: f64,
    offered: [f64; 3],
}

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
        let picks = chances_of_picks(work, starts);
        score = starts.score(&rests) - rested.iter().map(|&at| picks[at].ln()).sum::<f64>();
        score += choosing(strays, strays + rests.len() as f64);
    }
    let rest = usual_mean(&rests);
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
/// process that has one idle. Its pool may prefer the one that came back first, or last, or some of
/// its connections to others.
fn chances_of_picks(work: &Work<'_>, starts: &Starts<'_>) -> Vec<f64> {
    let client = starts.client;
    let process = |line: u32| client.lines[line as usize].process as usize;
    let mut shares = vec![0.0; client.processes];
    let mut uses: HashMap<u32, f64> = HashMap::default();
    for line in starts.chains.iter().map(|chain| work.node(chain.first).line) {
        shares[process(line)] += 1.0;
        *uses.entry(line).or_insert(1.0) += 1.0;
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
        // A pick is left out of its own evidence.
        let uses = |line: u32| uses.get(&line).copied().unwrap_or(1.0) - f64::from(line == own);
        let sort =
            |place: usize| if place == 0 { 0 } else { 1 + usize::from(place + 1 < idle.len()) };
        let mut offered = [0.0; 3];
        for (place, &(_, line)) in idle.iter().enumerate() {
            offered[sort(place)] += uses(line);
        }
        let place = idle.iter().position(|it| it.1 == own).filter(|_| idle.len() > 1);
        let pick = place.map(|place| Pick { sort: sort(place), uses: uses(own), offered });
        picks.push((shares[process(own)] / rivals, pick));
    }
    let liking = liking(picks.iter().filter_map(|pick| pick.1.as_ref()));
    let chance =
        |pick: Pick| liking[pick.sort] * pick.uses / pick.appeal(liking).iter().sum::<f64>();
    picks.into_iter().map(|(process, pick)| process * pick.map_or(1.0, chance)).collect()
}

/// By sort, the weight that has it picked as often as it was.
fn liking<'a>(picks: impl Iterator<Item = &'a Pick> + Clone) -> [f64; 3] {
    let mut liking = [1.0; 3];
    for _ in 0..TURNS {
        let (mut picked, mut expected) = ([1.0; 3], [1.0; 3]);
        for pick in picks.clone() {
            picked[pick.sort] += 1.0;
            let appeal = pick.appeal(liking);
            for (expected, own) in expected.iter_mut().zip(appeal) {
                *expected += own / appeal.iter().sum::<f64>();
            }
        }
        liking = std::array::from_fn(|sort| liking[sort] * picked[sort] / expected[sort]);
    }
    liking
}

impl Pick {
    fn appeal(&self, liking: [f64; 3]) -> [f64; 3] {
        std::array::from_fn(|sort| liking[sort] * self.offered[sort])
    }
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
