//! Linux: timerfd, the kernel's receive timestamps, and `TCP_INFO`.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant, SystemTime};
use std::{mem, ptr};

use mio::net::TcpStream;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use sqlhop_base::Nanos;

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A timerfd, since `epoll_wait` counts in milliseconds.
pub(super) struct Alarm {
    timer: OwnedFd,
    set_for: Option<Instant>,
}

impl Alarm {
    pub const MAX_LEAD: Duration = Duration::from_micros(400);
    /// It rings on time, so on a core that is awake it needs next to no lead.
    pub const IS_PRECISE: bool = true;

    pub fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        let flags = libc::TFD_NONBLOCK | libc::TFD_CLOEXEC;
        // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it makes.
        let timer = unsafe {
            OwnedFd::from_raw_fd(checked(libc::timerfd_create(libc::CLOCK_MONOTONIC, flags))?)
        };
        registry.register(&mut SourceFd(&timer.as_raw_fd()), token, Interest::READABLE)?;
        Ok(Self { timer, set_for: None })
    }

    /// Arranges to wake at `wake`, which is after `now`, and returns the time-out to poll with.
    /// Setting the timer clears its last expiry, so it is never read.
    pub fn set(&mut self, wake: Instant, now: Instant) -> io::Result<Option<Duration>> {
        if self.set_for.replace(wake) != Some(wake) {
            let wait = wake - now;
            // SAFETY: all zeros is a valid `itimerspec`.
            let mut when: libc::itimerspec = unsafe { mem::zeroed() };
            when.it_value.tv_sec = wait.as_secs().min(i32::MAX as u64) as _;
            when.it_value.tv_nsec = wait.subsec_nanos() as _;
            let timer = self.timer.as_raw_fd();
            // SAFETY: `when` outlives the call, and the old value may be null.
            checked(unsafe { libc::timerfd_settime(timer, 0, &when, ptr::null_mut()) })?;
        }
        Ok(None)
    }
}

/// Asks the scheduler to run this thread sooner and more briefly, or as usual again, so that a
/// deadline does not wait out a busy process's turn. Kernels before 6.12 take no notice.
pub fn prefer_punctuality(on: bool) {
    const SHORTEST_SLICE: u64 = 100_000;
    let size = size_of::<libc::sched_attr>() as libc::c_uint;
    // SAFETY: all zeros is a valid `sched_attr`, and both calls get its true size.
    unsafe {
        let mut attr: libc::sched_attr = mem::zeroed();
        let read = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size, 0) == 0;
        if read && attr.sched_policy == libc::SCHED_OTHER as u32 {
            attr.sched_runtime = if on { SHORTEST_SLICE } else { 0 };
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}

/// Asks the kernel to note when bytes arrive, for [`receive`].
pub fn stamp_arrivals(stream: &TcpStream) {
    let on: libc::c_int = 1;
    let (value, size) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
    // SAFETY: `value` points to `size` bytes. A failure only leaves the stamps off.
    unsafe {
        libc::setsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, value, size)
    };
}

/// Reads, and says how long ago the last of those bytes arrived, or 0 if that is not known.
pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Nanos)> {
    let mut part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let mut control = [0u64; 8];
    // SAFETY: all zeros is a valid `msghdr`.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    message.msg_iov = &raw mut part;
    message.msg_iovlen = 1;
    message.msg_control = control.as_mut_ptr().cast();
    message.msg_controllen = size_of_val(&control) as _;
    // SAFETY: `message` points to `buffer` and `control`, with their true lengths.
    let read = unsafe { libc::recvmsg(stream.as_raw_fd(), &raw mut message, 0) };
    let read = usize::try_from(read).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel has filled `control`, which is aligned for a header, and a message of
    // this type holds a `timespec`.
    let stamp = unsafe {
        libc::CMSG_FIRSTHDR(&raw const message)
            .as_ref()
            .filter(|c| c.cmsg_level == libc::SOL_SOCKET && c.cmsg_type == libc::SCM_TIMESTAMPNS)
            .map(|c| libc::CMSG_DATA(c).cast::<libc::timespec>().read_unaligned())
    };
    let age = stamp.and_then(|stamp| {
        let since_epoch = Duration::new(stamp.tv_sec.try_into().ok()?, stamp.tv_nsec as u32);
        SystemTime::UNIX_EPOCH.checked_add(since_epoch)?.elapsed().ok()
    });
    Ok((read, age.map_or(0, |age| age.as_nanos() as Nanos)))
}

/// The least round trip that the kernel has seen on this socket.
pub fn path_rtt(stream: &TcpStream) -> Option<Nanos> {
    // `tcpi_min_rtt`, counted in words. The C libraries' `tcp_info` ends before it.
    const MIN_RTT: usize = 37;
    let mut info = [0u32; MIN_RTT + 1];
    let mut size = size_of_val(&info) as libc::socklen_t;
    let (socket, value) = (stream.as_raw_fd(), info.as_mut_ptr().cast());
    // SAFETY: `value` points to `size` bytes.
    checked(unsafe {
        libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, value, &raw mut size)
    })
    .ok()?;
    Some(info[MIN_RTT]).filter(|us| !matches!(*us, 0 | u32::MAX)).map(|us| Nanos::from(us) * 1000)
}

/// Bytes written that the peer has not acknowledged.
pub fn unsent(stream: &TcpStream) -> Option<usize> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int.
    checked(unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) }).ok()?;
    bytes.try_into().ok()
}
