//! A page that waited for a full pool starts just as another ends, and so gets linked to it.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::node::{Link, Node};
use super::stretch::Stretch;
use crate::chance::SEVERAL;

/// Linked nodes.
#[derive(Clone, Copy)]
struct Chain {
    /// Those that start first and end last.
    first: usize,
    last: usize,
}

/// Of a statement's runs where there was room: how many there were, and how many were at one edge
/// of their chains.
#[derive(Clone, Copy, Default)]
struct Tally {
    runs: usize,
    at_edge: usize,
}

impl Tally {
    fn add(&mut self, is_at_edge: bool) {
        self.runs += 1;
        self.at_edge += usize::from(is_at_edge);
    }

    fn is_often(&self) -> bool {
        self.at_edge >= SEVERAL
    }

    fn is_mostly(&self) -> bool {
        self.is_often() && 2 * self.at_edge > self.runs
    }
}

/// Cuts such links: at the most that its process had in progress, from a statement that often ends
/// pages to one that mostly opens them. Returns the nodes that it cut loose.
pub(super) fn cut(nodes: &Stretch<'_>, links: &mut [Option<Link>]) -> Vec<usize> {
    let (chains, chain_of) = chains(nodes, links);
    let levels = levels(nodes, &chains);
    let most = chains.iter().map(|chain| levels[chain.first]).max().unwrap_or(0);
    let linked_when_full = |&at: &usize| {
        levels[at] >= most && !nodes.list[at].is_bound && matches!(links[at], Some(Link::After(_)))
    };
    let mut suspects: Vec<usize> = (0..links.len()).filter(linked_when_full).collect();
    if suspects.is_empty() {
        return suspects;
    }

    let mut opening: HashMap<u32, Tally> = HashMap::default();
    let mut ending: HashMap<u32, Tally> = HashMap::default();
    for (at, node) in nodes.list.iter().enumerate() {
        if most == 1 || levels[at] < most {
            let chain = chains[chain_of[at]];
            opening.entry(node.opens_as()).or_default().add(chain.first == at);
            ending.entry(node.ends_as()).or_default().add(chain.last == at);
        }
    }
    suspects.retain(|&at| {
        let is_handover = |link: &mut Link| {
            ending.get(&nodes.list[link.from()].ends_as()).is_some_and(Tally::is_often)
                && opening.get(&nodes.list[at].opens_as()).is_some_and(Tally::is_mostly)
        };
        links[at].take_if(is_handover).is_some()
    });
    suspects
}

/// In order of start, and by node which it is in.
fn chains(nodes: &Stretch<'_>, links: &[Option<Link>]) -> (Vec<Chain>, Vec<usize>) {
    let (mut chains, mut chain_of) = (Vec::new(), Vec::<usize>::with_capacity(links.len()));
    for (at, link) in links.iter().enumerate() {
        chain_of.push(link.map_or(chains.len(), |link| chain_of[link.from()]));
        chains.extend(link.is_none().then_some(Chain { first: at, last: at }));
        let last = &mut chains[chain_of[at]].last;
        if nodes.list[at].end >= nodes.list[*last].end {
            *last = at;
        }
    }
    (chains, chain_of)
}

/// By node, the chains that its process had in progress as it started, its own included.
fn levels(nodes: &Stretch<'_>, chains: &[Chain]) -> Vec<i32> {
    let process = |node: &Node| nodes.client.line(node).process as usize;
    let mut changes: Vec<(Nanos, usize, i32)> = Vec::new();
    for chain in chains {
        let [first, last] = [chain.first, chain.last].map(|at| &nodes.list[at]);
        changes.extend([(first.start, process(first), 1), (last.end, process(first), -1)]);
    }
    changes.sort_by_key(|&(at, ..)| at);
    let mut changes = changes.into_iter().peekable();
    let mut levels = vec![0; nodes.client.processes];
    let level = |node: &Node| {
        while let Some((_, process, change)) = changes.next_if(|&(at, ..)| at <= node.start) {
            levels[process] += change;
        }
        levels[process(node)]
    };
    nodes.list.iter().map(level).collect()
}
