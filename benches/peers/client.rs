//! The load: connections that send a request, read its response whole, and send the next.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use crate::wire::{self, Table};
use crate::{server, tls};

#[derive(Clone, Copy)]
pub enum Request {
    /// One row by key.
    Lookup,
    Scan(Table),
}

impl Request {
    pub fn rows(self) -> u64 {
        match self {
            Self::Lookup => 1,
            Self::Scan(table) => table.rows.into(),
        }
    }

    pub fn response_size(self) -> usize {
        static LOOKUP: LazyLock<usize> = LazyLock::new(|| wire::lookup_response().len());
        match self {
            Self::Lookup => *LOOKUP,
            Self::Scan(table) => server::response(table).len(),
        }
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    buffer: Vec<u8>,
    key: u32,
}

impl Connection {
    pub async fn log_in(address: SocketAddr, tls: Option<TlsConnector>) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let key = u32::from(socket.local_addr()?.port());
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(tls.connect(tls::NAME.try_into()?, socket).await?),
            None => Box::new(socket),
        };
        let mut connection = Self { stream, buffer: vec![0; 256 << 10], key };
        connection.exchange(&wire::prelogin(wire::PRELOGIN)).await.context("PRELOGIN")?;
        let size = connection.exchange(&wire::login()).await.context("LOGIN7")?;
        ensure!(connection.buffer[..size] == wire::login_response(), "the login was refused");
        Ok(connection)
    }

    /// Repeats the request until `end`, and at least once. Returns the time that each took.
    pub async fn repeat(&mut self, request: Request, end: Instant) -> Result<Vec<Duration>> {
        let mut message = match request {
            Request::Lookup => wire::lookup(),
            Request::Scan(table) => table.query(),
        };
        let expected = request.response_size();
        let mut times = Vec::new();
        loop {
            if let (Request::Lookup, Some(value)) = (request, message.last_chunk_mut()) {
                // Scattered keys, so that the capture's compressor has real work.
                self.key = self.key.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                *value = self.key.to_le_bytes();
            }
            let start = Instant::now();
            let size = self.exchange(&message).await?;
            let now = Instant::now();
            ensure!(size == expected, "{size} bytes arrived in place of {expected}");
            times.push(now - start);
            if now >= end {
                return Ok(times);
            }
        }
    }

    async fn exchange(&mut self, message: &[u8]) -> Result<usize> {
        self.stream.write_all(message).await?;
        self.stream.flush().await?;
        Ok(wire::read_message(&mut self.stream, &mut self.buffer).await?)
    }
}

/// Runs `repeat` on every connection at once, and hands the connections back.
pub async fn repeat_on_all(
    connections: &mut Vec<Connection>,
    request: Request,
    end: Instant,
) -> Result<Vec<Duration>> {
    let mut tasks = JoinSet::new();
    for mut connection in connections.drain(..) {
        tasks.spawn(async move { (connection.repeat(request, end).await, connection) });
    }
    let mut all = Vec::new();
    for (times, connection) in tasks.join_all().await {
        all.extend(times?);
        connections.push(connection);
    }
    Ok(all)
}
