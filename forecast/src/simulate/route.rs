//! The connections that some steps go over, one after another.

use bitcode::{Decode, Encode};

/// A route names this many of its connections.
const NAMED: usize = 4;

#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Route {
    /// How often it went from one connection to another.
    pub handovers: u64,
    connections: [u64; NAMED],
    named: u8,
    /// It used more connections than it names.
    pub more: bool,
    last: u64,
}

impl Route {
    pub fn over(connection: u64) -> Self {
        Self { connections: [connection; NAMED], named: 1, last: connection, ..Self::default() }
    }

    /// In order of first use.
    pub fn connections(&self) -> &[u64] {
        &self.connections[..self.named.into()]
    }

    /// Goes on with `next`, which is not empty.
    pub fn extend(&mut self, next: &Self) {
        let moves = self.named > 0 && self.last != next.connections[0];
        self.handovers += u64::from(moves) + next.handovers;
        self.more |= next.more;
        self.last = next.last;
        for &connection in next.connections() {
            if self.connections().contains(&connection) {
                continue;
            }
            match self.connections.get_mut(usize::from(self.named)) {
                Some(slot) => (*slot, self.named) = (connection, self.named + 1),
                None => self.more = true,
            }
        }
    }
}
