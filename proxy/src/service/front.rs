//! The thread that accepts connections, and does for the workers what could hold them up.

use std::future::poll_fn;
use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use sqlhop_net::address::DialError;
use sqlhop_net::platform;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tracing::{debug, debug_span};

use crate::Warning;
use crate::lock::lock;
use crate::session::Target;
use crate::shared::{Accepted, Errand, Job, Mailbox, Permit, Pulse, Shared};

/// Past the limit, this many connections at a time are told why. The rest are just closed.
const MAX_REFUSING: usize = 64;
const PAUSE: Duration = Duration::from_millis(50);
const TIMEKEEPING: Duration = Duration::from_secs(1);

pub(super) struct Front {
    runtime: Runtime,
    door: Arc<Door>,
}

struct Door {
    shared: Arc<Shared>,
    workers: Vec<Mailbox>,
    /// A descriptor to give up when there are none, so that a client can be told so.
    spare: Mutex<Option<UdpSocket>>,
}

impl Front {
    pub fn new(shared: Arc<Shared>, workers: Vec<Mailbox>) -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_name("dial").build()?;
        Ok(Self { runtime, door: Arc::new(Door { shared, workers, spare: Mutex::new(spare()) }) })
    }

    /// The task starts with [`Self::run`], and ends with it.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task);
    }

    pub fn run(
        self,
        listener: TcpListener,
        target: Target,
        mut errands: mpsc::UnboundedReceiver<Errand>,
    ) {
        let Self { runtime, door } = self;
        runtime.spawn(door.clone().serve(listener, target));
        runtime.spawn(watch_for_stalls(door.shared.clone()));
        let shared = door.shared.clone();
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(TIMEKEEPING).await;
                shared.record_timekeeping();
            }
        });
        let timeout = Duration::from_nanos(door.shared.login_timeout);
        runtime.block_on(async {
            loop {
                match errands.recv().await {
                    Some(Errand::Dial { target, reply, slot, id, span }) => {
                        let dial = move || Job::Dialled {
                            slot,
                            id,
                            result: span.in_scope(|| dial(&target, timeout)),
                        };
                        tokio::task::spawn_blocking(move || reply.post(dial()));
                    }
                    Some(Errand::Listen { listener, target, retired }) => {
                        let serve = door.clone().serve(listener, target);
                        tokio::spawn(async {
                            tokio::select! { () = serve => {}, _ = retired => {} }
                        });
                    }
                    Some(Errand::Stop) | None => return,
                }
            }
        });
        // A look-up that hangs must not hold up the stop.
        runtime.shutdown_background();
    }
}

async fn watch_for_stalls(shared: Arc<Shared>) {
    let mut pulse = Pulse::default();
    loop {
        if let Some((from, to)) = pulse.beat(shared.now(), shared.traffic()) {
            shared.stalled(from, to);
        }
        tokio::time::sleep(Duration::from_nanos(Pulse::PERIOD)).await;
    }
}

fn dial(target: &Target, timeout: Duration) -> Result<(mio::net::TcpStream, u64), DialError> {
    let found = target.address.resolve()?;
    let started = Instant::now();
    let socket = target.address.connect_among(&found, timeout)?;
    Ok((socket, started.elapsed().as_nanos() as u64))
}

fn spare() -> Option<UdpSocket> {
    Socket::new(Domain::IPV4, Type::DGRAM, None).ok().map(Into::into)
}

impl Door {
    async fn serve(self: Arc<Self>, listener: TcpListener, target: Target) {
        let listener = match tokio::net::TcpListener::from_std(listener) {
            Ok(listener) => listener,
            Err(error) => return self.shared.warn(Warning::Accept(error)),
        };
        let target = Arc::new(target);
        loop {
            let accepted = poll_fn(|cx| self.poll_accept(&listener, cx)).await;
            match accepted.and_then(|(socket, from)| Ok((socket.into_std()?, from))) {
                Ok((socket, client)) => self.admit(socket, client, &target),
                Err(error) if platform::is_out_of_files(&error) => {
                    self.shared.warn(Warning::OutOfFiles);
                    tokio::time::sleep(PAUSE).await;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.shared.warn(Warning::Accept(error));
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    /// Accepts with the spare descriptor if there is no other. Linux reports that there is none
    /// even when nobody waits, so the spare is taken back before a dial can use up its place.
    fn poll_accept(
        &self,
        listener: &tokio::net::TcpListener,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<(tokio::net::TcpStream, SocketAddr)>> {
        let mut accepted = listener.poll_accept(cx);
        if matches!(&accepted, Poll::Ready(Err(error)) if platform::is_out_of_files(error))
            && lock(&self.spare).take().is_some()
        {
            accepted = listener.poll_accept(cx);
        }
        if accepted.is_pending() {
            self.regain_spare();
        }
        accepted
    }

    fn regain_spare(&self) -> bool {
        let mut kept = lock(&self.spare);
        *kept = kept.take().or_else(spare);
        kept.is_some()
    }

    fn admit(&self, socket: std::net::TcpStream, client: SocketAddr, target: &Arc<Target>) {
        let shared = &self.shared;
        let (at, open, limit) =
            (shared.now(), shared.open.all.load(Relaxed), shared.max_connections);
        let refusal = if self.regain_spare() {
            (shared.open.served.load(Relaxed) >= limit).then_some(Warning::ConnectionLimit(limit))
        } else {
            Some(Warning::OutOfFiles)
        };
        if refusal.is_some() {
            shared.refused.fetch_add(1, Relaxed);
        }
        if refusal.is_some() && open >= limit.saturating_add(MAX_REFUSING) {
            return shared.warn(Warning::ConnectionLimit(limit));
        }
        let id = shared.accepted.fetch_add(1, Relaxed) + 1;
        let socket = mio::net::TcpStream::from_std(socket);
        platform::tune(&socket);
        let client = SocketAddr::new(client.ip().to_canonical(), client.port());
        let (target, permit) = (target.clone(), Permit::new(&shared.open, refusal.is_none()));
        let span = debug_span!("connection", id);
        debug!(parent: &span, %client, "accepted");
        let accepted = Accepted { socket, client, at, id, target, refusal, permit, span };
        self.workers[id as usize % self.workers.len()].post(Job::Accepted(Box::new(accepted)));
    }
}
