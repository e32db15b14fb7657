//! Long lists that are written once and then read in order, by any number of threads.

use bitcode::{DecodeOwned, Encode};

use super::store::{Extent, Store};

/// Items are written and read as many at a time as take this much memory.
const BLOCK_BYTES: usize = 192 << 10;

/// A list in a [`Store`].
#[derive(Clone)]
pub struct Spool<T> {
    store: Store,
    /// The full blocks.
    blocks: Vec<Option<Extent>>,
    /// The items after those.
    tail: Vec<T>,
}

impl<T: Clone + Encode + DecodeOwned> Spool<T> {
    pub(super) const BLOCK: usize = BLOCK_BYTES / size_of::<T>();

    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), blocks: Vec::new(), tail: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.blocks.len() * Self::BLOCK + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.tail.push(item);
        if self.tail.len() == Self::BLOCK {
            self.blocks.push(self.store.write(&self.tail));
            self.tail.clear();
        }
    }

    /// The items in the order pushed, some at a time.
    pub fn blocks(&self) -> impl Iterator<Item = Vec<T>> {
        (0..self.block_count()).map(|index| self.block(index))
    }

    /// With the one that the next item goes in.
    pub fn block_count(&self) -> usize {
        self.blocks.len() + 1
    }

    /// The items of one block.
    pub fn block(&self, index: usize) -> Vec<T> {
        match self.blocks.get(index) {
            Some(extent) => extent.and_then(|it| self.store.read(it)).unwrap_or_default(),
            None => self.tail.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::store::IN_MEMORY;

    #[test]
    fn items_come_back_in_order_after_moving_to_a_file() {
        let store = Store::default();
        let mut spool = Spool::new(&store);
        let item = |index: usize| format!("{index:01000}");
        let count = IN_MEMORY / 1000 + 2 * Spool::<String>::BLOCK + 1;
        for index in 0..count {
            spool.push(item(index));
        }
        assert!(store.is_a_file());
        assert!(spool.blocks().flatten().eq((0..count).map(item)));
        store.check().unwrap();
    }
}
