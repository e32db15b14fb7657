//! What each fuzz target does with its input. `tests/fuzz_findings` replays findings through these.

pub mod import;
pub mod reader;
pub mod sql;
pub mod tds;
pub mod traces;
pub mod tracker;
