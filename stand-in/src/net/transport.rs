//! The socket, and TLS over it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use sqlhop_net::platform::wait_readable;
use sqlhop_net::tls::{Channel, is_record};

use super::invalid;

const READ_SIZE: usize = 16 << 10;

pub struct Transport {
    socket: Arc<TcpStream>,
    pub tls: Option<Channel>,
    /// TLS ends at the first plain packet, or with the login message.
    pub login_only: bool,
    outgoing: Vec<u8>,
}

impl Transport {
    pub fn new(socket: Arc<TcpStream>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { socket, tls: None, login_only: false, outgoing: Vec::new() })
    }

    pub fn first_byte(&mut self, timeout: Duration) -> io::Result<u8> {
        let mut first = [0];
        if !wait_readable(&self.socket, timeout)? {
            return Err(ErrorKind::TimedOut.into());
        }
        self.socket.peek(&mut first).map(|_| first[0])
    }

    /// Appends what arrives within `wait`, if anything does. The end of the stream is an error.
    pub fn receive(&mut self, plain: &mut Vec<u8>, wait: Option<Duration>) -> io::Result<()> {
        if let Some(wait) = wait
            && !wait_readable(&self.socket, wait)?
        {
            return Ok(());
        }
        let mut buffer = [0; READ_SIZE];
        let read = (&*self.socket).read(&mut buffer);
        let mut input = match read.as_ref().map_err(io::Error::kind) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(&len) => &buffer[..len],
            Err(ErrorKind::Interrupted) => {
                return Ok(());
            }
            Err(_) => return read.map(drop),
        };
        while let (Some(tls), [first, ..]) = (&mut self.tls, input) {
            if self.login_only
                && !tls.is_handshaking()
                && !tls.is_mid_record()
                && !is_record(*first)
            {
                self.tls = None;
                break;
            }
            let received = tls.receive(&mut input, plain);
            tls.flush(&mut self.outgoing);
            received.map_err(invalid).inspect_err(|_| _ = self.flush())?;
        }
        plain.extend(input);
        self.flush()
    }

    /// Queues one packet, given in two parts.
    pub fn put(&mut self, head: &[u8], body: &[u8]) {
        match &mut self.tls {
            Some(tls) => tls.send(&[head, body].concat(), &mut self.outgoing),
            None => [head, body].iter().for_each(|part| self.outgoing.extend(*part)),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = (&*self.socket).write_all(&self.outgoing);
        self.outgoing.clear();
        written
    }
}
