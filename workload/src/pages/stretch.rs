//! As many of an application's nodes as are linked at a time.
//!
//! A step competes for its predecessor only with those about it. So each stretch comes with a margin
//! on either side, and with the earlier nodes that can still be waited for. Only the links of its
//! middle are kept, and no edge shows.

use std::ops::Range;

use foldhash::HashSet;
use sqlhop_capture::record::Nanos;

use super::client::Client;
use super::node::{Link, Node};
use crate::chance::pace;
use crate::table::Column;

/// The nodes in the middle of a stretch. An application with no more is linked as a whole.
pub(super) const LENGTH: u32 = 1 << 14;
/// The nodes in each margin.
const MARGIN: u32 = 1 << 8;

/// Nodes in order of start, which name one another by their places here.
pub(super) struct Stretch<'a> {
    pub client: &'a Client,
    pub list: Vec<Node>,
    /// By place, the node's number in the application.
    pub numbers: Vec<u32>,
    /// How many are from before the margin, where some are left out.
    pub carried: usize,
    /// The places whose links are kept.
    pub middle: Range<usize>,
}

impl<'a> Stretch<'a> {
    /// Just the nodes in `range`.
    pub fn of(client: &'a Client, nodes: &Column<Node>, range: Range<u32>) -> Self {
        Self::new(client, nodes, &[], range.clone(), range)
    }

    /// One after another, so that each node is in the middle of one.
    pub fn all(client: &'a Client, nodes: Column<Node>) -> impl Iterator<Item = Self> {
        let mut carried: Vec<(u32, Node)> = Vec::new();
        (0..nodes.len()).step_by(LENGTH as usize).map(move |start| {
            let end = start.saturating_add(LENGTH).min(nodes.len());
            let around = start.saturating_sub(MARGIN)..end.saturating_add(MARGIN).min(nodes.len());
            let stretch = Self::new(client, &nodes, &carried, around.clone(), start..end);
            let next = end.saturating_sub(MARGIN);
            carried.extend((around.start..next).map(|at| (at, nodes.get(at))));
            keep_awaited(&mut carried, client, &nodes.get(next));
            stretch
        })
    }

    fn new(
        client: &'a Client,
        nodes: &Column<Node>,
        carried: &[(u32, Node)],
        around: Range<u32>,
        middle: Range<u32>,
    ) -> Self {
        let place = |node: u32| match node.checked_sub(around.start) {
            Some(offset) => Some(carried.len() + offset as usize),
            None => carried.binary_search_by_key(&node, |it| it.0).ok(),
        };
        let all = carried.iter().copied().chain(around.clone().map(|at| (at, nodes.get(at))));
        let local = |(at, mut node): (u32, Node)| {
            node.own = node.own.and_then(place).map(|own| own as u32);
            (at, node)
        };
        let (numbers, list) = all.map(local).unzip();
        let first = carried.len() + (middle.start - around.start) as usize;
        Self { client, list, numbers, carried: carried.len(), middle: first..first + middle.len() }
    }

    /// The application's steps in a nanosecond, at the usual pace of this stretch.
    pub fn rate(&self) -> f64 {
        let starts: Vec<Nanos> = self.list[self.middle.clone()].iter().map(|it| it.start).collect();
        1.0 / pace(&starts).max(self.client.blur() as f64 / starts.len().max(1) as f64)
    }

    /// One of its links, by the application's numbers.
    pub fn renumbered(&self, link: Link) -> Link {
        link.to(self.numbers[link.from()])
    }
}

/// Keeps the nodes that `next`, or a later one, may wait for: those in progress, and each
/// connection's last while its thread may still go on.
fn keep_awaited(nodes: &mut Vec<(u32, Node)>, client: &Client, next: &Node) {
    let mut lines = HashSet::default();
    nodes.reverse();
    nodes.retain(|(_, node)| {
        let may_go_on = next.start.saturating_sub(node.end) < node.patience()
            || node.leaves_written && client.line(node).open[1] > next.start;
        lines.insert(node.line) && may_go_on || node.end > next.start
    });
    nodes.reverse();
}
