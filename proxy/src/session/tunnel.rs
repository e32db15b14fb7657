//! Two TLS connections, back to back.

use sqlhop_capture::record::Direction;
use sqlhop_net::tls::Channel;

pub(crate) struct Tunnel {
    pub(super) client: Channel,
    pub(super) server: Channel,
}

impl Tunnel {
    /// Appends the contents of `input` to `plain`, and the same, encrypted anew, to `wire`. Each
    /// record stays one record, so the receiver meets the sizes that the sender chose.
    pub fn relay(
        &mut self,
        direction: Direction,
        input: &[u8],
        plain: &mut Vec<u8>,
        wire: &mut Vec<u8>,
    ) -> Result<(), rustls::Error> {
        match direction {
            Direction::ToServer => relay(&mut self.client, &mut self.server, input, plain, wire),
            Direction::ToClient => relay(&mut self.server, &mut self.client, input, plain, wire),
        }
    }
}

pub(super) fn relay(
    from: &mut Channel,
    to: &mut Channel,
    mut input: &[u8],
    plain: &mut Vec<u8>,
    wire: &mut Vec<u8>,
) -> Result<(), rustls::Error> {
    while !input.is_empty() && !from.peer_closed() {
        let start = plain.len();
        from.receive(&mut input, plain)?;
        to.send(&plain[start..], wire);
        if from.peer_closed() {
            to.close(wire);
        }
    }
    Ok(())
}
