//! The chain of steps that leads to a step: each waited for the one before.

use sqlhop_capture::record::ConnId;

/// A chain names this many of its connections.
const NAMED: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Chain {
    pub requests: u64,
    pub logins: u64,
    /// How often it went from one connection to another.
    pub handovers: u64,
    connections: [ConnId; NAMED],
    named: u8,
    /// It used more connections than it names.
    pub more: bool,
    last: Option<ConnId>,
}

impl Chain {
    /// In order of first use.
    pub fn connections(&self) -> &[ConnId] {
        &self.connections[..self.named.into()]
    }

    pub(super) fn extend(&mut self, conn: ConnId, request: bool, login: bool) {
        self.requests += u64::from(request);
        self.logins += u64::from(login);
        match self.last.replace(conn) {
            Some(last) if last == conn => return,
            last => self.handovers += u64::from(last.is_some()),
        }
        if self.connections().contains(&conn) {
            return;
        }
        match self.connections.get_mut(usize::from(self.named)) {
            Some(slot) => (*slot, self.named) = (conn, self.named + 1),
            None => self.more = true,
        }
    }
}
