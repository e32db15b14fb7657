//! Flags that several commands share.

mod filters;
mod link;
mod server;
mod workload;

pub use filters::FilterArgs;
pub use link::LinkArgs;
pub use server::ServerArgs;
pub use workload::WorkloadArgs;
