//! What users type and save: units, connection strings, text files and hops.

mod asked;
mod connection_string;
mod hop;
pub mod text_file;
pub mod units;

pub use asked::{AskedLink, Baseline, Delay, Limit};
pub use connection_string::{ConnectionString, ConnectionStringError, Encrypt, Secret};
pub use hop::{Hop, HopError};
