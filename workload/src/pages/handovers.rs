//! A page that waited for a full pool starts just as another ends, and so gets linked to it.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::groups::Groups;
use super::node::{Link, Node};
use super::stretch::Stretch;
use crate::chance::SEVERAL;
use crate::table::Store;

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
pub(super) fn cut(nodes: &Stretch<'_>, links: &mut [Option<Link>], store: &Store) -> Vec<usize> {
    let linked = nodes.list.iter().copied().zip(links.iter().copied());
    let chains = Groups::new(store, linked, |_, _, _| false);
    let levels = levels(nodes, &chains);
    let most = chains.list.iter().map(|(_, it)| levels[it.first as usize]).max().unwrap_or(0);

    let mut opening: HashMap<u32, Tally> = HashMap::default();
    let mut ending: HashMap<u32, Tally> = HashMap::default();
    for (node, at) in nodes.list.iter().zip(0..) {
        if most == 1 || levels[at as usize] < most {
            let chain = chains.around(at);
            opening.entry(node.opens_as()).or_default().add(chain.first == at);
            ending.entry(node.ends_as()).or_default().add(chain.last == at);
        }
    }
    let mut cut = Vec::new();
    for (at, node) in nodes.list.iter().enumerate().filter(|(at, _)| levels[*at] >= most) {
        if let Some(Link::After(before)) = links[at]
            && ending.get(&nodes.list[before as usize].ends_as()).is_some_and(Tally::is_often)
            && opening.get(&node.opens_as()).is_some_and(Tally::is_mostly)
            && !node.is_bound
        {
            links[at] = None;
            cut.push(at);
        }
    }
    cut
}

/// By node, the chains that its process had in progress as it started, its own included.
fn levels(nodes: &Stretch<'_>, chains: &Groups) -> Vec<i32> {
    let process = |node: &Node| nodes.client.line(node).process;
    let mut changes: Vec<(Nanos, u32, i32)> = Vec::new();
    for (_, chain) in chains.list.iter() {
        let process = process(&nodes.list[chain.first as usize]);
        changes.extend([(chain.start, process, 1), (chain.end, process, -1)]);
    }
    changes.sort_by_key(|&(at, ..)| at);
    let mut changes = changes.into_iter().peekable();
    let mut levels: HashMap<u32, i32> = HashMap::default();
    let level = |node: &Node| {
        while let Some((_, process, change)) = changes.next_if(|&(at, ..)| at <= node.start) {
            *levels.entry(process).or_default() += change;
        }
        levels.get(&process(node)).copied().unwrap_or(0)
    };
    nodes.list.iter().map(level).collect()
}
