//! A recording's steps as they were read, and an application's among them in order of start.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashSet;
use sqlhop_capture::record::{Nanos, Text};

use super::spool::Spool;
use super::step::Step;
use super::store::Store;

/// The steps of all connections that give one name, in the order that they ended.
pub(crate) struct Part {
    pub steps: Spool<Step>,
    /// By block, its earliest start.
    starts: Vec<Nanos>,
}

/// The steps of some peers.
pub(crate) struct Members<'a> {
    parts: Vec<&'a Part>,
    peers: HashSet<u32>,
}

/// A block that is being gone through.
#[derive(Default)]
struct Open {
    steps: Vec<Step>,
    /// The starts and the places of those that are left, the earliest last.
    left: Vec<(Nanos, usize)>,
}

impl Part {
    pub fn new(store: &Store) -> Self {
        Self { steps: Spool::new(store), starts: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, step: Step) {
        let block = self.steps.block_count() - 1;
        self.starts.resize(block + 1, Nanos::MAX);
        self.starts[block] = self.starts[block].min(step.start);
        self.steps.push(step);
    }
}

impl<'a> Members<'a> {
    /// `filed_under` gives, by peer, the name of the one of `parts` that has its steps.
    pub fn of(
        peers: &[u32],
        parts: &'a foldhash::HashMap<Text, Part>,
        filed_under: &[Text],
    ) -> Self {
        let names = peers.iter().map(|&peer| &filed_under[peer as usize]);
        let names: BTreeMap<&str, &Text> = names.map(|name| (name.as_str(), name)).collect();
        let parts = names.values().filter_map(|name| parts.get(*name)).collect();
        Self { parts, peers: peers.iter().copied().collect() }
    }

    /// No more steps than this are theirs.
    pub fn most(&self) -> usize {
        self.parts.iter().map(|part| part.steps.len()).sum()
    }

    /// In order of start. A block is read only when its first step is due, so no more are in memory
    /// than there are steps in progress.
    pub fn each(&self, mut visit: impl FnMut(&mut Step)) {
        // Each block's next start, its part, its number there, and its place in `open`.
        let mut due = BinaryHeap::new();
        for (number, part) in self.parts.iter().enumerate() {
            let blocks = part.starts.iter().enumerate();
            due.extend(blocks.map(|(block, &start)| Reverse((start, number, block, None))));
        }
        let mut open: Vec<Open> = Vec::new();
        let mut spare: Vec<usize> = Vec::new();
        while let Some(mut first) = due.peek_mut() {
            let Reverse((start, part, block, place)) = &mut *first;
            let at = match *place {
                Some(at) => {
                    let Open { steps, left }: &mut Open = &mut open[at];
                    left.pop().into_iter().for_each(|(_, step)| visit(&mut steps[step]));
                    at
                }
                None => {
                    let at = spare.pop().unwrap_or(open.len());
                    open.resize_with(open.len().max(at + 1), Open::default);
                    open[at] = self.open(*part, *block);
                    *place.insert(at)
                }
            };
            match open[at].left.last() {
                Some(next) => *start = next.0,
                None => {
                    spare.push(at);
                    PeekMut::pop(first);
                }
            }
        }
    }

    fn open(&self, part: usize, block: usize) -> Open {
        let steps = self.parts[part].steps.block(block);
        let own = steps.iter().enumerate().filter(|(_, step)| self.peers.contains(&step.peer));
        let mut left: Vec<_> = own.map(|(at, step)| (step.start, at)).collect();
        left.sort_unstable_by_key(|&it| Reverse(it));
        Open { steps, left }
    }
}
