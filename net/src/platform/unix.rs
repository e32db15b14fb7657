//! What Linux and macOS have in common.

use std::ffi::CStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Raises the limit on open files as far as an ordinary user may.
pub fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to one `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            // macOS calls its hard limit infinite, and refuses more than its OPEN_MAX.
            let most = if cfg!(target_os = "macos") { 10_240 } else { 1 << 17 };
            limit.rlim_cur = limit.rlim_max.min(most).max(limit.rlim_cur);
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

/// Whether the process or the system has no descriptor left.
pub fn is_out_of_files(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// This machine's.
pub fn host_name() -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the call writes no more than the length that it is given.
    (unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) } == 0).then_some(())?;
    Some(CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?.into())
}

/// Whether a Ctrl-C at the terminal reaches this process, and so its children as well.
pub fn is_in_foreground() -> bool {
    // SAFETY: the calls take no pointer.
    (0..3).any(|stream| unsafe { libc::tcgetpgrp(stream) == libc::getpgrp() })
}

/// Asks a child to end.
pub fn terminate(child: &mut tokio::process::Child) {
    if let Some(id) = child.id().and_then(|id| id.try_into().ok()) {
        // SAFETY: the call takes no pointer. The child has not been reaped, so the id is its own.
        unsafe { libc::kill(id, libc::SIGTERM) };
    }
}

/// A child's status as a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}
