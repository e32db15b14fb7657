//! CSV that a spreadsheet opens as it should.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use super::row::{COLUMNS, Row, Value};
use crate::text::clean;

/// Without it, Excel reads the file in the system's legacy code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// In UTF-16 units. Excel spills a longer cell into the next row, where it could start a formula.
const MAX_CELL: usize = 32_000;

pub fn write(mut out: impl Write, rows: impl Iterator<Item = Row>) -> io::Result<()> {
    out.write_all(BYTE_ORDER_MARK.as_bytes())?;
    let mut csv = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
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

/// `text` on one line, with an apostrophe wherever a spreadsheet could start a formula: at its
/// start, and after a semicolon, which ends the cell where that is the list separator.
fn inert(text: &str) -> Cow<'_, str> {
    let starts_formula = |part: &str| {
        let part = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        part.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let is_plain = text.len() <= MAX_CELL && text.bytes().all(|b| (b' '..=b'~').contains(&b));
    if is_plain && !text.split(';').any(starts_formula) {
        return Cow::Borrowed(text);
    }
    let cleaned = clean(text);
    let guard = |part: &str| format!("{}{part}", if starts_formula(part) { "'" } else { "" });
    let mut guarded = cleaned.split(';').map(guard).collect::<Vec<_>>().join(";");
    let mut units = 0;
    let is_past_limit = |(_, c): &(usize, char)| {
        units += c.len_utf16();
        units > MAX_CELL
    };
    if let Some((end, _)) = guarded.char_indices().find(is_past_limit) {
        guarded.truncate(end);
        guarded.push('…');
    }
    Cow::Owned(guarded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_start_a_formula() {
        for (text, cell) in [
            ("SELECT a - b, @p FROM café", "SELECT a - b, @p FROM café"),
            ("=1+1", "'=1+1"),
            ("@SUM(A1)", "'@SUM(A1)"),
            ("\t-2+3", "' -2+3"),
            ("\r\n+1", "'  +1"),
            ("＝1", "'＝1"),
            ("x;=1+1;\"=2\"", "x;'=1+1;'\"=2\""),
            ("\x1b[2J", "\\u{1b}[2J"),
        ] {
            assert_eq!(inert(text), cell);
        }
    }

    #[test]
    fn a_cell_fits_in_excel() {
        assert_eq!(inert(&"😀".repeat(MAX_CELL)).encode_utf16().count(), MAX_CELL + 1);
    }
}
