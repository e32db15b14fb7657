//! Jobs that drive any server through tiberius, written as blocking code.

pub mod inserts;
mod mars;
pub mod reads;
pub mod shapes;
pub mod shop;
#[cfg(test)]
mod tests;

use sqlhop_probe::driver::in_parallel;
pub use sqlhop_probe::driver::{Error, Session, Stop, Table, Tally, Target};
