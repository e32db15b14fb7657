//! What is to come, the earliest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A heap that keeps its least item apart. What is put in is mostly the next thing to come out, and
/// then costs no sifting.
pub struct Agenda<T> {
    /// None of `later` is before it.
    soonest: Option<T>,
    later: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Agenda<T> {
    fn default() -> Self {
        Self { soonest: None, later: BinaryHeap::new() }
    }
}

impl<T: Ord + Copy> Agenda<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        let later = match self.peek() {
            Some(next) if next <= item => Some(item),
            _ => self.soonest.replace(item),
        };
        if let Some(later) = later {
            self.later.push(Reverse(later));
        }
    }

    #[inline]
    pub fn peek(&self) -> Option<T> {
        self.soonest.or_else(|| Some(self.later.peek()?.0))
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.soonest.take().or_else(|| Some(self.later.pop()?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_a_heap_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut agenda, mut heap) = (Agenda::default(), BinaryHeap::new());
        for _ in 0..2_000 {
            if random.bool() {
                let item = random.u8(..50);
                agenda.push(item);
                heap.push(Reverse(item));
            } else {
                assert_eq!(agenda.pop().map(Reverse), heap.pop());
            }
            assert_eq!(agenda.peek().map(Reverse), heap.peek().copied());
        }
    }
}
