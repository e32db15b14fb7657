//! Runs a workload on a virtual clock. A scenario is a pure function of the workload, so any number
//! run side by side.
//!
//! A `course` has the steps as legs. A `lane` gives them to the executor, with a simulated link
//! (`path`) and `server` where live replay has real ones. Times are nanoseconds from the run's start.

mod batching;
mod blocking;
mod cast;
mod course;
mod lane;
mod leg;
mod path;
mod playback;
mod relief;
mod route;
mod scenario;
mod server;
mod shelf;
mod stage;
mod timeouts;
mod timing;
mod together;
mod traced;
mod transfer;

pub use batching::Batching;
pub use blocking::{Blocker, Deadlock};
pub use cast::casts;
pub use course::{Course, Track};
pub use leg::Leg;
pub use path::Path;
pub use relief::{Changes, Relief, Spared};
pub use route::Route;
pub use scenario::{Edge, Scenario, Today, Tuning, Variant, Waking};
pub use server::Contention;
pub use stage::{Stage, Watcher};
pub use timing::{Latency, Seen, Timing};
