//! The chains that a source must explain.

use sqlhop_capture::record::Nanos;

use crate::executor::{Cue, Lead, Wait};
use crate::overlap::most_at_once;
use crate::pages::{Group, Groups, Node, Nodes};
use crate::table::Column;

/// An application's chains, less its timers'.
pub(crate) struct Work<'a> {
    pub nodes: &'a Nodes<'a>,
    pub chains: &'a Groups,
    /// By chain, whether it is a timer's.
    pub polls: Column<bool>,
    /// When the capture's first step began.
    pub origin: Nanos,
}

/// Chains in order of start, each with its number.
pub(super) trait Chains: Iterator<Item = (u32, Group)> + Clone {
    /// The most that were in progress at once.
    fn most_at_once(self) -> u32 {
        most_at_once(self.map(|(_, chain)| (chain.start, chain.end)))
    }
}

impl<I: Iterator<Item = (u32, Group)> + Clone> Chains for I {}

impl Work<'_> {
    /// The same nodes, with each of their `rounds` as a chain.
    pub(super) fn in_rounds<'a>(&'a self, rounds: &'a Groups) -> Work<'a> {
        Work { chains: rounds, polls: self.nodes.column(), ..*self }
    }

    #[inline]
    pub(super) fn chain(&self, chain: u32) -> Group {
        self.chains.list.get(chain)
    }

    #[inline]
    pub(super) fn node(&self, node: u32) -> Node {
        self.nodes.get(node)
    }

    /// The chain of a node, unless that is a timer's.
    #[inline]
    pub(super) fn chain_of(&self, node: u32) -> Option<u32> {
        Some(self.chains.of.get(node)).filter(|&chain| !self.polls.get(chain))
    }

    pub(super) fn members(&self) -> impl Chains {
        self.chains.list.iter().filter(|&(chain, _)| !self.polls.get(chain))
    }

    /// Whether a chain does any of the application's own work, and is not just a login or a
    /// keep-alive. Where none does, the chores are its work.
    pub(super) fn is_real(&self, chain: &Group) -> bool {
        match self.nodes.client.statements {
            0 => !self.node(chain.last).is_login(),
            _ => chain.statements > 0,
        }
    }

    pub(super) fn real(&self) -> impl Chains {
        self.members().filter(|(_, chain)| self.is_real(chain))
    }

    /// `node` comes as long after `other` was due as it did, or after the start of the run.
    pub(super) fn beside(&self, node: u32, other: Option<u32>, lead: Lead) -> Wait {
        let (cue, since) = match other {
            Some(other) => (Cue::Due(other.into()), self.node(other).start),
            None => (Cue::Start, self.origin),
        };
        Wait::new(cue, self.node(node).start.saturating_sub(since), lead)
    }

    /// `node` comes as long after the end of `other` as it did.
    pub(super) fn after(&self, node: u32, other: u32, lead: Lead) -> Wait {
        let pause = self.node(node).start.saturating_sub(self.node(other).end);
        Wait::new(Cue::End(other.into()), pause, lead)
    }
}

/// [`Work::beside`] for two chains.
pub(super) fn beside(chain: &Group, other: &Group, lead: Lead) -> Wait {
    Wait::new(Cue::Due(other.first.into()), chain.start.saturating_sub(other.start), lead)
}

/// [`Work::after`] for two chains.
pub(super) fn after(chain: &Group, other: &Group, lead: Lead) -> Wait {
    Wait::new(Cue::End(other.last.into()), chain.start.saturating_sub(other.end), lead)
}
