//! A comparison in words and formatted figures, which the terminal and the page both lay out.

use sqlhop_capture::record::{Nanos, Usage, seconds};
use sqlhop_forecast::compare::{Cause, Change, Comparison, NOISE, Run, Work, total};
use sqlhop_forecast::sign_off::SignOff;
use sqlhop_workload::patterns::{MAX_PATTERNS, Pattern, Split, Totals};

use super::Compared;
use super::sign_off::{self, Section, sections};
use crate::text::{bytes, clean, count, counted, duration};

pub const PATTERN_COLUMNS: [&str; 9] =
    ["calls", "time", "p50", "p95", "bytes", "errors", "client", "network", "server"];

/// All of its text is free of control characters.
pub struct View {
    pub names: [String; 2],
    /// Which servers the two were recorded against, if they said.
    pub servers: Option<String>,
    pub headline: String,
    pub cause: String,
    pub warnings: Vec<String>,
    pub applications: Vec<Section>,
    pub splits: [Split; 2],
    /// What each cause adds to the total time.
    pub causes: [(Cause, String); 4],
    pub totals: Vec<Total>,
    pub patterns: Listing,
    pub appeared: Listing,
    pub vanished: Listing,
}

pub struct Total {
    pub label: &'static str,
    /// It is a part of the row above.
    pub is_part: bool,
    /// Before, after and the change.
    pub cells: [String; 3],
}

pub struct Listing {
    pub shown: Vec<PatternRow>,
    pub left_out: usize,
}

pub struct PatternRow {
    pub text: String,
    pub status: Option<&'static str>,
    pub change: String,
    /// Before and after, under [`PATTERN_COLUMNS`].
    pub figures: [[String; 9]; 2],
    /// How often it ran, in whichever capture has more of it.
    pub calls: String,
}

impl View {
    pub fn new(compared: &Compared, top: usize) -> Self {
        let comparison = &compared.comparison;
        let names = compared.names.each_ref().map(|name| clean(name));
        let listing = |wanted: &dyn Fn(&Change) -> bool| {
            let mut changes = comparison.patterns.iter().filter(|change| wanted(change));
            let shown = changes.by_ref().take(top).map(PatternRow::new).collect();
            Listing { shown, left_out: changes.count() }
        };
        let losses = compared.losses.iter().map(|loss| clean(loss));
        Self {
            servers: servers(comparison),
            headline: headline(compared),
            cause: explanation(compared),
            warnings: losses.chain(warnings(compared, &names)).collect(),
            applications: sections(&compared.applications, top),
            splits: comparison.totals().map(|totals| totals.split),
            causes: Cause::ALL.map(|cause| (cause, signed(comparison.causes.seconds(cause)))),
            totals: totals(comparison),
            patterns: listing(&|_| true),
            appeared: listing(&|change| change.before.count == 0),
            vanished: listing(&|change| change.after.count == 0),
            names,
        }
    }
}

impl PatternRow {
    fn new(change: &Change) -> Self {
        let figures = |pattern: &Pattern| {
            if pattern.count == 0 {
                return std::array::from_fn(|i| if i == 0 { "0" } else { "-" }.to_owned());
            }
            [
                count(pattern.count),
                time(pattern.total),
                time(pattern.p50),
                time(pattern.p95),
                bytes(pattern.request_bytes.saturating_add(pattern.response_bytes)),
                count(pattern.errors),
                time(pattern.split.client),
                time(pattern.split.network),
                time(pattern.split.server),
            ]
        };
        Self {
            text: clean(&change.text),
            status: change.status().or(change.work().map(work_name)),
            change: signed(change.growth() as f64 / 1e9),
            figures: [figures(&change.before), figures(&change.after)],
            calls: count(change.before.count.max(change.after.count)),
        }
    }
}

fn time(nanos: Nanos) -> String {
    duration(seconds(nanos))
}

/// What is left of a sum's rounding shows as nothing.
fn signed(seconds: f64) -> String {
    match seconds {
        s if s.abs() < 1e-9 => duration(0.0),
        s => format!("{}{}", if s > 0.0 { "+" } else { "" }, duration(s)),
    }
}

fn growth(before: u64, after: u64) -> String {
    match after as f64 / before as f64 {
        _ if before == after => "same".into(),
        _ if before == 0 => "new".into(),
        ratio if ratio >= 100.0 => format!("{ratio:.0}x"),
        ratio if ratio >= 2.0 => format!("{ratio:.1}x"),
        ratio => format!("{:+.1}%", (ratio - 1.0) * 100.0),
    }
}

fn servers(comparison: &Comparison) -> Option<String> {
    let names = |run: &Run| match &run.servers[..] {
        [] => "(not seen)".to_owned(),
        servers => servers.iter().map(|server| clean(server)).collect::<Vec<_>>().join(" and "),
    };
    let (before, after) = (&comparison.before, &comparison.after);
    match before.servers == after.servers {
        true if before.servers.is_empty() => None,
        true => Some(format!("The server gave its name as {}.", names(before))),
        false => Some(format!(
            "The server gave its name as {}, then as {}.",
            names(before),
            names(after)
        )),
    }
}

/// The answer, which a fix that worked is: total times say little where the RTTs differ.
fn headline(compared: &Compared) -> String {
    let comparison = &compared.comparison;
    let rtt = time(comparison.after.summary.totals.mean_rtt);
    sign_off::headline(&compared.applications, &rtt).unwrap_or_else(|| measured(comparison))
}

/// How the total time changed.
fn measured(comparison: &Comparison) -> String {
    let sums = comparison.totals().map(|totals| total(totals.split));
    let waits = comparison.totals().map(|totals| totals.wait);
    let became =
        |[was, is]: [Nanos; 2]| format!("{} became {} ({})", time(was), time(is), growth(was, is));
    if comparison.total_changed() {
        let way = if sums[1] > sums[0] { "slower" } else { "faster" };
        format!("It is {way}: its total time of {}.", became(sums))
    } else if comparison.waiting_changed() {
        format!("It takes as long, but its waiting changed: {}.", became(waits))
    } else {
        format!("There is no change: its total time of {}.", became(sums))
    }
}

/// What follows the headline.
fn explanation(compared: &Compared) -> String {
    let comparison = &compared.comparison;
    let is_signed_off = compared.applications.iter().any(SignOff::is_fixed);
    let [was, is] = comparison.totals().map(|totals| time(totals.mean_rtt));
    let sentences = if is_signed_off && rtt_changed(comparison) {
        let links = format!("The totals below are as recorded, at an RTT of {was} and then {is}.");
        vec![fix(comparison), Some(links)]
    } else {
        let total = is_signed_off.then(|| measured(comparison));
        vec![total, fix(comparison), Some(cause(comparison)), locks(comparison), work(comparison)]
    };
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn cause(comparison: &Comparison) -> String {
    let describe = |cause: &Cause| {
        let added = signed(comparison.causes.seconds(*cause));
        let [was, is] = comparison.totals().map(|totals| time(totals.mean_rtt));
        match cause {
            Cause::Workload => format!("the amount of work ({added})"),
            Cause::Network if rtt_changed(comparison) => {
                format!("the network ({added}; RTT {was} became {is})")
            }
            cause => format!("the {} ({added})", cause.name()),
        }
    };
    match &comparison.blame().iter().map(describe).collect::<Vec<_>>()[..] {
        [] => format!(
            "Two runs like these differ by up to {:.0}% anyway.",
            comparison.noise() * 100.0
        ),
        all if comparison.is_fix() => format!("That shows in {}.", all.join(" and ")),
        [one] => format!("The cause is {one}."),
        several => format!("The causes are {}.", several.join(" and ")),
    }
}

fn rtt_changed(comparison: &Comparison) -> bool {
    let [was, is] = comparison.totals().map(|totals| totals.mean_rtt);
    /// Two measurements of one path differ by this many nanoseconds, however short it is.
    const JITTER: f64 = 50_000.0;
    was.abs_diff(is) as f64 > (was as f64 * NOISE).max(JITTER)
}

fn fix(comparison: &Comparison) -> Option<String> {
    let [was, is] = comparison.totals().map(|totals| totals.requests);
    let (was, is) = (count(was), counted(is, "request"));
    comparison.is_fix().then(|| format!("The same rows took {is} in place of {was}."))
}

fn locks(comparison: &Comparison) -> Option<String> {
    let (waits, network) =
        (comparison.hop_lock_wait_s(), comparison.causes.seconds(Cause::Network));
    let is_named = comparison.blame().contains(&Cause::Network);
    (is_named && waits / network > NOISE).then(|| {
        format!(
            "Of the network's part, {} is waiting for locks, which are held across round trips.",
            duration(waits.abs())
        )
    })
}

fn work_name(work: Work) -> &'static str {
    match work {
        Work::MoreRoundTrips => "more round trips",
        Work::SameWorkSlower => "the same work, done slower",
        Work::MoreReads => "more reads: probably another plan",
    }
}

/// What the server's own counts say, where both captures have them.
fn work(comparison: &Comparison) -> Option<String> {
    let (work, [before, after]) = (comparison.work()?, comparison.totals());
    let evidence = match work {
        Work::MoreRoundTrips => {
            format!("{} became {}", counted(before.calls, "call"), count(after.calls))
        }
        Work::MoreReads => {
            let change = comparison.patterns.iter().find(|change| change.work() == Some(work));
            let [was, is] =
                change.and_then(Change::reads_a_call)?.map(|reads| count(reads.round() as u64));
            format!("{was} pages a call became {is} for {}", crate::text::fit(&change?.text, 60))
        }
        Work::SameWorkSlower => match before.usage.cpu.zip(after.usage.cpu) {
            Some((was, is)) => {
                format!("no more pages a call, and CPU {} became {}", time(was), time(is))
            }
            None => "no more pages a call".into(),
        },
    };
    Some(format!("The server's own figures show {} ({evidence}).", work_name(work)))
}

fn warnings(compared: &Compared, names: &[String; 2]) -> Vec<String> {
    let comparison = &compared.comparison;
    let mut warnings = Vec::new();
    // A fix that is signed off has been judged for the same pages, or the same rows.
    if !comparison.is_same_work() && !compared.applications.iter().any(SignOff::is_fixed) {
        let mut ways: Vec<String> = (comparison.mismatches().iter())
            .map(|m| format!("{} {} became {}", count(m.before), m.what, count(m.after)))
            .collect();
        if ways.is_empty() {
            let share = comparison.unmatched_share() * 100.0;
            ways.push(format!("{share:.0}% of the calls have no counterpart in the other"));
        }
        let ways = ways.join("; ");
        warnings.push(format!(
            "the two did different work ({ways}); judge by each pattern's p50 and p95"
        ));
    }
    let [before, after] = comparison.totals().map(|totals| totals.errors);
    if after > before {
        let (before, after) = (count(before), count(after));
        warnings.push(format!(
            "errors rose from {before} to {after}, and a call that fails may be quicker for it"
        ));
    }
    for (run, name) in [&comparison.before, &comparison.after].into_iter().zip(names) {
        if run.encrypted > 0 {
            let requests = counted(run.encrypted, "encrypted request");
            warnings.push(format!("{name} has times only for {requests}, listed as one pattern"));
        }
        if run.traced {
            warnings.push(format!(
                "{name} comes from a trace, which has no byte counts and leaves the network's time in the client's"
            ));
        }
        if let Some(floor) = run.summary.totals.floor.unexplained() {
            warnings.push(format!(
                "no request in {name} was answered in under {}; if a tunnel led to the server, that much of each is the network's",
                time(floor)
            ));
        }
        if run.unmeasured > 0 {
            let connections = counted(run.unmeasured, "connection");
            warnings.push(format!(
                "{name} has no measure of the path for {connections}, so its RTT counts as server time"
            ));
        }
    }
    if comparison.patterns_truncated() {
        warnings.push(format!(
            "there are over {} patterns, so light ones were dropped and may seem to appear or vanish",
            count(MAX_PATTERNS as u64)
        ));
    }
    warnings
}

fn totals(comparison: &Comparison) -> Vec<Total> {
    let [before, after] = comparison.totals();
    type Row = (&'static str, fn(&Totals) -> u64, fn(u64) -> String);
    const PARTS: [&str; 3] = ["client", "network", "server"];
    const ROWS: [Row; 16] = [
        ("total time", |t| total(t.split), time),
        (PARTS[0], |t| t.split.client, time),
        (PARTS[1], |t| t.split.network, time),
        (PARTS[2], |t| t.split.server, time),
        ("time waiting", |t| t.wait, time),
        ("time in logins", |t| t.login, time),
        ("span", |t| t.span, time),
        ("mean RTT", |t| t.mean_rtt, time),
        ("connections", |t| t.connections, count),
        ("requests", |t| t.requests, count),
        ("calls", |t| t.calls, count),
        ("rows returned", |t| t.rows, count),
        ("rows affected", |t| t.rows_affected, count),
        ("errors", |t| t.errors, count),
        ("bytes sent", |t| t.request_bytes, bytes),
        ("bytes received", |t| t.response_bytes, bytes),
    ];
    let row = |(label, figure, format): Row| {
        let (was, is) = (figure(before), figure(after));
        Total {
            label,
            is_part: PARTS.contains(&label),
            cells: [format(was), format(is), growth(was, is)],
        }
    };
    type Figure = (fn(&Usage) -> Option<u64>, fn(u64) -> String);
    let figures: [Figure; 4] = [
        (|u| u.cpu, time),
        (|u| u.logical_reads, count),
        (|u| u.physical_reads, count),
        (|u| u.writes, count),
    ];
    let usage = crate::report::usage::HEADINGS.into_iter().zip(figures).filter_map(
        |(label, (figure, format))| {
            let (was, is) = (figure(&before.usage)?, figure(&after.usage)?);
            Some(Total { label, is_part: false, cells: [format(was), format(is), growth(was, is)] })
        },
    );
    let has_bytes = !comparison.before.traced && !comparison.after.traced;
    let rows = ROWS.into_iter().filter(|row| has_bytes || !row.0.starts_with("bytes"));
    let mut rows: Vec<Total> = rows.map(row).chain(usage).collect();
    let (was, is) = (comparison.before.lock_wait, comparison.after.lock_wait);
    if was.max(is) > 0 {
        let cells = [time(was), time(is), growth(was, is)];
        rows.insert(1 + PARTS.len(), Total { label: "of that, lock waits", is_part: true, cells });
    }
    rows
}
