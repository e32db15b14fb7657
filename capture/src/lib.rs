//! What happened on the wire, and the file that holds it.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod compare;
pub mod file;
pub mod import;
pub mod keys;
pub mod loops;
pub mod patterns;
mod printable;
mod private;
pub mod record;
mod redact;
pub mod server_side;
pub mod settings;
pub mod sql;
#[cfg(test)]
mod testing;
pub mod tracker;

pub use printable::{after_colon, is_unprintable, printable};
pub use private::create_private;
