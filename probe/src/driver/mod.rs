//! An ordinary application's view of a server: blocking calls that are timed.

mod error;
mod job;
mod rows;
mod session;
mod table;
mod target;

pub use error::Error;
pub use job::{Stop, Tally};
pub(crate) use rows::DIGITS;
pub use rows::{WIDE_ROW, wide_rows_sql};
pub(crate) use session::text;
pub use session::{Answer, Session};
pub use sqlhop_tds::request::argument::Argument;
pub use table::Table;
pub use target::{Target, in_parallel};
