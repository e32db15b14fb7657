//! Reads and steers a running proxy, from any thread.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use sqlhop_capture::file::{Options, Recorder, Summary, WriteError};
use sqlhop_capture::record::{Gap, GapCause, LinkChange, LinkSettings, Mark, Nanos, Record};

use crate::lock::lock;
use crate::shared::{Activity, Job, Shared, Stats};

/// It may outlive its proxy.
#[derive(Clone)]
pub struct Handle(pub(super) Arc<Shared>);

impl Handle {
    /// Where the proxy listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// The time on the records' clock, which starts with the proxy.
    pub fn now(&self) -> Nanos {
        self.0.now()
    }

    /// As it is now.
    pub fn link(&self) -> LinkSettings {
        *lock(&self.0.link).settings()
    }

    /// How often the link has been set since the start.
    pub fn link_changes(&self) -> u64 {
        self.0.link_version.load(Ordering::Acquire).saturating_sub(1)
    }

    /// As [`Self::change_link`], whatever it was.
    pub fn set_link(&self, settings: LinkSettings) {
        self.change_link(|_| settings);
    }

    /// Changes the link for traffic that is flowing too, and notes that in the capture.
    pub fn change_link(&self, change: impl FnOnce(LinkSettings) -> LinkSettings) -> LinkSettings {
        self.relink(false, change)
    }

    pub(super) fn relink(
        &self,
        swept: bool,
        change: impl FnOnce(LinkSettings) -> LinkSettings,
    ) -> LinkSettings {
        self.0.record_timekeeping();
        let mut link = lock(&self.0.link);
        let settings = change(*link.settings());
        link.set(settings);
        self.0.link_version.fetch_add(1, Ordering::Release);
        let change = LinkChange { source: 0, at: self.now(), link: settings, swept };
        self.0.recorder.submit(&mut vec![Record::Link(Box::new(change))]);
        for worker in self.0.workers.get().into_iter().flatten() {
            worker.post(Job::Relink);
        }
        settings
    }

    /// Begins a sweep's next step. The link's other figures stay as they are.
    pub fn sweep_to(&self, rtt: Nanos) {
        self.relink(true, |link| LinkSettings { rtt, ..link });
    }

    /// What each application is doing, the one that has waited longest first.
    pub fn applications(&self) -> Vec<Activity> {
        self.0.applications()
    }

    /// For the state of the running capture.
    pub fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }

    /// Starts a capture that is dated from now, whatever `start_unix` and `zero` say.
    pub fn start_capture(&self, options: Options) -> Result<(), WriteError> {
        self.0.record_timekeeping();
        let start_unix = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        self.0.recorder.start(&Options { start_unix, zero: self.now(), ..options })
    }

    /// Blocks until the file is complete. `None` if there was no capture.
    pub fn stop_capture(&self) -> Option<Result<Summary, WriteError>> {
        self.0.record_timekeeping();
        self.0.recorder.stop()
    }

    /// Notes a name in the capture, at this moment.
    pub fn mark(&self, name: &str) {
        self.0.recorder.submit(&mut vec![Record::Mark(Mark { at: self.now(), name: name.into() })]);
    }

    /// Notes in the capture that the recorded job failed, so that nobody takes it for a whole run.
    pub fn note_failed_job(&self) {
        let now = self.now();
        let gap = Gap { from: now, to: now, cause: GapCause::JobFailed, ..Gap::default() };
        self.0.recorder.submit(&mut vec![Record::Gap(gap)]);
    }

    /// The totals so far.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Waits until no connection is open, so that closes still in the link are recorded as such.
    /// Says whether that came within `timeout`.
    pub fn wait_idle(&self, timeout: Duration) -> bool {
        let started = Instant::now();
        while self.0.open.all.load(Ordering::Acquire) > 0 {
            if started.elapsed() > timeout {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }
}
