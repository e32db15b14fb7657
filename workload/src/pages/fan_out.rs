//! Tells a page or a round that fans out from threads that merely start together.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::node::Link;
use super::stretch::Stretch;
use crate::chance::{SEVERAL, quantile, spread};

/// The branches that one may have overtaken.
const BRANCHES: usize = 32;

/// The runs of one statement that are linked to another connection, in one of the two ways.
#[derive(Default)]
struct Fan {
    nodes: Vec<usize>,
    occasions: usize,
    /// The times since what they are linked to, and since their own connection's last step.
    lags: Vec<f64>,
    rests: Vec<f64>,
}

/// A page's branches set out in any order, so a recording seldom shows every pair of them. A branch
/// that has no link goes beside a step that is under way. If it overtook them all, it takes the
/// first one's link, and has that one beside itself. `abreast` are known to be branches.
pub(super) fn join_branches(
    nodes: &Stretch<'_>,
    links: &mut [Option<Link>],
    abreast: &HashSet<u32>,
) {
    let usual = usual_branches(nodes, links);
    for (at, node) in nodes.list.iter().enumerate() {
        let is_branch = usual[at] || abreast.contains(&node.opens_as());
        if links[at].is_some() || !is_branch {
            continue;
        }
        let process = nodes.client.line(node).process;
        let is_own = |other: usize| nodes.client.line(&nodes.list[other]).process == process;
        let is_under_way = |&other: &usize| {
            is_own(other) && links[other].is_some() && nodes.list[other].end > node.start
        };
        let is_overtaken = |&other: &usize| {
            let latest = node.start.saturating_add(nodes.client.tick);
            let came_before = |from: usize| from < at && nodes.list[from].end <= latest;
            is_own(other) && links[other].is_none_or(|link| came_before(link.from()))
        };
        let later = (at + 1..links.len()).take(BRANCHES);
        let mut overlapping = later.take_while(|&other| nodes.list[other].start < node.end);
        if let Some(other) = (0..at).rev().take(BRANCHES).find(is_under_way) {
            links[at] = Some(Link::Beside(other as u32));
        } else if let Some(other) = overlapping.find(is_overtaken) {
            links[at] = links[other].replace(Link::Beside(at as u32));
        }
    }
}

/// By node, whether its statement is more often sent beside another than it opens a page.
/// A login stands for the request that waited for it.
fn usual_branches(nodes: &Stretch<'_>, links: &[Option<Link>]) -> Vec<bool> {
    let mut lead = vec![0i64; nodes.client.symbols.len()];
    for (node, link) in nodes.list.iter().zip(links) {
        lead[node.symbol as usize] += match link {
            Some(Link::Beside(_)) => 1,
            Some(Link::After(_)) => 0,
            None => -1,
        };
    }
    let mut is_branch: Vec<bool> =
        nodes.list.iter().map(|it| lead[it.symbol as usize] > 0).collect();
    for (at, (node, link)) in nodes.list.iter().zip(links).enumerate() {
        let before = node.own().filter(|&own| *link == Some(Link::After(own as u32)));
        if let Some(login) = before.filter(|&own| nodes.list[own].is_login()) {
            is_branch[login] = is_branch[at];
        }
    }
    is_branch
}

/// Threads start together once. Threads that sleep in step do so again and again, but each keeps
/// better time with its own last step than with its neighbour.
pub(super) fn part_threads(nodes: &Stretch<'_>, links: &mut [Option<Link>]) {
    let mut fans: BTreeMap<(u32, bool), Fan> = BTreeMap::new();
    for (at, (node, link)) in nodes.list.iter().zip(&*links).enumerate() {
        let Some(link) = link.filter(|link| node.own() != Some(link.from())) else { continue };
        let (other, is_beside) = (&nodes.list[link.from()], matches!(link, Link::Beside(_)));
        let fan = fans.entry((node.symbol, is_beside)).or_default();
        fan.nodes.push(at);
        let is_beside_a_branch = matches!(links[link.from()], Some(Link::Beside(_)));
        fan.occasions += usize::from(!(is_beside_a_branch && other.symbol == node.symbol));
        fan.lags
            .push(nodes.client.pause(if is_beside { other.start } else { other.end }, node.start));
        fan.rests.extend(node.own().map(|own| nodes.client.pause(nodes.list[own].end, node.start)));
    }
    // A rest of a few of a trace's ticks may be steady only because the importer made it so.
    let blurred = SEVERAL as f64 * nodes.client.tick as f64;
    for ((_, is_beside), mut fan) in fans {
        let sleeps = fan.rests.len() >= SEVERAL.max(fan.nodes.len() / 2)
            && spread(&mut fan.rests) < spread(&mut fan.lags)
            && quantile(&mut fan.rests, 0.5) > quantile(&mut fan.lags, 0.5) + blurred;
        if sleeps || is_beside && fan.occasions < SEVERAL {
            for at in fan.nodes {
                links[at] = None;
            }
        }
    }
}
