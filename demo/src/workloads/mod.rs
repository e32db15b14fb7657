//! Jobs that drive any server, written as blocking code.

pub mod crowds;
pub mod estate;
pub mod inserts;
pub mod reads;
pub mod shapes;
pub mod shop;
#[cfg(test)]
mod tests;

use sqlhop_probe::driver::in_parallel;
pub use sqlhop_probe::driver::{Argument, Error, Session, Stop, Table, Tally, Target};
