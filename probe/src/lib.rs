//! Measures a server and the path to it, as an application meets them.
//!
//! `measure` takes samples; the other modules turn them into figures and read no clock.

pub mod driver;
mod findings;
mod latency;
mod machine;
mod measure;
mod server_stats;
mod throughput;

pub use findings::{Findings, ServerSpeed, Warning};
pub use latency::{Commit, Latency};
pub use machine::Machine;
pub use measure::{Options, run};
pub use server_stats::StatsWatch;
pub use throughput::{Capacity, PARALLEL, Throughput, Transfer};
