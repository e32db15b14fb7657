//! Where a job connects, how it is stopped, and what it tallies.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use sqlhop_net::ConnectionString;
use sqlhop_net::address::Address;
use sqlhop_net::tls::Fingerprint;

use super::job::{Counter, Stop, Tally};
use super::{Error, Session};

/// How long a pause may take to notice a [`Stop`].
const STOP_CHECK: Duration = Duration::from_millis(100);

/// A server and a login, for one job.
#[derive(Clone, Debug)]
pub struct Target {
    pub connection: ConnectionString,
    pub stop: Stop,
    counter: Counter,
}

impl Target {
    /// With an empty tally.
    pub fn new(connection: ConnectionString, stop: Stop) -> Self {
        Self { connection, stop, counter: Counter::default() }
    }

    /// The same login through a proxy that this process runs, with a tally of its own.
    pub fn through(&self, proxy: SocketAddr, certificate: Fingerprint) -> Self {
        let direct = self.connection.server.parse().ok();
        let connection = ConnectionString {
            server: format!("{},{}", proxy.ip(), proxy.port()),
            server_certificate: Some(certificate.to_string().into()),
            server_spn: self.connection.server_spn.clone().or(direct.as_ref().map(Address::spn)),
            legacy_tls: false,
            ..self.connection.clone()
        };
        Self::new(connection, self.stop.clone())
    }

    /// For work that must finish after an interruption, such as removing a table.
    pub fn unstoppable(&self) -> Self {
        Self::new(self.connection.clone(), Stop::default())
    }

    /// Logs in, without MARS whatever the string says: its window would pass for the path's.
    pub fn connect(&self) -> Result<Session, Error> {
        Session::open(&self.connection, false, &self.stop, &self.counter)
    }

    /// Logs in, and asks for MARS.
    pub fn connect_with_mars(&self) -> Result<Session, Error> {
        Session::open(&self.connection, true, &self.stop, &self.counter)
    }

    /// So far, over all of its connections.
    pub fn tally(&self) -> Tally {
        *self.counter.locked()
    }

    /// Sleeps, unless the job is stopped.
    pub fn pause_until(&self, end: Instant) -> Result<(), Error> {
        while !self.stop.is_cancelled() {
            match end.saturating_duration_since(Instant::now()) {
                Duration::ZERO => return Ok(()),
                left => std::thread::sleep(left.min(STOP_CHECK)),
            }
        }
        Err(Error::Stopped)
    }

    /// As [`Self::pause_until`].
    pub fn pause(&self, length: Duration) -> Result<(), Error> {
        self.pause_until(Instant::now() + length)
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
