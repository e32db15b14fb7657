//! The probe, through links whose figures are known.

use sqlhop_capture::record::{LinkSettings, seconds};
use sqlhop_link::figures::{bytes, duration, rate};
use sqlhop_probe::{self as probe, Findings};

use super::{MILLISECOND, link};
use crate::DemoError;
use crate::bench::{Bench, Job};
use crate::outcome::{Cell, Outcome, percent};

const TOLERANCE: f64 = 0.1;

type Show = fn(f64) -> String;

/// Sets each link, and says how near the probe came to its figures.
pub fn run(bench: &mut Bench) -> Result<Outcome, DemoError> {
    let set = |rtt, commit, megabits: u64, window| LinkSettings {
        commit_latency: commit * MILLISECOND,
        bandwidth: Some(megabits * 1_000_000),
        window,
        ..link(rtt * MILLISECOND)
    };
    let links = [
        ("near", set(2, 2, 200, None)),
        ("far", set(10, 5, 100, None)),
        ("windowed", set(18, 6, 250, Some(185_000))),
    ];
    let options = probe::Options { allow_writes: true, ..probe::Options::default() };
    let mut measure = |name: &str, link| {
        bench
            .run(Job::new(format!("probing: {name}"), link), |target| {
                probe::run(target, options, &|_| {})
            })
            .map(|run| run.value)
    };
    let commit = |found: &Findings| found.commit.map(|commit| commit.latency);
    let own = measure("no link", link(0))?;

    let mut rows = Vec::new();
    let mut errors = Vec::new();
    for (name, link) in links {
        let found = measure(name, link)?;
        let capacity = found.throughput.as_ref().map(|t| t.capacity).unwrap_or_default();
        let float = |value: Option<u64>| value.map(|n| n as f64);
        let figures: [(_, _, _, Show); 4] = [
            ("RTT", Some(seconds(link.rtt)), Some(found.rtt.p50 - own.rtt.p50), duration),
            (
                "commit latency",
                Some(seconds(link.commit_latency)),
                commit(&found).zip(commit(&own)).map(|(a, b)| a - b),
                duration,
            ),
            ("bandwidth", float(link.bandwidth), float(capacity.bandwidth), rate),
            ("window", float(link.window), float(capacity.window), |n| bytes(n as u64)),
        ];
        for (figure, set, found, show) in figures.into_iter().filter(|f| f.1.or(f.2).is_some()) {
            let error = set.zip(found).map(|(set, found)| found / set - 1.0);
            let cell = |value: Option<f64>| Cell::Text(value.map_or("none".into(), show));
            rows.push(vec![
                name.into(),
                figure.into(),
                cell(set),
                cell(found),
                error.map_or(Cell::Empty, Cell::Change),
            ]);
            errors.push(error.map(f64::abs));
        }
    }
    let close = errors.iter().flatten().filter(|&&error| error <= TOLERANCE).count();
    let worst = errors.iter().flatten().copied().fold(0.0, f64::max);
    Ok(Outcome {
        about: format!(
            "`sqlhop probe` through the proxy at known settings. With no link it found an RTT of {} and a commit \
             latency of {}, which are taken off.",
            duration(own.rtt.p50),
            commit(&own).map_or("nothing".into(), duration)
        ),
        columns: vec![
            ("link", "link"),
            ("figure", "figure"),
            ("set", "set"),
            ("found", "found"),
            ("error", "error"),
        ],
        rows,
        findings: vec![format!(
            "{close} of {} figures are within 10%. The largest error is {}.",
            errors.len(),
            percent(worst)
        )],
        ..Outcome::default()
    })
}
