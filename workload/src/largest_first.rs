//! Shares work of very unequal sizes among the cores.

use std::cmp::Reverse;

use rayon::prelude::*;

/// What `work` gives for each of `items`, in their order. The largest are begun first, so that no
/// core is left to do one of them alone at the end.
pub fn largest_first<T: Sync, R: Send>(
    items: &[T],
    size: impl Fn(&T) -> usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut queue: Vec<(usize, &T)> = items.iter().enumerate().collect();
    queue.sort_by_cached_key(|(_, item)| Reverse(size(item)));
    let mut done: Vec<(usize, R)> =
        queue.into_iter().par_bridge().map(|(at, item)| (at, work(item))).collect();
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}
