//! Each user or worker has a connection of its own, and rests between its pages.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;

use super::rests::{Rest, median, usual_mean};
use super::starts::{Starts, in_words};
use super::work::Work;
use super::{Candidate, Wiring, threads};
use crate::chance::SEVERAL;
use crate::model::Source;

/// Rests come in bursts if their mean is this many times their median. Chance gives 1.44.
const BURSTS: f64 = 2.0;
/// Rests that come in bursts make a job only on more than this many nats for each.
const CUT: f64 = 0.5;

/// With `has_pages`, the chains may be a site's.
pub(super) fn fit(work: &Work<'_>, starts: &Starts<'_>, has_pages: bool) -> Candidate {
    let ends: HashMap<usize, Nanos> =
        starts.chains.iter().map(|chain| (chain.last as usize, chain.end)).collect();
    let picks = chances_of_picks(work, starts);
    let (mut rests, mut score) = (Vec::new(), 0.0);
    for &(at, gap) in &starts.gaps {
        let opener = starts.opener(at);
        let Some(&end) = opener.own().and_then(|own| ends.get(&own)) else { continue };
        rests.push(Rest { from: 0.0, to: starts.nodes.pause(end, opener), gap });
        // It also foretells the connection, which any other source must leave to a pool.
        score -= picks[at].ln();
    }
    score = match rests.len() {
        ..SEVERAL => 0.0,
        _ => score + starts.score(&rests),
    };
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
    let real = work.real();
    let before = on_the_same_line(work, &real);
    let count = threads::count(work, &real, &threads::number(work, &before));
    Candidate { source: Source::Workers(count), score, rest, evidence, wire }
}

/// No thread ever changes its connection.
pub(super) fn wire_per_connection(work: &Work<'_>, source: Source) -> Wiring {
    threads::wire(work, source, &on_the_same_line(work, &threads::members(work, source)))
}

fn wire(work: &Work<'_>, source: Source) -> Wiring {
    let mut before = on_the_same_line(work, &threads::members(work, source));
    if !source.serves_pages() {
        take_over(work, &mut before);
    }
    threads::wire(work, source, &before)
}

/// By chain, the one of `members` that ended last on the connection where it begins.
fn on_the_same_line(work: &Work<'_>, members: &[u32]) -> Vec<Option<u32>> {
    let mut before = vec![None; work.chains.list.len()];
    let mut unclaimed = vec![false; work.chains.list.len()];
    for &chain in members {
        let own = work.node(work.chain(chain).first).own().map(|own| own as u32);
        let ended = own.filter(|&own| work.chain(work.chain_of(own)).last == own);
        let other = ended.map(|own| work.chain_of(own));
        before[chain as usize] = other.filter(|&it| std::mem::take(&mut unclaimed[it as usize]));
        unclaimed[chain as usize] = true;
    }
    before
}

/// By chain, the chance that arrivals would have given it the connection that it had. They go to a
/// process that has one idle, whose pool may prefer the one that came back first, or last, or neither.
fn chances_of_picks(work: &Work<'_>, starts: &Starts<'_>) -> Vec<f64> {
    let nodes = starts.nodes;
    let process = |line: u32| nodes.lines[line as usize].process as usize;
    let mut shares = vec![0.0; nodes.processes];
    for at in 0..starts.chains.len() {
        shares[process(starts.opener(at).line)] += 1.0;
    }
    // By connection, its last step so far.
    let mut lasts: HashMap<u32, u32> = HashMap::default();
    let mut seen = starts.chains.first().map_or(0, |chain| chain.first);
    let mut picks = Vec::new();
    for chain in &starts.chains {
        lasts.extend((seen..chain.first).map(|at| (work.node(at).line, at)));
        lasts.retain(|&line, _| nodes.lines[line as usize].open[1] > chain.start);
        seen = chain.first;
        let own = work.node(chain.first).line;
        let mut has_room = vec![false; nodes.processes];
        has_room[process(own)] = true;
        // The idle connections of its process, in the order that they came back.
        let mut idle = Vec::new();
        for (&line, &last) in &lasts {
            if work.chain(work.chain_of(last)).end <= chain.start {
                has_room[process(line)] = true;
                idle.extend((process(line) == process(own)).then_some((work.node(last).end, line)));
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
fn take_over(work: &Work<'_>, before: &mut [Option<u32>]) {
    let goes_on: HashSet<u32> = before.iter().flatten().copied().collect();
    let mut ending: Vec<u32> =
        work.members.iter().copied().filter(|chain| !goes_on.contains(chain)).collect();
    ending.sort_by_key(|&chain| work.chain(chain).end);
    let mut ending = ending.into_iter().peekable();
    let host = |chain: u32| work.nodes.line(work.node(work.chain(chain).first)).host;
    let mut left: HashMap<u32, Vec<u32>> = HashMap::default();
    for &chain in &work.members {
        let start = work.chain(chain).start;
        while let Some(ended) = ending.next_if(|&it| it < chain && work.chain(it).end <= start) {
            left.entry(host(ended)).or_default().push(ended);
        }
        if before[chain as usize].is_none() {
            let is_recent = |other: &mut u32| {
                let other = work.chain(*other);
                start - other.end < work.node(other.last).patience()
            };
            before[chain as usize] = left.entry(host(chain)).or_default().pop_if(is_recent);
        }
    }
}
