//! What a scenario found, and its views: text, Markdown and JSON.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use sqlhop_capture::record::Nanos;

use crate::page::Page;
use crate::text;

#[derive(Default)]
pub struct Outcome {
    /// What was run.
    pub about: String,
    /// Each column's JSON key and heading.
    pub columns: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Vec<Cell>>,
    /// Another command's output, shown as it is.
    pub verbatim: String,
    /// What the numbers show. Each sentence is built from them.
    pub findings: Vec<String>,
    /// Commands to try.
    pub next: Vec<String>,
}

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

/// Where a scenario ran, and what it left.
pub struct Setting<'a> {
    pub scenario: &'a str,
    pub server: &'a str,
    pub captures: &'a [PathBuf],
    pub warnings: &'a [String],
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Cell {
    fn text(&self) -> String {
        match *self {
            Self::Text(ref words) => text::clean(words),
            Self::Rtt(nanos) => delay(nanos),
            Self::Seconds(seconds) => text::duration(seconds),
            Self::Calculated(seconds) => format!("~{}", text::duration(seconds)),
            Self::Count(n) => text::count(n),
            Self::Change(fraction) => format!("{:+.1}%", fraction * 100.0),
            Self::Share(fraction) => percent(fraction),
            Self::Ratio(ratio) => times(ratio),
            Self::Rate(bits) => rate(bits),
            Self::Flag(yes) => if yes { "yes" } else { "no" }.into(),
            Self::Empty => "-".into(),
        }
    }

    fn json(&self) -> Value {
        match *self {
            Self::Text(ref words) => words.as_str().into(),
            Self::Rtt(nanos) => (nanos as f64 / 1e6).into(),
            Self::Seconds(n) | Self::Calculated(n) | Self::Rate(n) => n.into(),
            Self::Change(n) | Self::Share(n) | Self::Ratio(n) => n.into(),
            Self::Count(n) => n.into(),
            Self::Flag(yes) => yes.into(),
            Self::Empty => Value::Null,
        }
    }
}

impl Outcome {
    pub fn text(&self, setting: &Setting<'_>, markdown: bool) -> String {
        let mut page = Page::default();
        page.paragraph("", &self.about);
        page.paragraph("Server: ", setting.server);
        page.gap();
        self.table(&mut page, markdown);
        page.verbatim(&self.verbatim);
        page.gap();
        self.findings.iter().for_each(|finding| page.paragraph("", finding));
        if !setting.warnings.is_empty() {
            page.gap();
            setting.warnings.iter().for_each(|warning| page.paragraph("warning: ", warning));
        }
        if !self.next.is_empty() {
            let left = match setting.captures {
                [] => String::new(),
                [one] => format!("The capture is {}. ", quoted(one)),
                [first, ..] => {
                    format!("The captures are in {}. ", quoted(first.parent().unwrap_or(first)))
                }
            };
            page.gap();
            page.verbatim(&format!("{left}Try next:"));
            self.next.iter().for_each(|command| page.verbatim(&format!("  {command}")));
        }
        page.finish()
    }

    pub fn json(&self, setting: &Setting<'_>) -> Value {
        let row = |cells: &Vec<Cell>| -> Map<_, _> {
            self.columns
                .iter()
                .zip(cells)
                .map(|(column, cell)| (column.0.into(), cell.json()))
                .collect()
        };
        json!({
            "schema": 1,
            "scenario": setting.scenario,
            "server": setting.server,
            "about": self.about,
            "rows": self.rows.iter().map(row).collect::<Vec<_>>(),
            "findings": self.findings,
            "warnings": setting.warnings,
            "captures": setting.captures.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        })
    }

    fn table(&self, page: &mut Page, markdown: bool) {
        let Some(first) = self.rows.first() else { return };
        let rows = self.rows.iter().map(|row| row.iter().map(Cell::text).collect::<Vec<_>>());
        let are_text = first.iter().map(|cell| matches!(cell, Cell::Text(_)));
        let headings = self.columns.iter().map(|column| column.1.to_owned());
        if markdown {
            let rule = are_text.map(|is_text| if is_text { "---" } else { "--:" }.into());
            for cells in [headings.collect(), rule.collect()].into_iter().chain(rows) {
                page.verbatim(&format!("| {} |", cells.join(" | ")));
            }
        } else {
            let aligned =
                |(heading, is_text)| if is_text { heading } else { format!(">{heading}") };
            let headings: Vec<String> = headings.zip(are_text).map(aligned).collect();
            page.table(headings.iter().map(String::as_str).collect::<Vec<_>>(), rows);
        }
    }
}

/// A path as it can be pasted into a command.
pub fn quoted(path: &Path) -> String {
    let path = text::clean(&path.to_string_lossy());
    let plain =
        |c: char| c.is_alphanumeric() || "-_./:".contains(c) || (cfg!(windows) && c == '\\');
    match () {
        () if path.chars().all(plain) => path,
        () if cfg!(windows) => format!("\"{path}\""),
        () => format!("'{}'", path.replace('\'', "'\\''")),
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

pub fn rate(bits: f64) -> String {
    text::bytes(bits as u64).replace('B', "bit/s")
}

pub fn percent(fraction: f64) -> String {
    let decimals = usize::from(fraction.abs() < 0.0995);
    format!("{:.decimals$}%", fraction * 100.0)
}

pub fn times(ratio: f64) -> String {
    let decimals = usize::from(ratio < 9.95);
    format!("{ratio:.decimals$}x")
}

/// How `after` differs from `before`, whichever way it went: "saves 40%", "costs 3.0% more".
pub fn effect(before: f64, after: f64) -> String {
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
