//! Windows.

use std::os::windows::io::AsRawSocket;
use std::process::ExitStatus;
use std::{io, mem, ptr};

use mio::net::TcpStream;
use sqlhop_capture::record::Nanos;
use windows_sys::Win32::Media::timeBeginPeriod;
use windows_sys::Win32::Networking::WinSock::{
    SIO_TCP_INFO, SOCKET, TCP_INFO_v0, WSAEMFILE, WSAENOBUFS, WSAIoctl,
};

/// Takes the tick from 15.6 ms to 1 ms until the process ends.
pub(super) fn shorten_timer_tick() {
    // SAFETY: the call takes no pointer.
    unsafe { timeBeginPeriod(1) };
}

/// The least round trip that the kernel has seen on this socket.
pub fn path_rtt(stream: &TcpStream) -> Option<Nanos> {
    let (version, mut written) = (0u32, 0u32);
    // SAFETY: all zeros is a valid `TCP_INFO_v0`.
    let mut info: TCP_INFO_v0 = unsafe { mem::zeroed() };
    // SAFETY: each pointer goes with its true size, and the call is not overlapped.
    let status = unsafe {
        WSAIoctl(
            stream.as_raw_socket() as SOCKET,
            SIO_TCP_INFO,
            (&raw const version).cast(),
            size_of_val(&version) as u32,
            (&raw mut info).cast(),
            size_of::<TCP_INFO_v0>() as u32,
            &raw mut written,
            ptr::null_mut(),
            None,
        )
    };
    (status == 0 && !matches!(info.MinRttUs, 0 | u32::MAX))
        .then(|| Nanos::from(info.MinRttUs) * 1000)
}

/// Windows has no such limit to raise.
pub fn raise_file_limit() {}

/// Whether the system has no socket left to give.
pub fn is_out_of_files(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(WSAEMFILE | WSAENOBUFS))
}

/// This machine's.
pub fn host_name() -> Option<String> {
    std::env::var("COMPUTERNAME").ok()
}

/// Ctrl-C comes only from a console, which sends it to every process that shares it.
pub fn is_in_foreground() -> bool {
    true
}

/// Ends a child. Windows has no gentler way to ask.
pub fn terminate(child: &mut tokio::process::Child) {
    let _ = child.start_kill();
}

/// A child's status as a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(1)
}
