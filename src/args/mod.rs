//! Flags that several commands share.

mod link;
mod server;

pub use link::LinkArgs;
pub use server::ServerArgs;
