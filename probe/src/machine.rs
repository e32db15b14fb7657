//! The machine that the probe runs on.

use std::hint::black_box;
use std::io;
use std::time::{Duration, Instant};

use sqlhop_net::platform::Poller;

use super::latency::Latency;

const WAIT: Duration = Duration::from_millis(1);

/// Every figure is in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// One step of a fixed integer loop, on one thread.
    pub step: f64,
    pub clock_read: f64,
    /// How late an ordinary sleep of 1 ms ends.
    pub sleep_late: Latency,
    /// The same for the timer that the link runs on.
    pub timer_late: Latency,
}

impl Machine {
    pub(super) fn measure() -> io::Result<Self> {
        let mut poller = Poller::new()?;
        let mut events = mio::Events::with_capacity(1);
        let mut state = 1u64;
        Ok(Self {
            step: fastest(2_000_000, || {
                state = black_box(state ^ state >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            }),
            clock_read: fastest(20_000, || {
                black_box(Instant::now());
            }),
            sleep_late: lateness(|_| {
                std::thread::sleep(WAIT);
                Ok(())
            })?,
            timer_late: lateness(|due| {
                while Instant::now() < due {
                    poller.wait(&mut events, Some(due))?;
                }
                Ok(())
            })?,
        })
    }
}

fn fastest(repeats: u32, mut step: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| step());
        start.elapsed().as_secs_f64() / f64::from(repeats)
    };
    (0..10).map(round).fold(f64::INFINITY, f64::min)
}

fn lateness(mut wait: impl FnMut(Instant) -> io::Result<()>) -> io::Result<Latency> {
    let sample = |_| {
        let due = Instant::now() + WAIT;
        wait(due).map(|()| due.elapsed().as_secs_f64())
    };
    Ok(Latency::of(&(0..200).map(sample).collect::<io::Result<Vec<_>>>()?))
}
