//! What a job's connections share: the way to stop them, and their tally.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Ends every job that shares it with [`super::Error::Stopped`], also in the middle of a request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// From any thread.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What a job took, by the client's own clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    first: Option<Instant>,
    /// From the first connection's opening to the last response's end.
    pub span: Duration,
    /// Time in logins and requests, summed over connections.
    pub wait: Duration,
    /// Logins and requests finished so far.
    pub steps: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Counter(Arc<Mutex<Tally>>);

impl Counter {
    /// Counts a login or a request that began at `start` and has just ended.
    pub fn count(&self, start: Instant) -> Duration {
        let end = Instant::now();
        let mut tally = self.locked();
        let first = tally.first.unwrap_or(start);
        let last = (first + tally.span).max(end);
        let first = first.min(start);
        *tally = Tally {
            first: Some(first),
            span: last - first,
            wait: tally.wait + (end - start),
            steps: tally.steps + 1,
        };
        end - start
    }

    pub fn locked(&self) -> MutexGuard<'_, Tally> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
