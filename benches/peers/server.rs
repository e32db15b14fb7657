//! A TDS server that does no work: every response is built once and then only written.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock, mpsc};
use std::{fs, io, thread};

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::wire::{self, Table};

const TLS_HANDSHAKE: u8 = 0x16;

pub struct Server {
    pub address: SocketAddr,
    /// The `/proc` folder of its only thread.
    pub task: PathBuf,
}

/// Serves plain TDS 7.4 and TDS 8.0 until the process ends.
pub fn start(address: SocketAddr, tls: TlsAcceptor) -> Result<Server> {
    let runtime = crate::runtime()?;
    let listener = runtime.block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind(address)?;
        socket.listen(1024)
    })?;
    let address = listener.local_addr()?;
    let (send_task, task) = mpsc::channel();
    thread::spawn(move || {
        _ = send_task.send(fs::canonicalize("/proc/thread-self"));
        runtime.block_on(async {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(accept(socket, tls.clone()));
            }
        });
    });
    Ok(Server { address, task: task.recv()?? })
}

/// The bytes that answer a table's query.
pub fn response(table: Table) -> &'static [u8] {
    static BUILT: [OnceLock<Vec<u8>>; Table::ALL.len()] = [const { OnceLock::new() }; _];
    let index = Table::ALL.iter().position(|known| *known == table);
    BUILT[index.expect("every table is in ALL")].get_or_init(|| table.response())
}

async fn accept(socket: TcpStream, tls: TlsAcceptor) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut first = [0];
    socket.peek(&mut first).await?;
    if first[0] == TLS_HANDSHAKE {
        answer(tls.accept(socket).await?).await
    } else {
        answer(socket).await
    }
}

async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    static PRELOGIN: LazyLock<Vec<u8>> = LazyLock::new(|| wire::prelogin(wire::RESPONSE));
    static LOGIN: LazyLock<Vec<u8>> = LazyLock::new(wire::login_response);
    static LOOKUP: LazyLock<Vec<u8>> = LazyLock::new(wire::lookup_response);
    let mut buffer = vec![0; 4096];
    loop {
        let size = wire::read_message(&mut stream, &mut buffer).await?;
        let reply: &[u8] = match buffer[0] {
            wire::PRELOGIN => &PRELOGIN,
            wire::LOGIN7 => &LOGIN,
            wire::RPC => &LOOKUP,
            _ => {
                let table = Table::ALL.into_iter().find(|table| table.query() == buffer[..size]);
                response(table.ok_or_else(|| io::Error::other("an unknown query"))?)
            }
        };
        stream.write_all(reply).await?;
        stream.flush().await?;
    }
}
