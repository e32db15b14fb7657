//! What a scenario found, and the words for its figures.

use std::path::PathBuf;

use sqlhop_capture::record::Nanos;

/// A table of measurements, with what they show.
#[derive(Default)]
pub struct Outcome {
    /// What was run.
    pub about: String,
    /// Each column's JSON key and heading.
    pub columns: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Vec<Cell>>,
    /// Two captures whose comparison is to be shown in place of a table.
    pub compared: Option<[PathBuf; 2]>,
    /// A capture whose report is to be shown there.
    pub reported: Option<Reported>,
    /// What the numbers show. Each sentence is built from them.
    pub findings: Vec<String>,
    /// Commands to try.
    pub next: Vec<String>,
}

/// What `sqlhop report` is to be given, and where its page goes.
pub struct Reported {
    pub capture: PathBuf,
    pub estate: PathBuf,
    pub rtts: Vec<Nanos>,
    pub page: PathBuf,
}

/// A figure, with what kind it is.
#[derive(Clone)]
pub enum Cell {
    Text(String),
    /// Milliseconds in JSON.
    Rtt(Nanos),
    Seconds(f64),
    /// Seconds that were worked out, not measured.
    Calculated(f64),
    Count(u64),
    /// A fraction, shown with its sign.
    Change(f64),
    Share(f64),
    Ratio(f64),
    /// Bits a second.
    Rate(f64),
    Flag(bool),
    Empty,
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A delay that was set, not measured, so without trailing zeros: `250 µs`, `10 ms`.
pub fn delay(nanos: Nanos) -> String {
    match nanos {
        0 => "0".into(),
        1..1_000_000 => format!("{} µs", nanos as f64 / 1e3),
        _ => format!("{} ms", nanos as f64 / 1e6),
    }
}

/// `3.0%`, `40%`.
pub fn percent(fraction: f64) -> String {
    let decimals = usize::from(fraction.abs() < 0.0995);
    format!("{:.decimals$}%", fraction * 100.0)
}

/// `2.5x`, `40x`.
pub fn times(ratio: f64) -> String {
    let decimals = usize::from(ratio < 9.95);
    format!("{ratio:.decimals$}x")
}

/// How `after` differs from `before`, whichever way it went: "saves 40%", "costs 3.0% more".
pub(crate) fn effect(before: f64, after: f64) -> String {
    match 1.0 - after / before {
        saved if saved >= 0.995 => "saves over 99%".into(),
        saved if saved >= 0.0 => format!("saves {}", percent(saved)),
        lost => format!("costs {} more", percent(-lost)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_follow_the_numbers_either_way() {
        assert_eq!(effect(10.0, 6.0), "saves 40%");
        assert_eq!(effect(10.0, 10.3), "costs 3.0% more");
        assert_eq!(effect(10.0, 0.001), "saves over 99%");
    }
}
