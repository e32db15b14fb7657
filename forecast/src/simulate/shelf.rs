//! Lets scenarios that take turns on one thread read each stored leg once between them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::rc::Rc;

use super::course::Course;
use super::leg::Leg;

/// At most this many blocks wait for scenarios that lag. One that lags further reads its own.
const MOST_KEPT: usize = 96;

/// The blocks of legs that some scenarios have taken, and others have still to take.
pub(super) struct Shelf<'a> {
    course: &'a Course,
    readers: usize,
    /// The oldest first.
    kept: RefCell<VecDeque<Kept>>,
}

struct Kept {
    /// Its application, and its number there.
    place: (usize, usize),
    block: Rc<Vec<Leg>>,
    readers_left: usize,
}

/// A leg, in the block that it was read with.
pub(super) struct Shared {
    block: Rc<Vec<Leg>>,
    at: usize,
}

/// One scenario's way through one application's legs.
pub(super) struct Reader<'a> {
    shelf: &'a Shelf<'a>,
    application: usize,
    unread_blocks: std::ops::Range<usize>,
    block: Rc<Vec<Leg>>,
    at: usize,
}

impl<'a> Shelf<'a> {
    /// For `readers` scenarios.
    pub fn new(course: &'a Course, readers: usize) -> Self {
        Self { course, readers, kept: RefCell::default() }
    }

    pub fn reader(&'a self, application: usize) -> Reader<'a> {
        let unread_blocks = 0..self.course.tracks[application].legs.block_count();
        Reader { shelf: self, application, unread_blocks, block: Rc::default(), at: 0 }
    }

    fn take(&self, application: usize, number: usize) -> Rc<Vec<Leg>> {
        let place = (application, number);
        let mut kept = self.kept.borrow_mut();
        let at = kept.iter().position(|it| it.place == place).unwrap_or_else(|| {
            if kept.len() == MOST_KEPT {
                kept.pop_front();
            }
            let block = Rc::new(self.course.tracks[application].legs.block(number));
            kept.push_back(Kept { place, block, readers_left: self.readers });
            kept.len() - 1
        });
        let block = kept[at].block.clone();
        kept[at].readers_left -= 1;
        if kept[at].readers_left == 0 {
            kept.remove(at);
        }
        block
    }
}

impl Iterator for Reader<'_> {
    type Item = Shared;

    #[inline]
    fn next(&mut self) -> Option<Shared> {
        while self.at == self.block.len() {
            self.block = self.shelf.take(self.application, self.unread_blocks.next()?);
            self.at = 0;
        }
        let leg = Shared { block: self.block.clone(), at: self.at };
        self.at += 1;
        Some(leg)
    }
}

impl Deref for Shared {
    type Target = Leg;

    #[inline]
    fn deref(&self) -> &Leg {
        &self.block[self.at]
    }
}
