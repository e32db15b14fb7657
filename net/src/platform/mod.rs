//! All that differs between Linux, Windows and macOS: timers, signals, sockets, commands and the
//! current user.

#![allow(unsafe_code, reason = "the system calls that std and mio do not offer")]

#[cfg(target_os = "linux")]
mod linux;
mod poller;
#[cfg(not(target_os = "linux"))]
mod portable;
mod signals;
#[cfg(windows)]
mod sspi;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::time::Duration;

use mio::net::TcpStream;
use socket2::{SockRef, TcpKeepalive};

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use portable as system;
#[cfg(unix)]
use unix as family;
#[cfg(windows)]
use windows as family;

pub use family::{
    CurrentUser, exit_code, find_program, host_name, is_closed_pipe, is_device, is_in_foreground,
    is_out_of_files, quoted, raise_file_limit, terminate, wait_readable,
};
pub use poller::Poller;
pub use signals::{Signal, Signals};
pub use system::{path_rtt, prefer_punctuality, receive, stamp_arrivals, unsent};

/// Whether a read that does not fill its buffer has drained the socket, so that the next bytes
/// raise an event. On Windows mio asks for events again only after a read that would block.
pub const SHORT_READ_DRAINS: bool = cfg!(unix);

/// Turns on `TCP_NODELAY`, and keep-alive at the 30 s that SQL Server and its drivers use.
pub fn tune(stream: &TcpStream) {
    let alive = TcpKeepalive::new()
        .with_time(Duration::from_secs(30))
        .with_interval(Duration::from_secs(5));
    // These fail only on a socket that is already dead, which its first read will show.
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(stream).set_tcp_keepalive(&alive);
}
