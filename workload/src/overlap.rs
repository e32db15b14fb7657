//! How many stretches of time are open at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use sqlhop_capture::record::Nanos;

/// For stretches in order of start: how many were open as each began, itself included.
pub(crate) fn levels(stretches: impl Iterator<Item = (Nanos, Nanos)>) -> Vec<u32> {
    let mut ends: BinaryHeap<Reverse<Nanos>> = BinaryHeap::new();
    let level = |(start, end): (Nanos, Nanos)| {
        while ends.peek().is_some_and(|first| first.0 <= start) {
            ends.pop();
        }
        ends.push(Reverse(end));
        ends.len() as u32
    };
    stretches.map(level).collect()
}

/// For stretches in any order.
pub(crate) fn most_at_once(mut stretches: Vec<(Nanos, Nanos)>) -> u32 {
    stretches.sort_unstable();
    levels(stretches.into_iter()).into_iter().max().unwrap_or(0)
}
