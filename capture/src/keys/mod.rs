//! Keys that a server generates and an application sends back: a parent row's identity in its
//! children, for one. Another server, or another order of the same requests, generates others.
//!
//! The tracker picks out what a response holds that may be a key, the [`Linker`] notes where later
//! requests repeat it, and live replay [replaces](replace) it there with its own server's.

mod linker;
mod naming;
mod places;
mod value;

pub(crate) use linker::Linker;
pub use linker::{MAX_KEYS, RECENT_ROWS};
pub use naming::returns_keys;
pub use places::{Replacement, replace};
