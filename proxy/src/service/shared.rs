//! The state that a proxy's threads have in common.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sqlhop_capture::file::Recorder;
use sqlhop_capture::record::Nanos;
use tokio::sync::mpsc::UnboundedSender;

use super::front::Errand;
use super::log::Log;
use super::routes::Routes;
use super::stats::{Lateness, Tally};
use super::{Config, TlsMode};
use crate::Warning;
use crate::relay::Mailbox;
use crate::session::{Keys, Target};
use sqlhop_link::Link;
use sqlhop_net::tls::TlsError;

pub(crate) struct Shared {
    pub address: SocketAddr,
    /// Absent under passthrough.
    pub keys: Option<Arc<Keys>>,
    pub login_timeout: Nanos,
    pub link: Mutex<Link>,
    pub link_version: AtomicU64,
    pub recorder: Recorder,
    /// One for each worker.
    pub tallies: Vec<Mutex<Tally>>,
    /// The memory that all lanes take.
    pub queued: AtomicUsize,
    /// The least real round trip of any login, or the maximum before the first.
    pub path_rtt: AtomicU64,
    pub(super) max_connections: usize,
    pub(super) open: AtomicUsize,
    /// Those of them that are not being refused. Only these count against the limit, or clients
    /// that keep retrying would keep each other out.
    pub(super) served: AtomicUsize,
    pub(super) accepted: AtomicU64,
    pub(super) refused: AtomicU64,
    /// All that has been taken from the tallies and recorded.
    pub(super) lateness: Mutex<Lateness>,
    pub(super) routes: Routes,
    pub(super) log: Log,
    pub(super) errands: UnboundedSender<Errand>,
    zero: Instant,
}

/// Counts a connection as open for as long as it lives.
pub(crate) struct Permit {
    shared: Arc<Shared>,
    served: bool,
}

impl Permit {
    pub(super) fn new(shared: &Arc<Shared>, served: bool) -> Self {
        shared.open.fetch_add(1, Ordering::Relaxed);
        shared.served.fetch_add(served.into(), Ordering::Relaxed);
        Self { shared: shared.clone(), served }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shared.served.fetch_sub(self.served.into(), Ordering::Relaxed);
        self.shared.open.fetch_sub(1, Ordering::Release);
    }
}

/// Nothing that is locked here is left half changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub(super) fn new(
        config: &Config,
        address: SocketAddr,
        log: Log,
        errands: UnboundedSender<Errand>,
    ) -> Result<Self, TlsError> {
        let keys = match &config.tls {
            TlsMode::Inspect { identity, trust } => Some(Arc::new(Keys::new(identity, trust)?)),
            TlsMode::Passthrough => None,
        };
        Ok(Self {
            address,
            keys,
            login_timeout: config.login_timeout.as_nanos().try_into().unwrap_or(Nanos::MAX),
            link: Mutex::default(),
            link_version: AtomicU64::new(0),
            recorder: Recorder::new(),
            tallies: (0..config.threads.get()).map(|_| Mutex::default()).collect(),
            queued: AtomicUsize::new(0),
            path_rtt: AtomicU64::new(Nanos::MAX),
            max_connections: config.max_connections,
            open: AtomicUsize::new(0),
            served: AtomicUsize::new(0),
            accepted: AtomicU64::new(0),
            refused: AtomicU64::new(0),
            lateness: Mutex::default(),
            routes: Routes::new(config),
            log,
            errands,
            zero: Instant::now(),
        })
    }

    pub fn now(&self) -> Nanos {
        self.zero.elapsed().as_nanos() as Nanos
    }

    pub fn instant(&self, at: Nanos) -> Option<Instant> {
        self.zero.checked_add(Duration::from_nanos(at))
    }

    pub fn warn(&self, warning: Warning) {
        self.log.warn(&warning, self.now());
    }

    /// Connects to `target` on another thread, and posts the outcome.
    pub fn dial(&self, target: Arc<Target>, reply: Mailbox, slot: usize, id: u64) {
        let _ = self.errands.send(Errand::Dial { target, reply, slot, id });
    }

    pub(super) fn stop_accepting(&self) {
        let _ = self.errands.send(Errand::Stop);
    }
}
