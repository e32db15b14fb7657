//! The relay, its sessions and the control API.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod control;
mod relay;
mod service;
mod session;
mod warning;

pub use service::{Config, Handle, Proxy, StartError, Stats, Stopped, TlsMode};
use warning::Warning;
