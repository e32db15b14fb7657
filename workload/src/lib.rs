//! What the applications did: their steps, pages and loops, and what starts each.
//!
//! ```text
//! capture ──read once──▶ steps ──▶ pages ──▶ kinds ──▶ sources
//! ```
//! `docs/model.md` explains the method. This crate is internal to sqlhop: its items change without
//! notice.

mod alongside;
mod application;
mod batch;
pub mod census;
mod chance;
mod clock;
pub mod executor;
mod flush;
pub mod framework;
mod full;
mod largest_first;
mod limit;
mod logged;
pub mod loops;
mod model;
mod naming;
mod options;
mod overlap;
mod pages;
pub mod patterns;
mod pauses;
mod places;
pub mod plan;
mod pool_default;
mod pools;
mod reading;
mod repeats;
mod roster;
pub mod rough;
mod routes;
mod scatter;
pub mod server;
pub mod server_side;
mod sources;
mod start_up;
mod sums;
pub mod table;
mod waits;
pub mod web_log;
mod workload;

pub use application::Application;
pub use chance::{is_sampled, quantile};
pub use largest_first::largest_first;
pub use logged::LogFit;
pub use model::{Finding, Model, PoolSize, Source};
pub use naming::{Filter, Naming, Selector, matches};
pub use options::{Changed, Hint, Options, PerApplication};
pub use overlap::Overlap;
pub use pages::{Kind, NamedBy};
pub use pools::{Pool, chance_of_waiting};
pub use reading::Reading;
pub use scatter::Scatter;
pub use workload::{Capture, Workload};
