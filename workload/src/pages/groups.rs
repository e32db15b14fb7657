//! Chains of linked steps, and the rounds that a job's chain is cut into.

use sqlhop_capture::record::Nanos;

use super::node::{Link, Node, Nodes};
use crate::chance::SEVERAL;

/// Linked nodes: a chain, or a page.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Group {
    pub start: Nanos,
    pub end: Nanos,
    /// Its nodes that start first, end last and start last.
    pub first: u32,
    pub last: u32,
    pub latest: u32,
    /// Its nodes, those that are the application's own statements, and its logins.
    pub steps: u32,
    pub statements: u32,
    pub logins: u32,
}

/// All of an application's nodes, in groups that are in order of start.
#[derive(Clone, Default)]
pub(crate) struct Groups {
    pub list: Vec<Group>,
    /// By node, indexes `list`.
    pub of: Vec<u32>,
}

impl Group {
    /// Whether it only makes ready: it does chores, or fills a pool.
    pub fn sets_up(&self) -> bool {
        self.statements == 0 || self.logins > 1
    }
}

impl Groups {
    /// Each node is in the group of the one that it waited for.
    pub fn chains(nodes: &Nodes, links: &[Option<Link>]) -> Self {
        Self::new(nodes, links, |_, _| false)
    }

    /// The same, cut into transactions where the application has them, or else into checkouts of
    /// several statements. Elsewhere a round ends when a statement comes again.
    pub fn rounds(nodes: &Nodes, links: &[Option<Link>]) -> Self {
        let count = |is: fn(&Node) -> bool| nodes.list.iter().filter(|node| is(node)).count();
        let has_transactions = count(|node| node.concludes) >= SEVERAL;
        let has_checkouts = (SEVERAL..=count(|it| it.is_own) / 2).contains(&count(|it| it.resets));
        // By round: whether it has committed or done work, and a bit for each of its statements.
        let mut is_done: Vec<bool> = Vec::new();
        let mut ran: Vec<u128> = Vec::new();
        Self::new(nodes, links, |at, round| {
            let node = &nodes.list[at];
            let Some(Link::After(before)) = links[at] else { return false };
            let (before, round) = (&nodes.list[before as usize], round as usize);
            is_done.resize(is_done.len().max(round + 1), false);
            if has_transactions {
                is_done[round] |= before.concludes;
                // The driver's chores after a commit stay with it.
                let begins = node.is_own || node.leaves_open || node.checks_out || node.is_login();
                is_done[round] && begins && !node.concludes
            } else if has_checkouts {
                is_done[round] |= before.is_own;
                is_done[round] && node.resets
            } else {
                ran.resize(ran.len().max(round + 1), 0);
                let bit = |symbol: u32| 1 << (symbol % u128::BITS);
                ran[round] |= bit(before.symbol);
                ran[round] & bit(node.symbol) != 0 && node.is_own && !before.leaves_open
            }
        })
    }

    /// `cuts` says whether a node begins a group, though it waited for one in the group given.
    fn new(
        nodes: &Nodes,
        links: &[Option<Link>],
        mut cuts: impl FnMut(usize, u32) -> bool,
    ) -> Self {
        let mut groups = Self { list: Vec::new(), of: Vec::with_capacity(links.len()) };
        for (at, (node, link)) in nodes.list.iter().zip(links).enumerate() {
            let joined = link.map(|link| groups.of[link.from()]).filter(|&group| !cuts(at, group));
            let index = joined.unwrap_or(groups.list.len() as u32);
            let at = at as u32;
            if joined.is_none() {
                groups.list.push(Group { start: node.start, first: at, ..Group::default() });
            }
            let group = &mut groups.list[index as usize];
            if node.end >= group.end {
                group.end = node.end;
                group.last = at;
            }
            group.latest = at;
            group.steps += 1;
            group.statements += u32::from(node.is_own);
            group.logins += u32::from(node.is_login());
            groups.of.push(index);
        }
        groups
    }
}

/// A pool's ping leads to the statement that took the connection. One that leads to nothing is a
/// health check, which met the step before it by chance.
pub(super) fn part_health_checks(nodes: &Nodes, links: &mut [Option<Link>]) {
    let mut is_followed = vec![false; links.len()];
    for link in links.iter().flatten() {
        is_followed[link.from()] = true;
    }
    for ((node, link), is_followed) in nodes.list.iter().zip(links).zip(is_followed) {
        let is_idle_ping = node.checks_out && !node.is_own && !is_followed;
        link.take_if(|link| is_idle_ping && node.own() != Some(link.from()));
    }
}

/// A transaction that has written stays with one thread. That thread may use other connections in
/// between, so a step keeps its link if that leads back to its own connection's last step.
pub(super) fn keep_transactions_whole(nodes: &Nodes, links: &mut [Option<Link>]) {
    let mut followers: Vec<Option<u32>> = vec![None; links.len()];
    for (at, link) in links.iter().enumerate() {
        if let Some(Link::After(before)) = link {
            followers[*before as usize] = Some(at as u32);
        }
    }
    for (at, node) in nodes.list.iter().enumerate() {
        let Some(own) = node.own().filter(|_| nodes.is_bound(node)) else { continue };
        let ancestors = std::iter::successors(links[at], |link| links[link.from()]);
        if ancestors.map(Link::from).take_while(|&other| other >= own).any(|other| other == own) {
            continue;
        }
        // The step that took its predecessor gets its own in exchange, where time allows.
        let was = links[at].replace(Link::After(own as u32));
        let other = followers[own].replace(at as u32).map(|other| other as usize);
        let fits = |link: &Link| {
            let before = link.from();
            other.is_some_and(|other| {
                before < other && nodes.list[before].end <= nodes.list[other].start
            })
        };
        if let Some(Link::After(before)) = was {
            followers[before as usize] =
                other.filter(|_| was.as_ref().is_some_and(fits)).map(|it| it as u32);
        }
        if let Some(other) = other {
            links[other] = was.filter(fits);
        }
    }
}
