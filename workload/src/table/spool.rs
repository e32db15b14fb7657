//! Long lists that are written once and read many times, in a temporary file when they are large.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bitcode::{Buffer, DecodeOwned, Encode};
use tempfile::SpooledTempFile;

/// A store moves from memory to a temporary file at this size.
const IN_MEMORY: usize = 8 << 20;
/// Items are written and read as many at a time as take this much memory.
const BLOCK_BYTES: usize = 96 << 10;

thread_local! {
    /// Keeps its columns' memory from one block to the next.
    static CODEC: RefCell<Buffer> = RefCell::default();
}

/// The file that several spools share. After a failure they come out short, and [`Self::check`]
/// gives the reason.
#[derive(Clone)]
pub struct Store(Arc<Mutex<Shared>>);

struct Shared {
    file: SpooledTempFile,
    failure: Option<io::Error>,
}

/// A list in a [`Store`].
pub struct Spool<T> {
    store: Store,
    /// Where each full block lies, and its size.
    blocks: Vec<(u64, usize)>,
    /// The items after the last full block.
    tail: Vec<T>,
}

impl Default for Store {
    fn default() -> Self {
        let file = SpooledTempFile::new(IN_MEMORY);
        Self(Arc::new(Mutex::new(Shared { file, failure: None })))
    }
}

impl Store {
    /// Fails if anything could not be written or read back.
    pub fn check(&self) -> io::Result<()> {
        let Some(failure) = &self.lock().failure else { return Ok(()) };
        let folder = tempfile::env::temp_dir();
        let text = format!("cannot use a temporary file in {}: {failure}", folder.display());
        Err(io::Error::new(failure.kind(), text))
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut SpooledTempFile) -> io::Result<T>) -> Option<T> {
        let result = work(&mut self.lock().file);
        self.note(result)
    }

    /// Keeps a failure for [`Self::check`].
    fn note<T>(&self, result: io::Result<T>) -> Option<T> {
        result.map_err(|failure| self.lock().failure = Some(failure)).ok()
    }
}

impl<T: Clone + Encode + DecodeOwned> Spool<T> {
    const BLOCK: usize = BLOCK_BYTES / size_of::<T>();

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
            self.store_tail();
        }
    }

    /// Lends each item, in the order pushed.
    pub fn each(&self, mut visit: impl FnMut(&T)) {
        for block in self.blocks() {
            block.iter().for_each(&mut visit);
        }
    }

    /// The same items, some at a time.
    pub fn blocks(&self) -> impl Iterator<Item = Vec<T>> {
        (0..self.block_count()).map(|index| self.block(index))
    }

    /// Reads the items that are `wanted` in another order, which must be near the stored one for
    /// the memory to stay small.
    pub fn picker<F: Fn(&T) -> bool>(&self, wanted: F) -> Picker<'_, T, F> {
        Picker { spool: self, wanted, open: vec![(Vec::new(), 0); self.block_count()] }
    }

    /// With the one that the next item goes in.
    pub fn block_count(&self) -> usize {
        self.blocks.len() + 1
    }

    /// The items of one block.
    pub fn block(&self, index: usize) -> Vec<T> {
        let Some(&(offset, size)) = self.blocks.get(index) else { return self.tail.clone() };
        let mut bytes = vec![0; size];
        let read = self.store.with_file(|file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes)
        });
        let decode = |codec: &mut Buffer| codec.decode(&bytes).map_err(io::Error::other);
        read.and_then(|()| self.store.note(CODEC.with_borrow_mut(decode))).unwrap_or_default()
    }

    fn store_tail(&mut self) {
        let written = CODEC.with_borrow_mut(|codec| {
            let bytes = codec.encode(&self.tail);
            self.store.with_file(|file| {
                let offset = file.seek(SeekFrom::End(0))?;
                file.write_all(bytes)?;
                Ok((offset, bytes.len()))
            })
        });
        self.blocks.push(written.unwrap_or_default());
        self.tail.clear();
    }
}

/// Takes a spool's items by their index, each once.
pub struct Picker<'a, T, F> {
    spool: &'a Spool<T>,
    wanted: F,
    /// By block: its items, if it is partly taken, and how many are left.
    open: Vec<(Vec<T>, usize)>,
}

impl<T: Clone + Default + Encode + DecodeOwned, F: Fn(&T) -> bool> Picker<'_, T, F> {
    #[inline]
    pub fn take(&mut self, index: usize) -> Option<T> {
        let (block, at) = (index / Spool::<T>::BLOCK, index % Spool::<T>::BLOCK);
        let (items, left) = self.open.get_mut(block)?;
        if *left == 0 {
            *items = self.spool.block(block);
            *left = items.iter().filter(|item| (self.wanted)(item)).count();
        }
        let item = std::mem::take(items.get_mut(at)?);
        *left = left.checked_sub(1)?;
        if *left == 0 {
            *items = Vec::new();
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_back_in_order_or_by_index_after_moving_to_a_file() {
        let store = Store::default();
        let mut spool = Spool::new(&store);
        let item = |index: usize| format!("{index:01000}");
        let count = IN_MEMORY / 1000 + 2 * Spool::<String>::BLOCK + 1;
        for index in 0..count {
            spool.push(item(index));
        }
        assert!(store.lock().file.is_rolled());
        assert!(spool.blocks().flatten().eq((0..count).map(item)));

        let mut picker = spool.picker(|_| true);
        assert!((0..count).rev().all(|index| picker.take(index) == Some(item(index))));
        assert!(picker.open.iter().all(|(items, _)| items.is_empty()));
        store.check().unwrap();
    }
}
