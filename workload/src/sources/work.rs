//! The chains that a source must explain.

use sqlhop_capture::record::Nanos;

use crate::executor::{Cue, Lead, Wait};
use crate::overlap::most_at_once;
use crate::pages::{Group, Groups, Link, Node, Nodes};

/// Some of an application's chains.
pub(crate) struct Work<'a> {
    pub nodes: &'a Nodes,
    pub links: &'a [Option<Link>],
    pub chains: &'a Groups,
    /// Rising, they index `chains`.
    pub members: Vec<u32>,
    /// Rising: the nodes that waited for a full pool. When they started tells nothing of a source.
    pub handed_over: &'a [u32],
    /// When the capture's first step began.
    pub origin: Nanos,
}

impl Work<'_> {
    pub fn chain(&self, chain: u32) -> &Group {
        &self.chains.list[chain as usize]
    }

    pub fn node(&self, node: u32) -> &Node {
        &self.nodes.list[node as usize]
    }

    pub fn is_member(&self, chain: u32) -> bool {
        self.members.binary_search(&chain).is_ok()
    }

    /// The chain of a node.
    pub fn chain_of(&self, node: u32) -> u32 {
        self.chains.of[node as usize]
    }

    /// The most of some chains that were in progress at once.
    pub fn most_at_once(&self, chains: &[u32]) -> u32 {
        most_at_once(chains.iter().map(|&it| (self.chain(it).start, self.chain(it).end)).collect())
    }

    /// Those that do any of the application's own work, and are not just a login or a keep-alive.
    /// Where none does, the chores are its work.
    pub fn real(&self) -> Vec<u32> {
        let having = |test: &dyn Fn(&Group) -> bool| -> Vec<u32> {
            self.members.iter().copied().filter(|&chain| test(self.chain(chain))).collect()
        };
        let real = having(&|chain| chain.statements > 0);
        if real.is_empty() { having(&|chain| !self.node(chain.last).is_login()) } else { real }
    }

    /// `node` comes as long after the end of `other` as it did.
    pub fn after(&self, node: u32, other: u32, lead: Lead) -> Wait {
        let pause = self.node(node).start.saturating_sub(self.node(other).end);
        Wait::new(Cue::End(other.into()), pause, lead)
    }

    /// `node` comes as long after `other` was due as it did, or after the start of the run.
    pub fn beside(&self, node: u32, other: Option<u32>, lead: Lead) -> Wait {
        let (cue, since) = match other {
            Some(other) => (Cue::Due(other.into()), self.node(other).start),
            None => (Cue::Start, self.origin),
        };
        Wait::new(cue, self.node(node).start.saturating_sub(since), lead)
    }
}
