//! Numbers and users' text, made fit for a terminal.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub use sqlhop_capture::printable as clean;

/// Writes a result to stdout. Unlike `print!`, it does not panic on a closed pipe.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// Writes the one object of a `--json` run.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print(&(escape_json(serde_json::to_string_pretty(value)?) + "\n"))?)
}

/// JSON allows C1 controls and direction marks unescaped, and a terminal would obey them.
pub fn escape_json(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && sqlhop_capture::is_unprintable(c) {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// [`clean`], cut to at most `columns` with an ellipsis.
pub fn fit(text: &str, columns: usize) -> String {
    let text = clean(text);
    if text.width() <= columns {
        return text;
    }
    let mut left = columns.saturating_sub(1);
    let mut cut: String = text
        .chars()
        .take_while(|c| left.checked_sub(c.width().unwrap_or(0)).map(|n| left = n).is_some())
        .collect();
    cut.push('…');
    cut
}

/// Seconds to three figures, in a unit that suits them: `250 µs`, `1.25 s`, `45.0 h`.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds.abs() {
        0.0 => return "0 s".into(),
        s if s < 0.9995e-3 => (seconds * 1e6, "µs"),
        s if s < 0.9995 => (seconds * 1e3, "ms"),
        s if s < 120.0 => (seconds, "s"),
        s if s < 7200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    format!("{} {unit}", three_figures(value))
}

/// A size in decimal units: `512 B`, `8.19 kB`.
pub fn bytes(bytes: u64) -> String {
    [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")]
        .into_iter()
        .find(|(scale, _)| bytes as f64 >= scale * 0.9995)
        .map_or(format!("{bytes} B"), |(scale, unit)| {
            format!("{} {unit}", three_figures(bytes as f64 / scale))
        })
}

/// A whole number with commas: `12,345`.
pub fn count(n: u64) -> String {
    match n {
        0..1000 => n.to_string(),
        _ => format!("{},{:03}", count(n / 1000), n % 1000),
    }
}

/// A count and its noun, which takes a plain `s`: `1 request`, `2,000 requests`.
pub fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

fn three_figures(value: f64) -> String {
    let decimals = match value.abs() {
        v if v < 9.995 => 2,
        v if v < 99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_the_unit_that_suits_them() {
        assert_eq!(duration(0.000_25), "250 µs");
        assert_eq!(duration(0.999_9), "1.00 s");
        assert_eq!(duration(-0.012), "-12.0 ms");
        assert_eq!(duration(162_000.0), "45.0 h");
        assert_eq!(bytes(999_999), "1.00 MB");
        assert_eq!(counted(1_002_003, "row"), "1,002,003 rows");
    }

    #[test]
    fn users_text_cannot_drive_the_terminal() {
        assert_eq!(fit("a\x1b[2J\nb\u{202e}", 40), "a\\u{1b}[2J b\\u{202e}");
        assert_eq!(fit("表表表表", 6), "表表…");
    }
}
