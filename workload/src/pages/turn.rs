//! A node as the linking sees it, and what its connection's last step says of it.

use sqlhop_capture::record::Nanos;

use super::node::Node;
use super::stretch::Stretch;
use crate::chance::{SEVERAL, quantile};

/// See [`Turn::opens_as`].
const LED_IN: u32 = u32::MAX;

/// A node within its process.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    /// Its place in its stretch.
    pub node: u32,
    /// Indexes [`super::Client::lines`].
    pub line: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub patience: Nanos,
    /// See [`Node::opens_as`]. All logins look alike, and so do all pings. So each takes the name of
    /// the request that waits for it, and that request is known only as [`LED_IN`].
    pub opens_as: u32,
    /// See [`Node::ends_as`].
    pub ends_as: u32,
    /// The turn before it on its connection.
    pub own: Option<u32>,
    /// It goes on with a transaction that has written, so it opens no page.
    pub bound: bool,
    /// Its connection has most likely not changed hands since `own`.
    pub held: bool,
    /// A clock starts it, so it waits for no end.
    pub by_the_clock: bool,
    /// It is one of a [fan](super::fans), all of which open as one statement.
    pub is_branch: bool,
}

impl Turn {
    /// One for each of the `members` of a process. `places` gives each node's place in its process.
    pub fn all(nodes: &Stretch<'_>, members: &[u32], places: &[u32]) -> Vec<Self> {
        let idle = idle_before_resets(nodes, members);
        let mut turns: Vec<Self> = Vec::with_capacity(members.len());
        for &at in members {
            let node = &nodes.list[at as usize];
            let mut turn = Self {
                node: at,
                line: node.line,
                start: node.start,
                end: node.end,
                patience: node.patience(),
                opens_as: node.opens_as(),
                ends_as: node.ends_as(),
                ..Self::default()
            };
            if let Some(own) = node.own() {
                let before = &nodes.list[own];
                let pause = nodes.client.pause(before.end, node.start);
                // A page that waited for a login or a ping goes straight on. A spare connection lies idle.
                let is_prompt = pause < (before.end - before.start) as f64;
                let was_awaited = (before.is_login() || before.is_ping()) && is_prompt;
                let was_pinged = before.is_ping() && pause < before.patience() as f64;
                turn.own = Some(places[own]);
                turn.bound = node.is_bound;
                turn.held = node.tidies || !node.checks_out && (was_awaited || pause < idle);
                if !node.checks_out && (was_awaited || was_pinged) {
                    turns[places[own] as usize].opens_as = turn.opens_as;
                    turn.opens_as = LED_IN;
                }
            }
            turns.push(turn);
        }
        turns
    }

    /// The statement that it opens as.
    pub fn symbol(&self) -> u32 {
        self.opens_as >> 1
    }

    pub fn is_login(&self) -> bool {
        self.ends_as == 0
    }

    /// Whether it only goes on from its connection's login or ping.
    pub fn is_led_in(&self) -> bool {
        self.opens_as == LED_IN
    }

    /// Makes it a branch of a fan, which is known by that `symbol`.
    pub fn join(&mut self, symbol: u32) {
        (self.opens_as, self.is_branch, self.held) = (symbol << 1, true, false);
    }
}

/// How long a process's connections lie idle before a pool's reset: the ninth decile, or 0 if it
/// sends none. The lack of a ping tells nothing, for some pools ping only after a long idle time.
fn idle_before_resets(nodes: &Stretch<'_>, members: &[u32]) -> f64 {
    let resets = members.iter().map(|&at| &nodes.list[at as usize]).filter(|node| node.resets);
    let pause = |node: &Node| Some(nodes.client.pause(nodes.list[node.own()?].end, node.start));
    let mut pauses: Vec<f64> = resets.filter_map(pause).collect();
    if pauses.len() < SEVERAL { 0.0 } else { quantile(&mut pauses, 0.9) }
}
