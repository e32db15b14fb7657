//! Keeps a redirected client behind the proxy.
//!
//! A client that follows a redirect says nothing of where it was sent until TLS is up on both
//! legs, so each target gets a port of its own.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::ops::RangeInclusive;
use std::sync::Mutex;

use sqlhop_capture::record::Nanos;
use sqlhop_net::address::Address;
use sqlhop_tds::token::Routing;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tracing::debug;

use super::listen;
use super::mail::Errand;
use crate::config::Config;
use crate::lock::lock;
use crate::session::Target;
use crate::warning::{MAX_HOPS, Warning};

/// Past this many targets, the one that was least recently redirected to loses its port.
const MAX_ROUTES: usize = 64;

pub(crate) struct Routes {
    /// The proxy's main port.
    main: SocketAddr,
    errands: UnboundedSender<Errand>,
    advertise: Option<String>,
    ports: RangeInclusive<u16>,
    open: Mutex<HashMap<Target, Route>>,
}

struct Route {
    port: u16,
    used: Nanos,
    /// Dropping it ends the listener.
    _alive: oneshot::Sender<()>,
}

impl Routes {
    pub fn new(config: &Config, main: SocketAddr, errands: UnboundedSender<Errand>) -> Self {
        let ports = config.redirect_ports.clone().unwrap_or(0..=0);
        Self { main, errands, advertise: config.advertise.clone(), ports, open: Mutex::default() }
    }

    fn bind(&self) -> io::Result<TcpListener> {
        let free =
            self.ports.clone().map(|port| listen::bind(SocketAddr::new(self.main.ip(), port)));
        free.into_iter().find_map(Result::ok).ok_or_else(|| io::Error::other("no port is free"))
    }

    /// What to tell a client, which reached the proxy at `local`, in place of `routing`.
    pub fn reroute(
        &self,
        routing: &Routing,
        from: &Target,
        local: Option<SocketAddr>,
        now: Nanos,
    ) -> Result<Routing, Warning> {
        if from.hops >= MAX_HOPS {
            return Err(Warning::TooManyHops);
        }
        let failed = |cause: String| Warning::Redirect { server: routing.server.clone(), cause };
        let address = Address::routed(routing).map_err(|error| failed(error.to_string()))?;
        let target = Target { address, name: None, hops: from.hops + 1 };
        let port = self.port_for(target, now).map_err(|error| failed(error.to_string()))?;
        let dialled = || local.unwrap_or(self.main).ip().to_canonical().to_string();
        let server = self.advertise.clone().unwrap_or_else(dialled);
        debug!(to = ?routing.server, routing.port, "redirected, by way of the proxy's port {port}");
        Ok(Routing { server, port, database: routing.database.clone() })
    }

    fn port_for(&self, target: Target, now: Nanos) -> io::Result<u16> {
        let mut open = lock(&self.open);
        if let Some(route) = open.get_mut(&target) {
            route.used = now;
            return Ok(route.port);
        }
        let listener = self.bind();
        // With the range used up, the port that this frees serves the client's next attempt.
        if open.len() >= MAX_ROUTES || listener.is_err() {
            let oldest = open.values().map(|route| route.used).min();
            open.retain(|_, route| Some(route.used) != oldest);
        }
        let listener = listener?;
        let port = listener.local_addr()?.port();
        let (_alive, retired) = oneshot::channel();
        open.insert(target.clone(), Route { port, used: now, _alive });
        let _ = self.errands.send(Errand::Listen { listener, target, retired });
        Ok(port)
    }
}
