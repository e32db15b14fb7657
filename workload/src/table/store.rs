//! Where long lists keep their blocks: in memory, and in a temporary file once they are large.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bitcode::{Buffer, DecodeOwned, Encode};
use tempfile::SpooledTempFile;

/// A store moves from memory to a temporary file at this size.
pub(super) const IN_MEMORY: usize = 2 << 20;

thread_local! {
    /// Keeps its buffers from one block to the next.
    static CODEC: RefCell<Buffer> = RefCell::default();
}

/// The file that several lists share. After a failure they lack items, and [`Self::check`] gives
/// the reason.
#[derive(Clone)]
pub struct Store {
    file: Arc<Mutex<SpooledTempFile>>,
    failure: Arc<OnceLock<io::Error>>,
}

/// Where a block lies.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    offset: u64,
    bytes: usize,
}

impl Default for Store {
    fn default() -> Self {
        Self { file: Arc::new(SpooledTempFile::new(IN_MEMORY).into()), failure: Arc::default() }
    }
}

impl Store {
    /// Another, whose file goes when its own lists do. A failure of either is one of both.
    pub fn fresh(&self) -> Self {
        Self { failure: self.failure.clone(), ..Self::default() }
    }

    /// Fails if anything could not be written or read back.
    pub fn check(&self) -> io::Result<()> {
        let Some(failure) = self.failure.get() else { return Ok(()) };
        let folder = tempfile::env::temp_dir();
        let text = format!("cannot use a temporary file in {}: {failure}", folder.display());
        Err(io::Error::new(failure.kind(), text))
    }

    pub(super) fn write<T: Encode>(&self, items: &[T]) -> Option<Extent> {
        CODEC.with_borrow_mut(|codec| {
            let bytes = codec.encode(items);
            self.with_file(|file| {
                let offset = file.seek(SeekFrom::End(0))?;
                file.write_all(bytes)?;
                Ok(Extent { offset, bytes: bytes.len() })
            })
        })
    }

    pub(super) fn read<T: DecodeOwned>(&self, extent: Extent) -> Option<Vec<T>> {
        let mut bytes = vec![0; extent.bytes];
        self.with_file(|file| {
            file.seek(SeekFrom::Start(extent.offset))?;
            file.read_exact(&mut bytes)
        })?;
        self.note(CODEC.with_borrow_mut(|codec| codec.decode(&bytes).map_err(io::Error::other)))
    }

    #[cfg(test)]
    pub(super) fn is_a_file(&self) -> bool {
        self.lock().is_rolled()
    }

    fn lock(&self) -> MutexGuard<'_, SpooledTempFile> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut SpooledTempFile) -> io::Result<T>) -> Option<T> {
        let result = work(&mut self.lock());
        self.note(result)
    }

    /// Keeps a failure for [`Self::check`].
    fn note<T>(&self, result: io::Result<T>) -> Option<T> {
        result.map_err(|failure| self.failure.set(failure)).ok()
    }
}
