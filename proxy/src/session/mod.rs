//! What the proxy does with a connection's bytes. It owns no socket and reads no clock.
//!
//! A [`Login`] takes a connection through PRELOGIN, TLS and LOGIN7, which is where all edits are
//! made. After that, bytes pass as they are, or through a [`Tunnel`] if they are encrypted.

mod keys;
mod login;
mod peer;
mod reply;
mod tunnel;

use sqlhop_capture::record::{Direction, Encryption};
use sqlhop_tds::token::Routing;

pub(crate) use keys::Keys;
pub(crate) use login::{Login, Waiting};
pub(crate) use tunnel::Tunnel;

use crate::Warning;
use sqlhop_net::address::Address;

/// Where a listener's connections go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub address: Address,
    /// The server's name for SNI, its certificate and LOGIN7, where it is not the one dialled.
    pub name: Option<String>,
    /// The redirects that led here.
    pub hops: u8,
}

/// What a step of a login asks of its connection.
pub(crate) struct Effects<'a> {
    /// Opens a way through the proxy to a redirect's target, and says where that way begins.
    pub reroute: &'a dyn Fn(&Routing) -> Result<Routing, Warning>,
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
    pub seen: Vec<Seen>,
    pub warnings: Vec<Warning>,
    pub dial: bool,
    /// The server has no more part in this connection.
    pub drop_server: bool,
    /// Close the connection once `to_client` is delivered.
    pub close: bool,
}

impl<'a> Effects<'a> {
    pub fn new(reroute: &'a dyn Fn(&Routing) -> Result<Routing, Warning>) -> Self {
        Self {
            reroute,
            to_server: Vec::new(),
            to_client: Vec::new(),
            seen: Vec::new(),
            warnings: Vec::new(),
            dial: false,
            drop_server: false,
            close: false,
        }
    }
}

/// What the tracker is to be told.
pub(crate) enum Seen {
    Stream(Direction, Vec<u8>),
    /// Bytes of the handshake with the client.
    Handshake(Direction, usize),
    Encryption(Encryption),
}
