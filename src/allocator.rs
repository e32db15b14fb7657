//! The program's allocator.
//!
//! Importing and recording hand each request from one thread to the next, which frees it. Under
//! glibc's allocator those threads wait for one another's locks, and an import takes twice the CPU.

use std::ffi::c_long;

use mimalloc::{MiMalloc, option_set, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// How long freed memory is kept for reuse, in milliseconds. The default of a second lets one stage
/// of a report's memory add to the next one's.
const PURGE_DELAY: c_long = 50;

/// Keeps the resident memory near what is in use.
///
/// Huge pages would treble an idle proxy's, so the crate's `no_thp` feature asks for none. Its
/// option of that name would also take them from the job that `sqlhop proxy` is measuring.
pub fn tune() {
    option_set(sys::mi_option_purge_delay, PURGE_DELAY);
}
