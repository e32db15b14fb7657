//! Counts the connections that are open.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub(crate) struct Open {
    pub all: AtomicUsize,
    /// Those that are not being refused. Only these count against the limit, or clients that keep
    /// retrying would keep each other out.
    pub served: AtomicUsize,
}

/// Counts a connection as open for as long as it lives.
pub(crate) struct Permit {
    open: Arc<Open>,
    served: bool,
}

impl Permit {
    pub fn new(open: &Arc<Open>, served: bool) -> Self {
        open.all.fetch_add(1, Ordering::Relaxed);
        open.served.fetch_add(served.into(), Ordering::Relaxed);
        Self { open: open.clone(), served }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.open.served.fetch_sub(self.served.into(), Ordering::Relaxed);
        self.open.all.fetch_sub(1, Ordering::Release);
    }
}
