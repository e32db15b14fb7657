//! The report, as text and as JSON.
