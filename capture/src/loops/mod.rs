//! Finds row-by-row work.
