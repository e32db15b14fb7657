//! A stand-in server, and workloads for any server.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod probe;
pub mod server;
pub mod workloads;
