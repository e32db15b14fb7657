//! A connection, from its first byte to its close, on a thread of its own.

mod authentication;
mod login;
mod ntlm;
mod smp;
mod transport;
mod wire;

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use sqlhop_tds::packet::{PacketType, status};
use sqlhop_tds::token::{Done, id};

use super::Server;
use super::engine::{Reply, Session};
use super::store::lock;
use wire::Wire;

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

pub(super) fn serve(server: &Arc<Server>, socket: Arc<TcpStream>, spid: u16) -> io::Result<()> {
    let mut wire = Wire::new(socket, spid)?;
    let Some((who, version)) = login::admit(server, &mut wire)? else { return Ok(()) };
    let mut session = Session::new(server.clone(), who);
    loop {
        let message = wire.next_message()?;
        {
            let counters = &mut *lock(&server.counters);
            *match message.kind {
                PacketType::BATCH => &mut counters.batches,
                PacketType::RPC => &mut counters.rpcs,
                PacketType::TRANSACTION => &mut counters.transaction_requests,
                PacketType::BULK => &mut counters.bulk_loads,
                PacketType::ATTENTION => &mut counters.attentions,
                _ => return Err(invalid("a packet that is no request")),
            } += 1;
        }
        let mut reply = Reply::new(&mut wire, version);
        match message.kind {
            // A cancelled request has had its own last DONE by now (MS-TDS 2.2.1.7).
            PacketType::ATTENTION => reply.done(id::DONE, Done::ATTENTION, 0, 0),
            _ if message.status & status::IGNORE != 0 => reply.done(id::DONE, Done::ERROR, 0, 0),
            kind => session.request(kind, message.status, &message.payload, &mut reply),
        }
        if reply.rows + reply.errors > 0 {
            let mut counters = lock(&server.counters);
            counters.rows += reply.rows;
            counters.errors += reply.errors;
        }
        let tokens = reply.finish();
        wire.finish(tokens)?;
    }
}
