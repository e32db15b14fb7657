//! Windows and macOS: the poll's own time-out as the timer, and no receive timestamps.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Registry, Token};
use sqlhop_base::Nanos;

#[cfg(windows)]
pub use super::windows::path_rtt;

/// kqueue's time-out is in nanoseconds. Windows' is in timer ticks, so the spin is longer there.
pub(super) struct Alarm;

impl Alarm {
    pub const MAX_LEAD: Duration = Duration::from_millis(if cfg!(windows) { 17 } else { 2 });
    /// A time-out may be rounded up, so it needs its lead even on a core that is awake.
    pub const IS_PRECISE: bool = false;

    pub fn new(_: &Registry, _: Token) -> io::Result<Self> {
        #[cfg(windows)]
        super::windows::shorten_timer_tick();
        Ok(Self)
    }

    pub fn set(&mut self, wake: Instant, now: Instant) -> io::Result<Option<Duration>> {
        Ok(Some(wake - now))
    }
}

/// Only Linux has a way to ask.
pub fn prefer_punctuality(_: bool) {}

/// Only Linux notes when bytes arrive.
pub fn stamp_arrivals(_: &TcpStream) {}

/// Reads. How long ago the bytes arrived is not known here, and is given as 0.
pub fn receive(mut stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Nanos)> {
    Ok((stream.read(buffer)?, 0))
}

/// macOS gives a socket's round trip in whole milliseconds, which is too coarse to use.
#[cfg(not(windows))]
pub fn path_rtt(_: &TcpStream) -> Option<Nanos> {
    None
}

/// Bytes written that the peer has not acknowledged: not known here.
pub fn unsent(_: &TcpStream) -> Option<usize> {
    None
}
