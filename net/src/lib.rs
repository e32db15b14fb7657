//! Reaching a server: addresses, connection strings, TLS, the TDS client and the platform code.
//!
//! This crate is internal to sqlhop: its items change without notice.

pub mod address;
pub mod client;
mod connection_string;
pub mod platform;
pub mod tls;

pub use connection_string::{ConnectionString, ConnectionStringError, Encrypt, Secret};
