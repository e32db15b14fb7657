//! Where a job connects, how it is stopped, and what it tallies.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sqlhop_net::ConnectionString;

use super::{Error, Session};

/// Ends every job that shares it with [`Error::Stopped`], also in the middle of a request.
pub type Stop = tokio_util::sync::CancellationToken;

/// How long a pause may take to notice a [`Stop`].
const STOP_CHECK: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Target {
    pub connection: ConnectionString,
    pub stop: Stop,
    tally: Arc<Mutex<Tally>>,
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

impl Target {
    pub fn new(connection: ConnectionString, stop: Stop) -> Self {
        Self { connection, stop, tally: Arc::default() }
    }

    /// The same login through a proxy that this process runs, with a tally of its own.
    pub fn through(&self, proxy: SocketAddr) -> Self {
        let connection = ConnectionString {
            server: format!("{},{}", proxy.ip(), proxy.port()),
            trust_server_certificate: true,
            server_certificate: None,
            ..self.connection.clone()
        };
        Self::new(connection, self.stop.clone())
    }

    /// For work that must finish after an interruption, such as removing a table.
    pub fn unstoppable(&self) -> Self {
        Self::new(self.connection.clone(), Stop::new())
    }

    pub fn connect(&self) -> Result<Session, Error> {
        Session::open(self)
    }

    pub fn tally(&self) -> Tally {
        *self.locked_tally()
    }

    /// Counts a login or a request that began at `start` and has just ended.
    pub fn count(&self, start: Instant) -> Duration {
        let end = Instant::now();
        let mut tally = self.locked_tally();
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

    pub fn pause_until(&self, end: Instant) -> Result<(), Error> {
        while !self.stop.is_cancelled() {
            match end.saturating_duration_since(Instant::now()) {
                Duration::ZERO => return Ok(()),
                left => std::thread::sleep(left.min(STOP_CHECK)),
            }
        }
        Err(Error::Stopped)
    }

    pub fn pause(&self, length: Duration) -> Result<(), Error> {
        self.pause_until(Instant::now() + length)
    }

    fn locked_tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `job` on a thread for each of `inputs`.
pub fn in_parallel<I: Send, T: Send>(
    inputs: impl IntoIterator<Item = I>,
    job: impl Fn(I) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let job = &job;
    std::thread::scope(|scope| {
        let threads: Vec<_> = inputs.into_iter().map(|i| scope.spawn(move || job(i))).collect();
        let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect()
    })
}
