//! The demo's workloads, for any server.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod workloads;
