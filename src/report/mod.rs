//! What `report` and `replay` say: one model, with text and JSON as views of it.

mod about;
mod calibration;
mod explain;
pub mod figures;
mod hop_cost;
mod inputs;
mod limits;
pub mod model;
mod notes;
pub mod phrases;
pub mod queueing;
mod sections;
pub mod server_side;
pub mod trace;
pub mod usage;
mod verdict;
mod view;

pub use hop_cost::hop_cost;
pub use inputs::Inputs;
pub use limits::{Limits, parse_slowdown};
pub use model::{DEFAULT_TOP, Replay, Report};
pub use view::{render, render_replay, run_table};
