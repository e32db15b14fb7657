//! Moves bytes between sockets, on time.
//!
//! Each worker is a thread with a poller, its share of the connections and a heap of deadlines.
//! With no link, a message costs one wait, one read and one write, and is decoded afterwards.

mod connection;
mod context;
mod lane;
mod side;
mod tap;
mod worker;

pub(crate) use worker::Worker;
