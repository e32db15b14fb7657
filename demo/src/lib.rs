//! The demo: scenarios that run real jobs through the proxy, and the workloads that they run.
//!
//! This crate is internal to sqlhop: its items change without notice.

mod bench;
mod error;
pub mod outcome;
pub mod scenarios;
pub mod workloads;

pub use bench::{Bench, Progress, Setting};
pub use error::DemoError;
