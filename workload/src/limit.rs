//! A limit on what a process has in progress, be it a pool or a number of threads: there were never
//! more than N, though chance says that there would have been.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use sqlhop_capture::record::Nanos;

use crate::chance::{CONVINCING, SEVERAL, excess, pace};
use crate::overlap::levels;
use crate::pages::{Groups, Link, Nodes};

/// A page, or one of its checkouts.
#[derive(Clone, Copy)]
pub(crate) struct Spell {
    pub start: Nanos,
    pub end: Nanos,
    /// It is how its page begins. The others wait for their own page, and are not left to chance.
    pub opens: bool,
}

/// The most that any process had in progress, and the evidence that it could have no more.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limit {
    pub most: u32,
    /// The pages that chance would have brought at that level.
    pub missing: f64,
    /// The pages that came just as a place fell free, beyond those that chance brings then.
    pub handed_over: u64,
}

/// `spells` are by process, in order of start. `prompt` is how soon one that was waiting would start.
pub(crate) fn find(spells: &[Vec<Spell>], prompt: Nanos) -> Limit {
    let most_of =
        |spells: &Vec<Spell>| levels(spells.iter().map(|it| (it.start, it.end))).into_iter().max();
    let most = spells.iter().filter_map(most_of).max().unwrap_or(0);
    let mut limit = Limit { most, ..Limit::default() };
    for spells in spells {
        let mut ends: BinaryHeap<Reverse<Nanos>> = BinaryHeap::new();
        let mut time_full = 0.0;
        let mut freed_at: Option<Nanos> = None;
        let (mut fills, mut prompts) = (0.0, 0.0);
        for &Spell { start, end, opens } in spells {
            while ends.peek().is_some_and(|first| first.0 <= start) {
                ends.pop();
            }
            let is_prompt = freed_at.take().is_some_and(|at| start.saturating_sub(at) <= prompt);
            prompts += f64::from(opens && is_prompt);
            ends.push(Reverse(end));
            if let Some(&Reverse(first)) = ends.peek().filter(|_| ends.len() == most as usize) {
                time_full += (first - start) as f64;
                freed_at = Some(first);
                fills += 1.0;
            }
        }
        let starts: Vec<Nanos> = spells.iter().filter(|it| it.opens).map(|it| it.start).collect();
        let rate = if starts.len() < SEVERAL { 0.0 } else { 1.0 / pace(&starts).max(1.0) };
        limit.missing += rate * time_full;
        let by_chance = fills * -(-rate * prompt as f64).exp_m1();
        if excess(prompts, by_chance) >= CONVINCING {
            limit.handed_over += (prompts - by_chance) as u64;
        }
    }
    limit
}

/// A page that waited for a full pool starts just as another ends, and so gets linked to it. Cuts
/// those links: at the most that its process ever had in progress, from a statement that otherwise
/// ends pages to one that otherwise opens them. Returns the nodes that it cut loose, rising.
pub(crate) fn cut_handovers(nodes: &Nodes, links: &mut [Option<Link>]) -> Vec<u32> {
    let chains = Groups::chains(nodes, links);
    let mut edges: Vec<[Vec<Nanos>; 2]> = vec![Default::default(); nodes.processes];
    let process = |node: usize| nodes.line(&nodes.list[node]).process as usize;
    for chain in &chains.list {
        let [starts, ends] = &mut edges[process(chain.first as usize)];
        starts.push(chain.start);
        ends.push(chain.end);
    }
    for [_, ends] in &mut edges {
        ends.sort_unstable();
    }
    // Chains in progress as a node starts, its own included.
    let level = |node: usize| {
        let ([starts, ends], now) = (&edges[process(node)], nodes.list[node].start);
        let started = starts.partition_point(|&start| start <= now);
        started.saturating_sub(ends.partition_point(|&end| end <= now))
    };
    let most = chains.list.iter().map(|chain| level(chain.first as usize)).max().unwrap_or(0);
    let is_full: Vec<bool> = (0..links.len()).map(|node| level(node) >= most).collect();

    // By statement, where there was room: how often it ran, and opened or ended a chain.
    let mut opening: BTreeMap<(u32, bool), [usize; 2]> = BTreeMap::new();
    let mut ending: Vec<[usize; 2]> = vec![[0; 2]; nodes.symbols.len()];
    for (at, node) in nodes.list.iter().enumerate().filter(|(at, _)| most == 1 || !is_full[*at]) {
        let chain = &chains.list[chains.of[at] as usize];
        let opens = opening.entry((node.symbol, node.checks_out)).or_default();
        for (tally, edge) in [(opens, chain.first), (&mut ending[node.symbol as usize], chain.last)]
        {
            tally[0] += 1;
            tally[1] += usize::from(edge as usize == at);
        }
    }
    let mostly = |&[runs, times]: &[usize; 2]| times >= SEVERAL && 2 * times > runs;
    let mut cut = Vec::new();
    for (at, node) in nodes.list.iter().enumerate().filter(|(at, _)| is_full[*at]) {
        if let Some(Link::After(before)) = links[at]
            && mostly(&ending[nodes.list[before as usize].symbol as usize])
            && opening.get(&(node.symbol, node.checks_out)).is_some_and(mostly)
            && !nodes.is_bound(node)
        {
            links[at] = None;
            cut.push(at as u32);
        }
    }
    cut
}
