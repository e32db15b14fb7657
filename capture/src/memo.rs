//! What was worked out from a text lately. An application sends the same few again and again.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Texts that are remembered. At one more, all are forgotten.
const MAX_TEXTS: usize = 1024;

/// Remembers one function's results, by a hash of the text that it was given.
pub(crate) struct Memo<T> {
    /// The longest text that is remembered, in bytes. It bounds a result that grows with its text.
    max_len: usize,
    /// Unknown to any client, so that one cannot make its text pass for another's.
    seed: u64,
    results: HashMap<u64, T>,
}

impl<T: Clone> Memo<T> {
    /// One that remembers texts of up to `max_len` bytes.
    pub fn up_to(max_len: usize) -> Self {
        Self { max_len, seed: fastrand::u64(..), results: HashMap::default() }
    }

    /// The result for `text`. `work_out` is called only if that is not remembered.
    pub fn get(&mut self, text: &[u8], work_out: impl FnOnce() -> T) -> T {
        if text.len() > self.max_len {
            return work_out();
        }
        let hash = xxh3_64_with_seed(text, self.seed);
        if let Some(known) = self.results.get(&hash) {
            return known.clone();
        }
        if self.results.len() == MAX_TEXTS {
            self.results.clear();
        }
        self.results.entry(hash).or_insert_with(work_out).clone()
    }
}

/// For results whose size does not depend on their text's.
impl<T: Clone> Default for Memo<T> {
    fn default() -> Self {
        Self::up_to(usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_worked_out_once_unless_it_is_long_or_forgotten() {
        let mut memo = Memo::up_to(8);
        assert_eq!(memo.get(b"short", || 1), 1);
        assert_eq!(memo.get(b"short", || 2), 1);
        assert_eq!(memo.get(b"much too long", || 3), 3);
        assert_eq!(memo.get(b"much too long", || 4), 4);
        for other in 0..MAX_TEXTS {
            memo.get(&other.to_le_bytes(), || 0);
        }
        assert_eq!(memo.get(b"short", || 5), 5);
    }
}
