//! The stand-in: a TDS server over SQLite, with the T-SQL that the demo and the tests need.
//!
//! `net` makes requests of bytes, `sql` parses them, `engine` runs them, and `compile` turns their
//! queries into SQLite's for `store`.

mod catalog;
mod compile;
mod engine;
mod error;
mod handle;
mod locks;
mod net;
mod options;
mod session;
mod sql;
mod store;
#[cfg(test)]
mod tests;
mod value;

use std::collections::{HashMap, VecDeque};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use sqlhop_net::tls::Identity;

pub use handle::{StandIn, StartError};
pub use options::{Counters, Encryption, Login, Options};
pub use store::Rows;
use store::Store;

/// The name in LOGINACK, in `@@VERSION` and on errors.
pub const NAME: &str = "sqlhop stand-in";
pub const USER: &str = "sqlhop";
pub const PASSWORD: &str = "Standin_4x2";
/// The database of a login that names none. Any other name works too, with tables of its own.
pub const DATABASE: &str = "standin";

const COLLATION_NAME: &str = "SQL_Latin1_General_CP1_CI_AS";

/// What every connection shares.
struct Server {
    options: Options,
    identity: Identity,
    store: Mutex<Store>,
    catalog: Mutex<catalog::Catalog>,
    locks: locks::Locks,
    counters: Mutex<Counters>,
    logins: Mutex<VecDeque<Login>>,
    sockets: Mutex<HashMap<u64, Arc<TcpStream>>>,
    /// In nanoseconds.
    commit_latency: AtomicU64,
    /// Starts anywhere, so that a replay cannot get by with the numbers of an earlier run.
    serial: AtomicU64,
    stopping: AtomicBool,
}

impl Server {
    fn new_handle(&self) -> i32 {
        (self.serial.fetch_add(1, Relaxed) % (1 << 30)) as i32 + 1
    }

    fn new_descriptor(&self) -> u64 {
        self.serial.fetch_add(1, Relaxed)
    }
}
