//! Starts a stand-in, accepts its connections, and lets its owner look inside.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use sqlhop_net::tls::{Identity, TlsError};

use crate::store::{self, Rows, Store, lock};
use crate::{Counters, Login, Options, Server, locks, net};

/// Room for the deepest statement in the deepest procedure. Little of it is ever touched.
const STACK_SIZE: usize = 32 << 20;
const BACKLOG: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "the stand-in cannot listen on {address} ({cause}); choose another address with --listen"
    )]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("the stand-in cannot open its database ({0})")]
    Store(#[from] rusqlite::Error),
}

/// A running stand-in. It has threads of its own, needs no runtime, and stops when dropped.
pub struct StandIn {
    pub(crate) server: Arc<Server>,
    address: SocketAddr,
    acceptor: Option<JoinHandle<()>>,
}

impl StandIn {
    pub fn start(options: Options) -> Result<Self, StartError> {
        let failed = |cause| StartError::Listen { address: options.listen, cause };
        let listener = listen(options.listen).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let server = Arc::new(Server {
            identity: options.identity.clone().map_or_else(|| Identity::generate(&[]), Ok)?,
            store: Mutex::new(Store::new()?),
            catalog: Mutex::default(),
            locks: locks::Locks::default(),
            counters: Mutex::default(),
            logins: Mutex::default(),
            sockets: Mutex::default(),
            commit_latency: AtomicU64::new(options.commit_latency.as_nanos() as u64),
            serial: AtomicU64::new(fastrand::u64(1..1 << 62)),
            stopping: AtomicBool::new(false),
            options: options.clone(),
        });
        let shared = server.clone();
        let thread = thread::Builder::new().name("stand-in".into());
        let acceptor = thread.spawn(move || accept(&shared, &listener)).map_err(failed)?;
        Ok(Self { server, address, acceptor: Some(acceptor) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn identity(&self) -> &Identity {
        &self.server.identity
    }

    /// An ADO.NET connection string that trusts the certificate and leaves `Encrypt` unsaid.
    pub fn connection_string(&self) -> String {
        self.connection_string_via(self.reachable())
    }

    /// The same, for a proxy in front of it.
    pub fn connection_string_via(&self, address: SocketAddr) -> String {
        let (host, port, Options { user, password, .. }) =
            (address.ip(), address.port(), &self.server.options);
        format!(
            "Server={host},{port};User Id={user};Password={password};TrustServerCertificate=true"
        )
    }

    pub fn set_commit_latency(&self, latency: Duration) {
        self.server.commit_latency.store(latency.as_nanos() as u64, Relaxed);
    }

    pub fn counters(&self) -> Counters {
        *lock(&self.server.counters)
    }

    /// A connection's transaction has been rolled back by the time that it leaves this count.
    pub fn open_connections(&self) -> usize {
        lock(&self.server.sockets).len()
    }

    /// Sessions that are waiting for a lock.
    pub fn blocked(&self) -> usize {
        self.server.locks.waiting()
    }

    /// The latest accepted logins, oldest first.
    pub fn logins(&self) -> Vec<Login> {
        lock(&self.server.logins).iter().cloned().collect()
    }

    /// Every table but the `#temp` ones, by `database.table` in lower case.
    pub fn contents(&self) -> BTreeMap<String, Rows> {
        let named = |((database, name), table): (&(String, String), &Arc<store::Table>)| {
            (format!("{database}.{name}"), table.clone())
        };
        let tables: Vec<_> = lock(&self.server.catalog).tables().map(named).collect();
        let store = lock(&self.server.store);
        let dump = |(name, table): (String, Arc<store::Table>)| {
            let mut rows =
                store.dump(&table).unwrap_or_else(|error| vec![vec![Some(error.message)]]);
            rows.sort();
            (name, rows)
        };
        tables.into_iter().map(dump).collect()
    }

    /// Closes every connection, and gives their open transactions a few seconds to roll back.
    pub fn disconnect_all(&self) {
        self.shut_sockets();
        let deadline = Instant::now() + Duration::from_secs(5);
        while self.open_connections() > 0 && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn shut_sockets(&self) {
        lock(&self.server.sockets).values().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    /// Closes the listener and every connection.
    pub fn stop(self) {}

    fn reachable(&self) -> SocketAddr {
        match self.address {
            address if !address.ip().is_unspecified() => address,
            SocketAddr::V4(address) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            SocketAddr::V6(address) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.server.stopping.store(true, Relaxed);
        // Nothing else wakes a thread that waits in `accept`.
        if TcpStream::connect_timeout(&self.reachable(), Duration::from_secs(5)).is_ok() {
            _ = self.acceptor.take().map(JoinHandle::join);
        }
        self.shut_sockets();
    }
}

/// As `TcpListener::bind`, with room for hundreds of clients that connect at once.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    socket2::SockRef::from(&listener).listen(BACKLOG)?;
    Ok(listener)
}

fn accept(server: &Arc<Server>, listener: &TcpListener) {
    for (socket, number) in listener.incoming().zip(0u64..) {
        if server.stopping.load(Relaxed) {
            return;
        }
        let Ok(socket) = socket.map(Arc::new) else {
            // Out of descriptors, most likely, until a connection closes.
            thread::sleep(Duration::from_millis(50));
            continue;
        };
        lock(&server.counters).connections += 1;
        lock(&server.sockets).insert(number, socket.clone());
        let entry = Entry { server: server.clone(), number };
        let spid = (51 + number % 32_000) as u16;
        _ = thread::Builder::new().name("stand-in".into()).stack_size(STACK_SIZE).spawn(
            move || match net::serve(&entry.server, socket, spid) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::debug!("the stand-in closed connection {}: {error}", entry.number);
                }
                _ => {}
            },
        );
    }
}

/// Closes a connection's socket, however its thread ends or fails to start.
struct Entry {
    server: Arc<Server>,
    number: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        lock(&self.server.sockets).remove(&self.number);
    }
}
