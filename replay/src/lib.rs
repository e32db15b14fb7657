//! What would happen: the plan of a capture, simulated or run on a server.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod advice;
pub mod estate;
mod executor;
pub mod forecast;
pub mod live;
pub mod plan;
pub mod sign_off;
mod simulate;
pub mod workload;
