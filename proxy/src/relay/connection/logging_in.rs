//! What a connection keeps while it logs in.

use std::net::SocketAddr;
use std::sync::Arc;

use sqlhop_capture::record::Nanos;

use crate::relay::context::Context;
use crate::session::{Login, Target};

pub(super) struct LoggingIn {
    pub login: Login,
    /// The login's progress, and since when it has stood there.
    pub step: (u32, Nanos),
    /// When the client's latest bytes arrived, and when they had crossed the link.
    pub arrived: Nanos,
    pub crossed: Nanos,
    pub dialled: bool,
    /// The proxy is answering in the server's place.
    pub alone: bool,
}

impl LoggingIn {
    pub fn new(target: Arc<Target>, client: SocketAddr, at: Nanos, cx: &Context) -> Self {
        let login = Login::new(cx.shared.keys.clone(), target, client);
        Self { login, step: (0, at), arrived: at, crossed: at, dialled: false, alone: false }
    }
}
