//! Slowdown against round-trip time, as it is and with the fixes.

use super::axis::{Axis, Tick};
use super::percent;
use crate::report::figures::{added, times};
use crate::report::model::{Point, Report};

/// No one scale shows both a rack and an ocean, so the chart takes the first of these, in
/// milliseconds, that holds the slider's stop.
const SCALES: [f64; 4] = [5.0, 25.0, 100.0, f64::INFINITY];

/// The chart for a run of the slider's stops.
pub struct Curve {
    pub first: usize,
    pub last: usize,
    pub description: String,
    pub across: Vec<Tick>,
    pub upward: Vec<Tick>,
    /// Lists of points in a square of 100.
    pub band: String,
    pub as_is: String,
    pub fixed: String,
    pub cursors: Vec<Cursor>,
}

pub struct Cursor {
    pub stop: usize,
    pub x: String,
    /// Near the left edge the labels go to the right of it.
    pub is_at_left: bool,
    pub dots: Vec<Dot>,
}

pub struct Dot {
    pub class: &'static str,
    pub y: String,
    /// Empty where it would lie on the other dot's.
    pub label: String,
}

pub fn curves(report: &Report) -> Vec<Curve> {
    let mut first = 0;
    let mut curves = Vec::new();
    for scale in SCALES {
        let end = report.curve.partition_point(|point| point.run.rtt_ms <= scale);
        if end > first.max(1) {
            curves.push(Curve::new(report, first, &report.curve[..end]));
            first = end;
        }
    }
    curves
}

/// The slowdown that all the fixes leave, on the same measure as the point's own.
fn fixed_slowdown(report: &Report, point: &Point) -> Option<f64> {
    let about = &report.about;
    let recorded = if about.interactive { about.action_s } else { about.active_s };
    let saved = point.time_s - report.left_by_fixes(point)?;
    (recorded > 0.0).then(|| (point.slowdown - saved / recorded).max(0.0))
}

impl Curve {
    fn new(report: &Report, first: usize, points: &[Point]) -> Self {
        let last = points.len() - 1;
        let highest = points.iter().map(|point| point.slowdown_high).fold(1.0, f64::max);
        let x = Axis::between(points[0].run.rtt_ms.min(0.0), points[last].run.rtt_ms, (1.0, " ms"));
        let y = Axis::between(0.0, highest, (1.0, "x")).rounded_up();
        let place = |point: &Point, value: f64| {
            format!(
                "{:.2},{:.2} ",
                100.0 * x.share(point.run.rtt_ms),
                100.0 * (1.0 - y.share(value))
            )
        };
        let cursor = |(stop, point): (usize, &Point)| {
            let (slowdown, fixed) = (point.slowdown, fixed_slowdown(report, point));
            let dot = |class, value, label| Dot { class, y: percent(1.0 - y.share(value)), label };
            let fixed = fixed.map(|fixed| {
                let is_clear = y.share(slowdown) - y.share(fixed) > 0.1;
                dot("fixed", fixed, if is_clear { times(fixed) } else { String::new() })
            });
            let share = x.share(point.run.rtt_ms);
            let dots =
                fixed.into_iter().chain([dot("network", slowdown, times(slowdown))]).collect();
            Cursor { stop, x: percent(share), is_at_left: share < 0.2, dots }
        };
        let ends = [0, last]
            .map(|i| format!("{} at {}", times(points[i].slowdown), added(&points[i].run)));
        Self {
            first,
            last,
            description: format!("The slowdown goes from {} to {}", ends[0], ends[1]),
            across: x.across(),
            upward: y.upward(),
            band: (points.iter().map(|point| place(point, point.slowdown_high)))
                .chain(points.iter().rev().map(|point| place(point, point.slowdown_low)))
                .collect(),
            as_is: points.iter().map(|point| place(point, point.slowdown)).collect(),
            fixed: points
                .iter()
                .filter_map(|p| Some(place(p, fixed_slowdown(report, p)?)))
                .collect(),
            cursors: points.iter().enumerate().skip(first).map(cursor).collect(),
        }
    }
}
