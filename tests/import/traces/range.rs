//! A forecast from a trace that lacks something has a range that holds the whole trace's.

use serde_json::Value;

use super::write::{self, Event, numbered};
use super::{batch, lookups};
use crate::support::folder::Folder;

fn report(events: &[Event], write: write::Writer, flags: &str) -> Value {
    let folder = Folder::new();
    folder.write("trace", write(events));
    folder.ok("import trace --capture t.hop");
    folder.json(&format!("report t.hop {flags}"))
}

/// The low, the likely and the high time.
fn times(events: &[Event], write: write::Writer, flags: &str) -> [f64; 3] {
    let run = &report(events, write, flags)["runs"][0];
    ["low_s", "predicted_s", "high_s"].map(|key| run[key].as_f64().unwrap())
}

#[track_caller]
fn assert_covers(partial: &[Event], whole: &[Event], flags: &str) {
    let ([low, likely, high], [_, truth, _]) =
        (times(partial, write::xel, flags), times(whole, write::xel, flags));
    assert!((likely / truth - 1.0).abs() > 0.2, "the lack makes no difference");
    assert!((low..high).contains(&truth), "{truth} is not in {low}..{high}");
    assert!(high < 1.25 * truth.max(likely) || truth < likely, "{high} is far above {truth}");
}

/// 120 inserts, in transactions of `size`.
fn transactions(size: u64) -> Vec<Event> {
    let row = |i: u64| {
        let mark = |name, at| Event::new(name, 55, i * 1000 + at, 0, "");
        let begin = (i - 1).is_multiple_of(size).then(|| mark("begin_tran_completed", 0));
        let insert =
            Event { rows: 1, ..batch(55, i * 1000 + 400, &format!("INSERT t VALUES ({i})")) };
        let commit = i.is_multiple_of(size).then(|| mark("commit_tran_completed", 600));
        begin.into_iter().chain([insert]).chain(commit)
    };
    (1..=120).flat_map(row).collect()
}

#[test]
fn without_transaction_events() {
    for (size, flags) in [(1, "--rtt 10ms"), (120, "--commit-latency 10ms")] {
        let whole = transactions(size);
        let writes = whole.iter().filter(|event| !event.text.is_empty());
        assert_covers(&Vec::from_iter(writes.cloned()), &whole, flags);
    }
}

#[test]
fn with_events_lost_one_by_one_or_in_a_run() {
    let whole = lookups(300);
    let kept =
        |keep: fn(u64) -> bool| Vec::from_iter(whole.iter().filter(|e| keep(e.sequence)).cloned());
    assert_covers(&kept(|n| n % 3 != 2), &whole, "--rtt 10ms");
    assert_covers(&kept(|n| !(100..200).contains(&n)), &whole, "--rtt 10ms");
}

#[test]
fn only_the_high_end_allows_for_the_size_of_results() {
    let large = [Event { rows: 50_000, ..batch(55, 1000, "SELECT * FROM big") }];
    let [_, likely, high] = times(&large, write::xel, "--rtt 10ms --bandwidth 100Mbit");
    // 10 MB take 0.8 s, and slow start a few round trips more.
    assert!(likely < 0.011 && (0.8..1.0).contains(&high), "{likely} to {high}");
}

#[test]
fn todays_rtt_is_taken_out_of_the_pauses() {
    // Each of 500 requests follows 0.6 ms of path and 0.2 ms of the client's work.
    for (format, write) in write::FORMATS {
        let [added, total] = ["--rtt 11.4ms", "--hop uksouth-westeurope --baseline-rtt 0.6ms"]
            .map(|flags| times(&lookups(500), write, flags)[1]);
        assert!((total / added - 1.0).abs() < 0.002, "{format}: {total} for {added}");
    }
}

#[test]
fn a_commit_shows_the_log_flush_only_if_it_has_a_duration() {
    let assumed = |events: Vec<Event>| {
        report(&numbered(events), write::xel, "--rtt 10ms")["assumptions"].to_string()
    };
    assert!(assumed(transactions(1)).contains("flush is unknown"));
    let as_text = |event: Event| match event.name {
        "begin_tran_completed" => Event { duration: 50, ..batch(55, event.end, "BEGIN TRAN") },
        "commit_tran_completed" => Event { duration: 150, ..batch(55, event.end, "COMMIT") },
        _ => event,
    };
    let said = assumed(transactions(1).into_iter().map(as_text).collect());
    assert!(said.contains("flush takes about 100 µs"), "{said}");
}
