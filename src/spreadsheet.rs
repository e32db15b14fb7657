//! CSV that a spreadsheet opens as it should.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::text::clean;

/// Without it, Excel reads the file in the system's legacy code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// In UTF-16 units. Excel spills a longer cell into the next row, where it could start a formula.
const MAX_CELL: usize = 32_000;

pub fn writer<W: Write>(mut out: W) -> io::Result<csv::Writer<W>> {
    out.write_all(BYTE_ORDER_MARK.as_bytes())?;
    Ok(csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out))
}

/// `text` on one line, with an apostrophe wherever a spreadsheet could start a formula: at its
/// start, and after a semicolon, which ends the cell where that is the list separator.
pub fn inert(text: &str) -> Cow<'_, str> {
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
