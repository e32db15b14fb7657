//! How many stretches of time are open at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use sqlhop_capture::record::Nanos;

/// Is given stretches in order of start.
#[derive(Clone, Default)]
pub struct Overlap {
    ends: BinaryHeap<Reverse<Nanos>>,
    /// The most that were open at once.
    pub most: u32,
}

impl Overlap {
    /// Returns how many are open as it begins, itself included.
    pub fn add(&mut self, start: Nanos, end: Nanos) -> u32 {
        while self.ends.peek().is_some_and(|first| first.0 <= start) {
            self.ends.pop();
        }
        self.ends.push(Reverse(end));
        self.most = self.most.max(self.ends.len() as u32);
        self.ends.len() as u32
    }
}

/// For stretches in order of start.
pub(crate) fn most_at_once(stretches: impl IntoIterator<Item = (Nanos, Nanos)>) -> u32 {
    let mut overlap = Overlap::default();
    stretches.into_iter().map(|(start, end)| overlap.add(start, end)).max().unwrap_or(0)
}
