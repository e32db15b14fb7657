//! A value for each step or each page, of which only the latest to be used are in memory.
//!
//! Whatever is worked out of a recording goes through it in order of time, and looks only a little
//! way back or ahead. So a column is used as a `Vec` would be, and is as exact, however long it is.

use std::cell::RefCell;
use std::collections::VecDeque;

use bitcode::{DecodeOwned, Encode};

use super::store::{Extent, Store};

/// The blocks that a column has in memory.
const AT_HAND: usize = 16;

/// The items that are stored and fetched together: about a hundred kilobytes, or some thousands.
const fn block_len<T>() -> usize {
    (128 << 10) / (size_of::<T>() + size_of::<u64>()).next_power_of_two()
}

/// What a column can hold. An item that was never set has the default.
pub trait Cell: Clone + Default + Encode + DecodeOwned {}

impl<T: Clone + Default + Encode + DecodeOwned> Cell for T {}

/// A list in a [`Store`], for one thread. A clone is quick, and can go to another.
#[derive(Clone)]
pub struct Column<T> {
    store: Store,
    len: u32,
    blocks: RefCell<Blocks<T>>,
}

/// A column that is finished. It has nothing in memory, and any thread may open it.
pub struct Shelved<T> {
    store: Store,
    len: u32,
    blocks: Blocks<T>,
}

#[derive(Clone, Default)]
struct Blocks<T> {
    all: Vec<Block<T>>,
    /// Those that are in memory, in the order that they came there.
    at_hand: VecDeque<usize>,
}

#[derive(Clone, Default)]
struct Block<T> {
    /// All of them, or none if it is not in memory.
    items: Vec<T>,
    /// `None` if it has changed since it was stored, or has never been set.
    stored: Option<Extent>,
}

/// The items of some blocks. Each block is copied whole, which is quicker than to ask for its items.
#[derive(Clone)]
struct Items<'a, T, I> {
    column: &'a Column<T>,
    blocks: I,
    copied: std::vec::IntoIter<T>,
    /// The index of the next of those.
    at: u32,
}

impl<T: Cell> Column<T> {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), len: 0, blocks: RefCell::default() }
    }

    /// Up to the last item that was set.
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn get(&self, at: u32) -> T {
        self.with(at, T::clone)
    }

    /// Lends an item to `look`, which must not use this column.
    #[inline]
    pub fn with<R>(&self, at: u32, look: impl FnOnce(&T) -> R) -> R {
        let (block, at) = (at as usize / block_len::<T>(), at as usize % block_len::<T>());
        match self.blocks.borrow().all.get(block) {
            Some(Block { items, .. }) if !items.is_empty() => return look(&items[at]),
            Some(Block { stored: Some(_), .. }) => {}
            _ => return look(&T::default()),
        }
        look(&self.blocks.borrow_mut().fetch(block, &self.store).items[at])
    }

    #[inline]
    pub fn get_mut(&mut self, at: u32) -> &mut T {
        self.len = self.len.max(at + 1);
        let block = self.blocks.get_mut().at_hand(at as usize / block_len::<T>(), &self.store);
        block.stored = None;
        &mut block.items[at as usize % block_len::<T>()]
    }

    #[inline]
    pub fn set(&mut self, at: u32, item: T) {
        *self.get_mut(at) = item;
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.set(self.len, item);
    }

    /// Each item with its index.
    pub fn iter(&self) -> impl Iterator<Item = (u32, T)> + Clone {
        self.in_blocks(0..)
    }

    fn in_blocks<I>(&self, blocks: I) -> Items<'_, T, I> {
        Items { column: self, blocks, copied: Vec::new().into_iter(), at: 0 }
    }

    pub fn shelve(self) -> Shelved<T> {
        let mut blocks = self.blocks.into_inner();
        blocks.keep(0, &self.store);
        Shelved { store: self.store, len: self.len, blocks }
    }
}

impl<T> Column<Option<T>>
where
    Option<T>: Cell,
{
    /// Each item that is there, with its index.
    pub fn present(&self) -> impl Iterator<Item = (u32, T)> + Clone {
        let was_set = |&index: &usize| self.blocks.borrow().all[index].was_set();
        let blocks = (0..self.blocks.borrow().all.len()).filter(was_set);
        self.in_blocks(blocks).filter_map(|(at, item)| Some((at, item?)))
    }
}

impl<T: Cell, I: Iterator<Item = usize>> Items<'_, T, I> {
    #[cold]
    fn copy_next_block(&mut self) -> Option<()> {
        let (Column { store, len, blocks }, index) = (self.column, self.blocks.next()?);
        self.at = u32::try_from(index * block_len::<T>()).ok().filter(|at| at < len)?;
        let count = block_len::<T>().min((len - self.at) as usize);
        self.copied =
            Vec::from(&blocks.borrow_mut().at_hand(index, store).items[..count]).into_iter();
        Some(())
    }
}

impl<T: Cell, I: Iterator<Item = usize>> Iterator for Items<'_, T, I> {
    type Item = (u32, T);

    #[inline]
    fn next(&mut self) -> Option<(u32, T)> {
        if self.copied.len() == 0 {
            self.copy_next_block()?;
        }
        self.at += 1;
        Some((self.at - 1, self.copied.next()?))
    }
}

impl<T: Cell> Shelved<T> {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// In order, with one block in memory at a time.
    pub fn items(&self) -> impl Iterator<Item = T> {
        let blocks = self.blocks.all.iter().map(|block| block.read(&self.store));
        blocks.flatten().take(self.len as usize)
    }

    pub fn open(&self) -> Column<T> {
        Column { store: self.store.clone(), len: self.len, blocks: self.blocks.clone().into() }
    }
}

impl<T: Cell> Block<T> {
    /// Its items, wherever they are.
    fn read(&self, store: &Store) -> Vec<T> {
        let mut items =
            self.stored.and_then(|it| store.read(it)).unwrap_or_else(|| self.items.clone());
        items.resize_with(block_len::<T>(), T::default);
        items
    }

    fn was_set(&self) -> bool {
        !self.items.is_empty() || self.stored.is_some()
    }
}

impl<T: Cell> Blocks<T> {
    #[inline]
    fn at_hand(&mut self, index: usize, store: &Store) -> &mut Block<T> {
        match self.all.get(index) {
            Some(block) if !block.items.is_empty() => &mut self.all[index],
            _ => self.fetch(index, store),
        }
    }

    /// Brings into memory a block that is not there.
    #[cold]
    fn fetch(&mut self, index: usize, store: &Store) -> &mut Block<T> {
        self.keep(AT_HAND - 1, store);
        self.at_hand.push_back(index);
        self.all.resize_with(self.all.len().max(index + 1), Block::default);
        let block = &mut self.all[index];
        block.items = block.read(store);
        block
    }

    /// Puts away all but the latest `count`. One that cannot be stored stays in memory for good.
    fn keep(&mut self, count: usize, store: &Store) {
        for index in self.at_hand.drain(..self.at_hand.len().saturating_sub(count)) {
            let block = &mut self.all[index];
            block.stored = block.stored.or_else(|| store.write(&block.items));
            if block.stored.is_some() {
                block.items = Vec::new();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_a_vec_would_and_keeps_few_items_in_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let store = Store::default();
        let mut column = Column::<u64>::new(&store);
        let mut plain = vec![0; 4 * AT_HAND * block_len::<u64>()];
        for _ in 0..2_000 {
            let [set, read] = [(); 2].map(|()| random.usize(..plain.len()));
            plain[set] = random.u64(..);
            column.set(set as u32, plain[set]);
            assert_eq!(column.get(read as u32), plain[read]);
        }
        let held = |blocks: &Blocks<u64>| blocks.all.iter().map(|it| it.items.len()).sum::<usize>();
        assert_eq!(held(&column.blocks.borrow()), AT_HAND * block_len::<u64>());

        let shelved = column.shelve();
        assert_eq!(held(&shelved.blocks), 0);
        let mut copy = shelved.open();
        copy.set(0, plain[0] + 1);
        let column = shelved.open();
        assert!((0..).zip(plain).all(|(at, item)| column.get(at) == item));
        store.check().unwrap();
    }
}
