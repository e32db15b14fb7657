//! Threads that sleep in step keep starting just after one another's ends, and so get linked.
//! Where their overlaps show, they are [a clump](super::sample::Sample::find_clumps). A trace's
//! tick hides those.

use std::collections::BTreeMap;

use super::node::Link;
use super::stretch::Stretch;
use crate::chance::{SEVERAL, quantile, spread};

/// The runs of one statement that follow an end on another connection.
#[derive(Default)]
struct Crossings {
    nodes: Vec<usize>,
    /// The times since that end, and since their own connection's last.
    pauses: Vec<f64>,
    rests: Vec<f64>,
}

/// Cuts such links where a statement keeps better time with its own connection.
pub(super) fn part(nodes: &Stretch<'_>, links: &mut [Option<Link>]) {
    let mut all: BTreeMap<u32, Crossings> = BTreeMap::new();
    for (at, (node, link)) in nodes.list.iter().zip(&*links).enumerate() {
        if let Some(Link::After(other)) = *link
            && node.own != Some(other)
        {
            let since = |other: u32| nodes.client.pause(nodes.list[other as usize].end, node.start);
            let crossings = all.entry(node.symbol).or_default();
            crossings.nodes.push(at);
            crossings.pauses.push(since(other));
            crossings.rests.extend(node.own.map(since));
        }
    }
    // A rest of a few of a trace's ticks may be steady only because the importer made it so.
    let blurred = SEVERAL as f64 * nodes.client.tick as f64;
    for Crossings { nodes, mut pauses, mut rests } in all.into_values() {
        if rests.len() >= SEVERAL.max(nodes.len() / 2)
            && spread(&mut rests) < spread(&mut pauses)
            && quantile(&mut rests, 0.5) > quantile(&mut pauses, 0.5) + blurred
        {
            nodes.into_iter().for_each(|at| links[at] = None);
        }
    }
}
