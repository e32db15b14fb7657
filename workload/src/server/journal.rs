//! Every request of a recording, as the server met it.
//!
//! Whether a read matters is known only when the reading ends, since its row may be held at any
//! later time. So all are kept, in a spool.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::Nanos;

use crate::table::{Few, Spool, Store};

/// A request, as the server met it.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(super) struct Request {
    pub step: u64,
    pub peer: u32,
    /// Numbers its first call's pattern. `None` if it waits by design, and so needs no core.
    pub pattern: Option<u32>,
    pub asked: Nanos,
    pub duration: Nanos,
    /// The step in which its session last came to hold anything, or else its own.
    pub owner: u64,
    pub touches: Few<Touch>,
}

/// A request's wish for one lock.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(super) struct Touch {
    /// Numbers a [`Use`](super::catalogue::Use).
    pub usage: u32,
    /// As [`Lock::key`](sqlhop_capture::record::Lock::key).
    pub key: u64,
    /// Numbers its [`Tenure`](super::sessions::Tenure), if the lock outlasts the request.
    pub tenure: Option<u32>,
}

/// Nearly in the order of their answers.
pub(super) struct Journal {
    requests: Spool<Request>,
    /// By block of the spool: no request of an earlier one was answered after this.
    earlier_ends: Vec<Nanos>,
    end: Nanos,
}

impl Request {
    pub fn answered(&self) -> Nanos {
        self.asked + self.duration
    }
}

impl Journal {
    pub fn new(store: &Store) -> Self {
        Self { requests: Spool::new(store), earlier_ends: Vec::new(), end: 0 }
    }

    pub fn push(&mut self, request: Request) {
        self.earlier_ends.resize(self.requests.block_count(), self.end);
        self.end = self.end.max(request.answered());
        self.requests.push(request);
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// In the order that they were pushed.
    pub fn requests(&self) -> impl Iterator<Item = Request> {
        self.requests.blocks().flatten()
    }

    /// A few at a time from the last, each few with the latest answer of all that are still to come.
    pub fn backwards(&self) -> impl Iterator<Item = (Vec<Request>, Nanos)> {
        let blocks = self.earlier_ends.iter().enumerate().rev();
        blocks.map(|(block, &earlier_end)| (self.requests.block(block), earlier_end))
    }
}
