//! Connects to the first of several addresses that answers.
//!
//! An availability group's listener has an address in each subnet, and all but one are silent, so
//! the attempts overlap (RFC 8305).

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

const STAGGER: Duration = Duration::from_millis(250);

pub(super) fn first(addresses: &[SocketAddr], timeout: Duration) -> io::Result<TcpStream> {
    let mut poll = Poll::new()?;
    let mut events = Events::with_capacity(16);
    let mut untried = addresses.iter();
    let mut attempts: Vec<Option<TcpStream>> = Vec::new();
    let mut failure = io::Error::new(io::ErrorKind::NotFound, "it has no address");
    let started = Instant::now();
    loop {
        match untried.next().map(|&address| TcpStream::connect(address)) {
            Some(Ok(mut stream)) => {
                poll.registry().register(&mut stream, Token(attempts.len()), Interest::WRITABLE)?;
                attempts.push(Some(stream));
            }
            Some(Err(error)) => {
                failure = error;
                continue;
            }
            None if attempts.iter().all(Option::is_none) => return Err(failure),
            None => {}
        }
        let left = timeout.checked_sub(started.elapsed()).ok_or(io::ErrorKind::TimedOut)?;
        match poll.poll(&mut events, Some(left.min(STAGGER))) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for event in &events {
            let attempt = &mut attempts[event.token().0];
            if let Some(error) = attempt.as_ref().and_then(|s| s.take_error().unwrap_or_else(Some))
            {
                (failure, *attempt) = (error, None);
            } else if let Some(mut stream) = attempt.take_if(|s| s.peer_addr().is_ok()) {
                poll.registry().deregister(&mut stream)?;
                crate::platform::tune(&stream);
                return Ok(stream);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use socket2::{Domain, Socket, Type};

    use super::*;

    #[test]
    fn an_address_that_refuses_is_passed_over() {
        let open = TcpListener::bind("127.0.0.1:0").unwrap();
        let closed = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        closed.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let both = [closed.local_addr().unwrap().as_socket().unwrap(), open.local_addr().unwrap()];
        let stream = first(&both, Duration::from_secs(30)).unwrap();
        assert_eq!(stream.peer_addr().unwrap(), both[1]);
        assert!(first(&both[..1], Duration::from_secs(3)).is_err());
    }
}
