//! The wire: the relay, its TLS and the emulated link.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod address;
pub mod client;
pub mod control;
pub mod link;
pub mod platform;
mod relay;
mod service;
mod session;
pub mod settings;
pub mod tls;
mod warning;

pub use service::{Config, Handle, Proxy, StartError, Stats, Stopped, TlsMode};
use warning::Warning;
