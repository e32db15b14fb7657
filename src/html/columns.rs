//! Column charts: the latency histogram and the timeline.

use super::axis::{Axis, Tick};
use super::percent;
use crate::report::model::Report;
use crate::text::{counted, duration, fit};

const MAX_MARKS: usize = 20;
/// Marks closer together than this share of the width have no room for their names.
const MARK_ROOM: f64 = 0.25;

pub struct Columns {
    pub description: String,
    pub across: Vec<Tick>,
    pub upward: Vec<Tick>,
    pub columns: Vec<Column>,
    pub marks: Vec<Tick>,
}

pub struct Column {
    pub x: String,
    pub y: String,
    pub width: String,
    pub height: String,
    pub title: String,
}

impl Column {
    /// From `left` to `right` and up to `height`, each a share of the chart.
    fn new(left: f64, right: f64, height: f64, title: String) -> Self {
        // One slow request among a million must still show.
        let height = height.max(0.01);
        let width = percent((right - left) * 0.9);
        Self { x: percent(left), y: percent(1.0 - height), width, height: percent(height), title }
    }
}

/// Over whole powers of ten.
pub fn histogram(report: &Report) -> Option<Columns> {
    let buckets = &report.histogram;
    let commonest = buckets.iter().max_by_key(|bucket| bucket.count)?;
    let width = match &buckets[..] {
        [first, second, ..] => second.upto_s / first.upto_s,
        _ => 2.0,
    };
    let low = (buckets.first()?.upto_s / width).log10().floor();
    let high = buckets.last()?.upto_s.log10().ceil().max(low + 1.0);
    let share = |seconds: f64| (seconds.log10() - low) / (high - low);
    let y = Axis::count(commonest.count as f64).rounded_up();
    let span = |upto: f64| format!("{} to {}", duration(upto / width), duration(upto));
    let tick = |power: i32| {
        let (name, scale) =
            [("µs", -6), ("ms", -3), ("s", 0)][(power.clamp(-6, 0) + 6) as usize / 3];
        let label = format!("{} {name}", 10f64.powi(power - scale));
        Tick {
            at: percent(share(10f64.powi(power))),
            label,
            minor: high - low > 4.0 && power % 2 != 0,
        }
    };
    Some(Columns {
        description: format!(
            "A histogram of response times. The commonest is {}",
            span(commonest.upto_s)
        ),
        across: (low as i32..=high as i32).map(tick).collect(),
        upward: y.upward(),
        columns: (buckets.iter().filter(|bucket| bucket.count > 0))
            .map(|bucket| {
                let title =
                    format!("{}: {}", span(bucket.upto_s), counted(bucket.count, "request"));
                let (left, right) = (share(bucket.upto_s / width), share(bucket.upto_s));
                Column::new(left, right, y.share(bucket.count as f64), title)
            })
            .collect(),
        marks: Vec::new(),
    })
}

pub fn timeline(report: &Report) -> Option<Columns> {
    let timeline = &report.timeline;
    let (most, slice) = (*timeline.requests.iter().max()?, timeline.slice_s);
    let x = Axis::seconds(slice * timeline.requests.len() as f64);
    let y = Axis::count(most as f64).rounded_up();
    let slices = (0..).map(|i| f64::from(i) * slice).zip(&timeline.requests);
    let mut named = f64::NEG_INFINITY;
    let marks = report.marks.iter().take(MAX_MARKS).map(|mark| {
        let at = x.share(mark.at_s - timeline.start_s);
        let has_room = at - named >= MARK_ROOM && at <= 1.0 - MARK_ROOM / 2.0;
        named = if has_room { at } else { named };
        Tick { at: percent(at), label: fit(&mark.name, 16), minor: !has_room }
    });
    Some(Columns {
        description: format!(
            "Requests over time: at most {} in {}",
            counted(most, "request"),
            duration(slice)
        ),
        across: x.across(),
        upward: y.upward(),
        columns: (slices.filter(|(_, requests)| **requests > 0))
            .map(|(start, &requests)| {
                let title = format!("from {}: {}", duration(start), counted(requests, "request"));
                Column::new(x.share(start), x.share(start + slice), y.share(requests as f64), title)
            })
            .collect(),
        marks: marks.collect(),
    })
}
