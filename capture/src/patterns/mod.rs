//! Totals per pattern.
