//! An ordinary application's view of a server: tiberius, behind blocking calls that are timed.

mod error;
mod rows;
mod session;
mod table;
mod target;

pub use error::Error;
pub(crate) use rows::DIGITS;
pub use rows::{WIDE_ROW, wide_rows_sql};
pub use session::{Answer, Session};
pub use table::Table;
pub use target::{Stop, Tally, Target, in_parallel};
