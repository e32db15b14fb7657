//! The page of `sqlhop report`. Its figures and sentences are the terminal report's own.

use askama::Template;
use sqlhop_replay::advice::{Certainty, LoopKind};

use super::bar::Bar;
use super::columns::{self, Columns};
use super::curve::{self, Curve};
use super::statement;
use crate::report::figures::{added, millis, range, signed, times};
use crate::report::model::{Point, Report, Time};
use crate::report::{phrases, run_table};
use crate::text::{clean, count, counted, duration};

/// Statements shown of one loop or action, and tables, errors and actions shown.
const LISTED: usize = 8;
/// A page has room for more loops and patterns than a terminal.
const LEAST_LISTED: usize = 20;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    top: usize,
    stops: Vec<Stop>,
    /// The stop that was asked for.
    focus: usize,
    curves: Vec<Curve>,
    /// Headings, and a row for each stop.
    runs: (Vec<&'static str>, Vec<Vec<String>>),
    split: Bar,
    histogram: Option<Columns>,
    timeline: Option<Columns>,
}

/// What the page says at one stop of the slider.
struct Stop {
    rtt: String,
    headline: String,
    /// The rest of the answer.
    lead: Vec<String>,
    figures: Vec<Figure>,
}

struct Figure {
    class: &'static str,
    label: String,
    value: String,
    note: String,
}

pub fn report(report: &Report, top: usize) -> askama::Result<String> {
    let points = if report.round_trips > 0 { &report.curve[..] } else { &[] };
    Page {
        report,
        top: top.max(LEAST_LISTED),
        stops: points.iter().map(|point| Stop::new(report, point)).collect(),
        focus: points.iter().position(|point| point.is_focus).unwrap_or(0),
        curves: curve::curves(report),
        runs: run_table(&report.about, points.iter().map(|point| &point.run)),
        split: bar(&report.time),
        histogram: columns::histogram(report),
        timeline: columns::timeline(report),
    }
    .render()
}

fn bar(time: &Time) -> Bar {
    let seconds = [time.client_s, time.network_s, time.server_s];
    Bar::new(seconds, seconds.iter().sum())
}

impl Stop {
    fn new(report: &Report, point: &Point) -> Self {
        let (about, run) = (&report.about, &point.run);
        let figure =
            |class, label: &str, value, note| Figure { class, label: label.into(), value, note };
        let there = format!("At {}", added(run));
        let spread =
            format!("range {} to {}", times(point.slowdown_low), times(point.slowdown_high));
        let mut figures = match run.action_gain {
            Some(gain) => vec![
                figure(
                    "",
                    "Actions as recorded",
                    duration(about.action_s),
                    format!("summed over {}", count(report.actions)),
                ),
                figure(
                    "network",
                    &there,
                    duration(run.action_s),
                    format!("{}; {spread}", times(point.slowdown)),
                ),
                figure(
                    "network",
                    "A typical action",
                    signed(gain.p50_s),
                    format!("p95 {}", signed(gain.p95_s)),
                ),
            ],
            None => vec![
                figure(
                    "",
                    "As recorded",
                    duration(about.span_s),
                    counted(report.requests, "request"),
                ),
                figure(
                    "network",
                    &there,
                    duration(run.predicted_s),
                    format!("range {}", range(run.low_s, run.high_s)),
                ),
                figure("network", "Slowdown", times(point.slowdown), spread),
            ],
        };
        figures.extend(report.left_by_fixes(point).map(|left| {
            let note = match point.is_focus {
                true => format!("saves {}", duration(point.time_s - left)),
                false => format!("scaled from {}", added(&report.focus)),
            };
            let label = if report.fixes.iter().any(|fix| fix.certainty == Certainty::UpperBound) {
                "With the fixes, at best"
            } else {
                "With the fixes"
            };
            figure("fixed", label, duration(left), note)
        }));
        let answer = if point.is_focus { &report.headline } else { &point.headline };
        let mut sentences = answer.iter().map(|sentence| clean(sentence));
        Self {
            rtt: format!("{} ({} in all)", added(run), millis(run.total_rtt_ms)),
            headline: sentences.next().unwrap_or_default(),
            lead: sentences.collect(),
            figures,
        }
    }
}

impl Page<'_> {
    /// The attributes of an element that belongs to the stops from `first` to `last`.
    fn shown_at(&self, first: &usize, last: &usize) -> askama::filters::Safe<String> {
        let hidden = if (*first..=*last).contains(&self.focus) { "" } else { " hidden" };
        askama::filters::Safe(format!("data-stops=\"{first} {last}\"{hidden}"))
    }

    fn has_fixed_line(&self) -> bool {
        self.curves.iter().any(|curve| !curve.fixed.is_empty())
    }
}
