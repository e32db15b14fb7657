//! Jobs that drive any server through tiberius, written as blocking code.

mod error;
pub mod inserts;
mod mars;
pub mod reads;
mod session;
pub mod shapes;
pub mod shop;
mod table;
mod target;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use session::Session;
pub use table::Table;
pub(crate) use target::in_parallel;
pub use target::{Stop, Tally, Target};
