//! A recording's steps as they were read, and an application's in order of start.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::{Nanos, Text};

use super::Tables;
use super::spool::Spool;
use super::step::Step;
use super::store::Store;

/// A recording's steps, by the name of their connections' application.
#[derive(Default)]
pub(crate) struct Parts(pub HashMap<Text, Part>);

/// The steps of all connections that have one name, in the order that they ended.
#[derive(Clone)]
pub(crate) struct Part {
    pub steps: Spool<Step>,
    /// How many of them are work.
    work: u32,
    /// By block, its earliest start.
    starts: Vec<Nanos>,
}

/// The steps of some names.
pub(crate) struct Members(Vec<Part>);

/// Goes through them in order of start. A block is read only when its first step is due, so no more
/// are in memory than there are steps in progress.
struct InOrder<'a> {
    parts: &'a [Part],
    due: BinaryHeap<Reverse<Due>>,
    /// What is left of the blocks that have been read, and the places among them that are free.
    open: Vec<std::vec::IntoIter<Step>>,
    spare: Vec<usize>,
}

/// A block's next start, its part, its number there, and its place in [`InOrder::open`] once it is read.
type Due = (Nanos, usize, usize, Option<usize>);

impl Parts {
    #[inline]
    pub fn push(&mut self, name: &Text, step: Step, store: &Store) {
        match self.0.get_mut(name) {
            Some(part) => part.push(step),
            None => self.0.entry(name.clone()).or_insert(Part::new(store)).push(step),
        }
    }

    /// Deals the parts with `old` names out again, by the names that their peers now have.
    pub fn rename(&mut self, old: &HashSet<Text>, tables: &Tables, store: &Store) {
        let mut parts: Vec<_> = self.0.extract_if(|name, _| old.contains(name)).collect();
        parts.sort_by_key(|(name, _)| name.id());
        for step in parts.iter().flat_map(|(_, part)| part.steps.blocks()).flatten() {
            self.push(&tables.peer(&step).application, step, store);
        }
    }

    /// Those that have the names of `peers`.
    pub fn of(&self, peers: &[u32], tables: &Tables) -> Members {
        Members(self.named(peers, tables).cloned().collect())
    }

    /// How many of their steps are work.
    pub fn work(&self, peers: &[u32], tables: &Tables) -> u32 {
        self.named(peers, tables).map(|part| part.work).sum()
    }

    fn named(&self, peers: &[u32], tables: &Tables) -> impl Iterator<Item = &Part> {
        let names = peers.iter().map(|&peer| tables.peers[peer as usize].application.as_str());
        let names: BTreeSet<&str> = names.collect();
        names.into_iter().filter_map(|name| self.0.get(&name.into()))
    }
}

impl Part {
    pub fn new(store: &Store) -> Self {
        Self { steps: Spool::new(store), work: 0, starts: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, step: Step) {
        let block = self.steps.block_count() - 1;
        self.starts.resize(block + 1, Nanos::MAX);
        self.starts[block] = self.starts[block].min(step.start);
        self.work += u32::from(step.kind.is_work());
        self.steps.push(step);
    }
}

impl Members {
    /// In order of start, some at a time.
    pub fn blocks(&self) -> impl Iterator<Item = Vec<Step>> {
        let mut due = BinaryHeap::new();
        for (number, part) in self.0.iter().enumerate() {
            let blocks = part.starts.iter().enumerate();
            due.extend(blocks.map(|(block, &start)| Reverse((start, number, block, None))));
        }
        InOrder { parts: &self.0, due, open: Vec::new(), spare: Vec::new() }
    }
}

impl InOrder<'_> {
    /// Reads a block, and returns its place in `open`.
    fn read(&mut self, part: usize, block: usize) -> usize {
        let mut steps = self.parts[part].steps.block(block);
        if !steps.is_sorted_by_key(|step| step.start) {
            steps.sort_by_cached_key(|step| step.start);
        }
        let at = self.spare.pop().unwrap_or(self.open.len());
        self.open.resize_with(self.open.len().max(at + 1), Default::default);
        self.open[at] = steps.into_iter();
        at
    }
}

impl Iterator for InOrder<'_> {
    type Item = Vec<Step>;

    fn next(&mut self) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        while steps.len() < Spool::<Step>::BLOCK
            && let Some(Reverse((_, part, block, place))) = self.due.pop()
        {
            let at = place.unwrap_or_else(|| self.read(part, block));
            let turn = |step: &Step| Reverse((step.start, part, block, Some(at)));
            let (own, rival) = (&mut self.open[at], self.due.peek());
            let ahead = own.as_slice().partition_point(|step| Some(&turn(step)) > rival);
            if steps.is_empty() && ahead == own.len() {
                // Most blocks come whole, and then no step has to be moved.
                self.spare.push(at);
                return Some(std::mem::take(own).collect());
            }
            steps.reserve(Spool::<Step>::BLOCK.saturating_sub(steps.len()));
            steps.extend(own.take(ahead));
            match own.as_slice().first() {
                Some(next) => self.due.push(turn(next)),
                None => self.spare.push(at),
            }
        }
        (!steps.is_empty()).then_some(steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_come_in_order_of_start_however_long_some_took() {
        let (mut random, store) = (fastrand::Rng::with_seed(1), Store::default());
        let mut parts = [Part::new(&store), Part::new(&store)];
        let mut expected = Vec::new();
        for number in 0..5_000 {
            // At first one part has them all, and in order.
            let is_plain = number < 1_000;
            let took = if is_plain || random.u8(..50) > 0 { 0 } else { random.u64(..number) };
            let (start, part) = ((number - took) / 3, usize::from(!is_plain && random.bool()));
            parts[part].push(Step { number, start, ..Step::default() });
            expected.push((start, part, number));
        }
        expected.sort_unstable();
        let members = Members(parts.into());
        let numbers = members.blocks().flatten().map(|step| step.number);
        assert!(numbers.eq(expected.into_iter().map(|(.., number)| number)));
    }
}
