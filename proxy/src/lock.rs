//! The crate's one way to take a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that is locked here is left half changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
