//! One row for each exchange, as CSV.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::row::{COLUMNS, Row, Value};
use crate::spreadsheet::{self, inert};

pub fn write(out: impl Write, rows: impl Iterator<Item = Row>) -> io::Result<()> {
    let mut csv = spreadsheet::writer(out)?;
    csv.write_record(COLUMNS.iter().map(|column| column.0)).map_err(to_io)?;
    let mut cell = String::new();
    for row in rows {
        for (_, value) in COLUMNS {
            cell.clear();
            // Writing to a string cannot fail.
            let _ = match value(&row) {
                Value::Text(text) => cell.write_str(&inert(text)),
                Value::Integer(None) | Value::Seconds(None) => Ok(()),
                Value::Integer(Some(n)) => write!(cell, "{n}"),
                Value::Seconds(Some(seconds)) => write!(cell, "{seconds:.9}"),
                Value::Flag(flag) => write!(cell, "{flag}"),
                Value::Time(time) => write!(cell, "{time:.6}"),
            };
            csv.write_field(&cell).map_err(to_io)?;
        }
        csv.write_record(None::<&[u8]>).map_err(to_io)?;
    }
    csv.flush()
}

/// The crate's own conversion hides the error's kind, and with it a closed pipe.
fn to_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        kind => io::Error::other(format!("{kind:?}")),
    }
}
