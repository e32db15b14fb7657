//! The state that a proxy's threads have in common.

mod applications;
mod listen;
mod log;
mod mail;
mod permit;
mod routes;
mod stalls;
mod stats;

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use sqlhop_base::printable;
use sqlhop_capture::file::Recorder;
use sqlhop_capture::record::{Nanos, Record, Timekeeping};
use sqlhop_link::Link;
use sqlhop_net::tls::TlsError;
use tokio::sync::mpsc::UnboundedSender;
use tracing::{Span, debug};

use crate::Warning;
use crate::config::{Config, TlsMode};
use crate::lock::lock;
use crate::session::{Keys, Target};
use permit::Open;
use routes::Routes;
use stalls::Sightings;
use stats::{Lateness, Tally, too_late};

pub use applications::Activity;
pub(crate) use listen::bind;
pub(crate) use log::Log;
pub(crate) use mail::{Accepted, Errand, Job, Mailbox};
pub(crate) use permit::Permit;
pub(crate) use stalls::{MIN_STALL, Pulse};
pub use stats::Stats;

pub(crate) struct Shared {
    pub address: SocketAddr,
    /// Absent under passthrough.
    pub keys: Option<Arc<Keys>>,
    pub login_timeout: Nanos,
    pub link: Mutex<Link>,
    pub link_version: AtomicU64,
    /// Set once they have all started.
    pub workers: OnceLock<Vec<Mailbox>>,
    pub recorder: Recorder,
    /// One for each worker.
    pub tallies: Vec<Mutex<Tally>>,
    /// The memory that all lanes take.
    pub queued: AtomicUsize,
    /// The least real round trip of any login, or the maximum before the first.
    pub path_rtt: AtomicU64,
    pub max_connections: usize,
    pub open: Arc<Open>,
    pub accepted: AtomicU64,
    pub refused: AtomicU64,
    /// All that has been taken from the tallies and recorded.
    lateness: Mutex<Lateness>,
    stalls: Mutex<Sightings>,
    pub routes: Routes,
    pub log: Log,
    errands: UnboundedSender<Errand>,
    zero: Instant,
}

impl Shared {
    pub fn new(
        config: &Config,
        address: SocketAddr,
        log: Log,
        errands: UnboundedSender<Errand>,
    ) -> Result<Self, TlsError> {
        let keys = match &config.tls {
            TlsMode::Inspect { identity, trust } => {
                Some(Arc::new(Keys::new(identity, trust, config.legacy_tls)?))
            }
            TlsMode::Passthrough => None,
        };
        Ok(Self {
            address,
            keys,
            login_timeout: config.login_timeout.as_nanos().try_into().unwrap_or(Nanos::MAX),
            link: Mutex::default(),
            link_version: AtomicU64::new(0),
            workers: OnceLock::new(),
            recorder: Recorder::new(),
            tallies: (0..config.threads.get()).map(|_| Mutex::default()).collect(),
            queued: AtomicUsize::new(0),
            path_rtt: AtomicU64::new(Nanos::MAX),
            max_connections: config.max_connections,
            open: Arc::default(),
            accepted: AtomicU64::new(0),
            refused: AtomicU64::new(0),
            lateness: Mutex::default(),
            stalls: Mutex::default(),
            routes: Routes::new(config, address, errands.clone()),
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
        // The warnings proper are held back when they repeat, and do not say which connection.
        if !warning.is_standing() {
            debug!("{}", printable(&warning.to_string()));
        }
        self.log.warn(&warning, self.now());
    }

    /// Connects to `target` on another thread, and posts the outcome.
    pub fn dial(&self, target: Arc<Target>, reply: Mailbox, slot: usize, id: u64) {
        let _ = self.errands.send(Errand::Dial { target, reply, slot, id, span: Span::current() });
    }

    pub fn stop_accepting(&self) {
        let _ = self.errands.send(Errand::Stop);
    }

    /// Notes that traffic waited for the proxy between these times.
    pub fn stalled(&self, from: Nanos, to: Nanos) {
        lock(&self.stalls).note(from, to);
    }

    /// A count that grows with any connection or byte.
    pub fn traffic(&self) -> u64 {
        let bytes = self.tallies.iter().flat_map(|tally| lock(tally).bytes);
        bytes.fold(self.accepted.load(Relaxed), u64::wrapping_add)
    }

    /// Records how well time was kept since this was last called.
    pub fn record_timekeeping(&self) {
        let mut recent = Lateness::default();
        for tally in &self.tallies {
            let taken = std::mem::take(&mut lock(tally).lateness);
            recent.absorb(taken);
        }
        let stalls = Some(lock(&self.stalls).take()).filter(|stalls| stalls.count > 0);
        stalls.inspect(|stalls| self.warn(Warning::Stalled { ms: stalls.time / 1_000_000 }));
        let kept = Timekeeping { stalls, ..recent.at(self.now()) };
        if kept.deliveries == 0 && stalls.is_none() {
            return;
        }
        let mut total = lock(&self.lateness);
        total.absorb(recent);
        // A second says little of sparse traffic, and the total hides a bad spell in a long run.
        if let Some(late) = too_late(&kept).or_else(|| too_late(&total.at(kept.at))) {
            self.warn(Warning::Late { late_us: late / 1000 });
        }
        self.recorder.submit(&mut vec![Record::Timekeeping(Box::new(kept))]);
    }

    /// By application, the one that has waited longest first.
    pub fn applications(&self) -> Vec<Activity> {
        let now = self.now();
        let each = self.tallies.iter().flat_map(|tally| lock(tally).applications.at(now));
        applications::merged(each)
    }

    pub fn stats(&self) -> Stats {
        let mut stats = Stats {
            open: self.open.all.load(Relaxed) as u64,
            connections: self.accepted.load(Relaxed),
            refused: self.refused.load(Relaxed),
            queued_bytes: self.queued.load(Relaxed) as u64,
            path_rtt: Some(self.path_rtt.load(Relaxed)).filter(|&rtt| rtt != Nanos::MAX),
            timekeeping: lock(&self.lateness).at(self.now()),
            ..Stats::default()
        };
        for tally in self.tallies.iter().map(lock) {
            stats.requests += tally.requests;
            stats.errors += tally.errors;
            stats.bytes_to_server += tally.bytes[0];
            stats.bytes_to_client += tally.bytes[1];
        }
        stats
    }
}
