//! One application's steps, as seen together.

use sqlhop_capture::record::Nanos;

use super::scene::{Kind, Node, Scene};
use super::stats::levels;

pub(super) struct View<'a> {
    pub scene: &'a Scene,
    pub members: &'a [u32],
    /// By member: how many steps were in flight as it started, itself included.
    pub flying: Vec<u32>,
    /// By member: the time since the latest end among those before it.
    pub quiet: Vec<Nanos>,
}

impl<'a> View<'a> {
    pub fn new(scene: &'a Scene, members: &'a [u32]) -> Self {
        let nodes = || members.iter().map(|&at| scene.node(at));
        let mut latest = 0;
        let quiet = |node: &Node| {
            let quiet = node.start.saturating_sub(latest);
            latest = node.end.max(latest);
            quiet
        };
        let flying = levels(nodes().map(|node| (node.start, node.end)));
        Self { scene, members, flying, quiet: nodes().map(quiet).collect() }
    }

    /// By line, how many of its steps overlapped another.
    pub fn overlaps(&self) -> Vec<usize> {
        let mut overlaps = vec![0; self.scene.lines.len()];
        for i in 0..self.members.len() {
            let by_next = i + 1 < self.members.len() && self.node(i + 1).start < self.node(i).end;
            overlaps[self.node(i).line as usize] += usize::from(self.flying[i] > 1 || by_next);
        }
        overlaps
    }

    pub fn node(&self, i: usize) -> &Node {
        self.scene.node(self.members[i])
    }

    /// Whether the application used another connection since it last used this one.
    pub fn switches(&self, i: usize) -> bool {
        i > 0 && self.node(i).kind == Kind::Request && self.node(i - 1).conn != self.node(i).conn
    }
}
