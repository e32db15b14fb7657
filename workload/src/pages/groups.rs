//! Chains of linked steps, and the rounds that a job's chain is cut into.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::Nanos;

use super::node::{Link, Node};
use super::nodes::Nodes;
use crate::chance::SEVERAL;
use crate::table::Column;

/// Linked nodes: a chain, or a page.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(crate) struct Group {
    pub start: Nanos,
    pub end: Nanos,
    /// The sum of its nodes' times, which even a trace gives exactly.
    pub busy: Nanos,
    /// Its nodes that start first, end last and start last.
    pub first: u32,
    pub last: u32,
    pub latest: u32,
    /// The [`Node::symbol`] of the first.
    pub opener: u32,
    /// Its first statement of the application's own, or else its first chore.
    pub head: Option<u32>,
    /// Its nodes, those that are the application's own statements, and its logins.
    pub steps: u32,
    pub statements: u32,
    pub logins: u32,
    /// The filters choose its first node.
    pub selected: bool,
}

/// All of an application's nodes, in groups that are in order of start.
#[derive(Clone)]
pub(crate) struct Groups {
    pub list: Column<Group>,
    /// By node, indexes `list`.
    pub of: Column<u32>,
}

impl Group {
    /// Whether it only makes ready: it does chores, or fills a pool.
    pub fn sets_up(&self) -> bool {
        self.statements == 0 || self.logins > 1
    }
}

impl Groups {
    /// Each node is in the group of the one that it waited for.
    pub fn chains(nodes: &Nodes<'_>) -> Self {
        Self::new(nodes, |_, _, _| false)
    }

    /// The same, cut into transactions where the application has them, or else into checkouts of
    /// several statements. Elsewhere a round ends when a statement comes again.
    pub fn rounds(nodes: &Nodes<'_>) -> Self {
        let client = nodes.client;
        let has_transactions = client.transactions >= SEVERAL;
        let has_checkouts = (SEVERAL..=client.statements / 2).contains(&client.resets);
        // By round: whether it has committed or done work, and a bit for each of its statements.
        let mut is_done = nodes.column::<bool>();
        let mut ran = nodes.column::<u128>();
        Self::new(nodes, |node, link, round| {
            let Link::After(before) = link else { return false };
            let before = nodes.get(before);
            if has_transactions {
                *is_done.get_mut(round) |= before.concludes;
                // The driver's chores after a commit stay with it.
                let begins = node.is_own || node.leaves_open || node.checks_out || node.is_login();
                is_done.get(round) && begins && !node.concludes
            } else if has_checkouts {
                *is_done.get_mut(round) |= before.is_own;
                is_done.get(round) && node.resets
            } else {
                let bit = |symbol: u32| 1 << (symbol % u128::BITS);
                let ran = ran.get_mut(round);
                *ran |= bit(before.symbol);
                *ran & bit(node.symbol) != 0 && node.is_own && !before.leaves_open
            }
        })
    }

    /// `cuts` says whether a node begins a group, though its link is to one in the group given.
    fn new(nodes: &Nodes<'_>, mut cuts: impl FnMut(&Node, Link, u32) -> bool) -> Self {
        let mut groups = Self { list: nodes.column(), of: nodes.column() };
        for ((node, link), at) in nodes.linked().zip(0..) {
            let joined = link.map(|link| (link, groups.of.get(link.node())));
            let joined = joined.filter(|&(link, group)| !cuts(&node, link, group));
            let index = joined.map_or(groups.list.len(), |(_, group)| group);
            let group = groups.list.get_mut(index);
            if joined.is_none() {
                *group = Group {
                    start: node.start,
                    first: at,
                    opener: node.symbol,
                    selected: node.selected,
                    ..*group
                };
            }
            if node.end >= group.end {
                (group.end, group.last) = (node.end, at);
            }
            if group.statements == 0 && (node.is_own || group.head.is_none() && !node.is_login()) {
                group.head = Some(at);
            }
            group.latest = at;
            group.busy = group.busy.saturating_add(node.end - node.start);
            group.steps += 1;
            group.statements += u32::from(node.is_own);
            group.logins += u32::from(node.is_login());
            groups.of.push(index);
        }
        groups
    }

    /// The group that a node is in.
    #[inline]
    pub fn around(&self, node: u32) -> Group {
        self.list.get(self.of.get(node))
    }
}
