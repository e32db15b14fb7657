//! Flags that several commands share.

mod link;
mod server;
mod workload;

pub use link::LinkArgs;
pub use server::ServerArgs;
pub use workload::WorkloadArgs;
