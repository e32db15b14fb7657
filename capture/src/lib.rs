//! What happened on the wire, and the file that holds it.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod file;
pub mod keys;
mod memo;
pub mod record;
mod redact;
pub mod settings;
pub mod tracker;
