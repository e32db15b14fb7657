//! Everything that a report says. `docs/json.md` describes it.
//!
//! Texts that came from a capture are raw, here and inside the sentences: a view must escape them.

use serde::Serialize;
use sqlhop_capture::record::{Text, seconds};
use sqlhop_forecast::advice::{DriverTrips, Fix, Loop, Written};
use sqlhop_forecast::estate::{Assessment, Check, Decision, Judgement, Outlook};
use sqlhop_forecast::forecast::{
    ActionKind, Application, Bucket, Coverage, ErrorCount, Forecast, KnockOn, PageKind, Run,
    Timeline,
};
use sqlhop_workload::patterns;

use super::about::About;

pub const DEFAULT_TOP: usize = 10;
pub(super) const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    #[serde(flatten)]
    pub about: About,
    /// The answer and the verdict, with what must be read beside them.
    pub headline: Vec<String>,
    pub connections: u64,
    pub requests: u64,
    pub calls: u64,
    pub round_trips: u64,
    pub rows: u64,
    pub rows_affected: u64,
    pub errors: u64,
    pub commits: u64,
    pub possible_commits: u64,
    pub request_bytes: u64,
    pub response_bytes: u64,
    pub wait_s: f64,
    pub time: Time,
    /// The short pauses in which nobody was waiting, which `time` leaves out.
    pub client_idle_s: f64,
    /// Today's log flush, if it is known.
    pub baseline_commit_latency_ms: Option<f64>,
    pub runs: Vec<Run>,
    /// The link that all below is about: the last of `runs`, or an example if none was asked.
    pub focus: Run,
    pub focus_is_example: bool,
    pub fixes: Vec<Fix>,
    /// Those that only the vendor of bought software can make.
    pub vendor_fixes: Vec<Fix>,
    /// Whether the fixes were simulated on the slowest chain, and not shared among threads.
    pub fixes_exact: bool,
    /// The time with the application moved next to the database.
    pub beside_database_s: Option<f64>,
    pub loops: Vec<Loop>,
    pub driver_trips: Vec<DriverTrips>,
    /// Those of them that only begin, end, check or set up a transaction.
    pub transaction_trips: u64,
    pub frameworks: Vec<Written>,
    pub applications: Vec<Verdict>,
    pub actions: u64,
    pub chattiest_actions: Vec<ActionKind>,
    pub knock_on: KnockOn,
    /// All that were tracked, in the order of `--sort`.
    pub patterns: Vec<Pattern>,
    pub patterns_truncated: bool,
    pub error_messages: Vec<ErrorCount>,
    pub coverage: Coverage,
    pub timekeeping: Option<Timekeeping>,
    /// By rising RTT, with the focus among them.
    #[serde(skip)]
    pub stops: Vec<Stop>,
    pub histogram: Vec<Bucket>,
    pub timeline: Timeline,
    pub marks: Vec<Mark>,
}

/// What `replay` says when it simulates.
#[derive(Serialize)]
pub struct Replay {
    pub schema: u32,
    #[serde(flatten)]
    pub about: About,
    pub requests: u64,
    /// With the logins', and after batching.
    pub round_trips: u64,
    pub runs: Vec<Run>,
    /// With `--batch` or `--commit-every`, the same runs without them.
    pub unbatched_runs: Option<Vec<Run>>,
    /// Over the last link.
    pub applications: Vec<Application>,
}

#[derive(Serialize)]
pub struct Time {
    pub client_s: f64,
    pub network_s: f64,
    pub server_s: f64,
}

#[derive(Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub application: Application,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub page_kinds: Vec<PageVerdict>,
    /// The decision and its figures in words, and what the scorecard says after the decision.
    pub verdict: String,
    pub reason: String,
}

/// A kind of page over the link that is diagnosed.
#[derive(Serialize)]
pub struct PageVerdict {
    #[serde(flatten)]
    kind: PageKind,
    fixed_s: Option<f64>,
    target_s: f64,
    decision: Decision,
}

impl PageVerdict {
    fn new(kind: &PageKind, check: &Check) -> Self {
        Self {
            kind: kind.clone(),
            fixed_s: check.fixed.map(|fixed| fixed.likely_s),
            target_s: check.target_s,
            decision: check.decision,
        }
    }
}

#[derive(Serialize)]
pub struct Pattern {
    pub text: Text,
    pub count: u64,
    pub total_s: f64,
    pub p50_s: f64,
    pub p95_s: f64,
    pub p99_s: f64,
    pub rows: u64,
    pub errors: u64,
    pub time: Time,
    #[serde(flatten)]
    pub usage: crate::report::usage::Usage,
}

/// The delay that the proxy was asked for and the one that it gave, each way, on average.
#[derive(Serialize)]
pub struct Timekeeping {
    pub asked_ms: f64,
    pub achieved_ms: f64,
    pub late_p99_ms: f64,
    pub late_max_ms: f64,
}

/// One stop of the page's slider.
pub struct Stop {
    pub run: Run,
    /// It differs from the focus only in its round trip, so a chart's line may pass through it.
    pub is_on_curve: bool,
    place: Place,
}

/// Where a run stands in a forecast, and so where an application's outlook for it does.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Focus,
    Asked(usize),
    Curve(usize),
}

impl Stop {
    pub fn is_focus(&self) -> bool {
        self.place == Place::Focus
    }

    fn is_same_link(&self, other: &Self) -> bool {
        let is_same_hop = self.is_on_curve && other.is_on_curve || self.run.hop == other.run.hop;
        is_same_hop && self.run.rtt_ms == other.run.rtt_ms
    }

    pub fn outlook<'a>(&self, judged: &'a Judgement) -> &'a Outlook {
        let found = match self.place {
            Place::Focus => None,
            Place::Asked(at) => judged.runs.get(at),
            Place::Curve(at) => judged.curve.get(at),
        };
        found.unwrap_or(&judged.focus)
    }
}

#[derive(Serialize)]
pub struct Mark {
    pub at_s: f64,
    pub name: Text,
}

impl From<patterns::Split> for Time {
    fn from(split: patterns::Split) -> Self {
        Self {
            client_s: seconds(split.client),
            network_s: seconds(split.network),
            server_s: seconds(split.server),
        }
    }
}

impl From<patterns::Pattern> for Pattern {
    fn from(pattern: patterns::Pattern) -> Self {
        let [p50_s, p95_s, p99_s] = [pattern.p50, pattern.p95, pattern.p99].map(seconds);
        let patterns::Pattern { text, count, total, rows, errors, split, usage, .. } = pattern;
        Self {
            text,
            count,
            total_s: seconds(total),
            p50_s,
            p95_s,
            p99_s,
            rows,
            errors,
            time: split.into(),
            usage: usage.into(),
        }
    }
}

impl Report {
    /// All but its sentences.
    pub(super) fn new(about: About, forecast: Forecast, assessment: Assessment) -> Self {
        let Assessment { judgements, curve } = assessment;
        let stops = stops(&forecast, &curve);
        let (totals, kept) = (forecast.summary.totals, forecast.events.timekeeping);
        let per_delivery = |sum: u64| sum as f64 / kept.deliveries as f64 / 1e6;
        let judged = |(application, judgement): (Application, Judgement)| {
            let kinds = application.page_kinds.iter().zip(&judgement.focus.kinds);
            let page_kinds = kinds.map(|(kind, check)| PageVerdict::new(kind, check)).collect();
            Verdict {
                application,
                judgement,
                page_kinds,
                verdict: String::new(),
                reason: String::new(),
            }
        };
        Self {
            schema: SCHEMA,
            about,
            headline: Vec::new(),
            connections: totals.connections,
            requests: totals.requests,
            calls: totals.calls,
            round_trips: forecast.round_trips,
            rows: totals.rows,
            rows_affected: totals.rows_affected,
            errors: totals.errors,
            commits: totals.commits,
            possible_commits: totals.possible_commits,
            request_bytes: totals.request_bytes,
            response_bytes: totals.response_bytes,
            wait_s: seconds(totals.wait),
            time: totals.split.into(),
            client_idle_s: seconds(totals.client_idle),
            baseline_commit_latency_ms: forecast.flush_s.map(|flush| flush * 1e3),
            runs: forecast.runs,
            focus: forecast.focus,
            focus_is_example: forecast.focus_is_example,
            fixes: forecast.diagnosis.fixes,
            vendor_fixes: forecast.diagnosis.for_vendors,
            fixes_exact: forecast.diagnosis.exact,
            beside_database_s: forecast.diagnosis.beside_s,
            loops: forecast.diagnosis.loops,
            transaction_trips: (forecast.diagnosis.driver_trips.iter())
                .filter_map(|trips| trips.of_transaction.then_some(trips.round_trips))
                .sum(),
            driver_trips: forecast.diagnosis.driver_trips,
            frameworks: forecast.diagnosis.frameworks,
            applications: forecast.applications.into_iter().zip(judgements).map(judged).collect(),
            actions: forecast.actions,
            chattiest_actions: forecast.chattiest,
            knock_on: forecast.knock_on,
            patterns: forecast.summary.patterns.into_iter().map(Pattern::from).collect(),
            patterns_truncated: forecast.summary.patterns_truncated,
            error_messages: forecast.errors,
            coverage: forecast.coverage,
            timekeeping: (kept.deliveries > 0).then(|| Timekeeping {
                asked_ms: per_delivery(kept.asked),
                achieved_ms: per_delivery(kept.asked.saturating_add(kept.late)),
                late_p99_ms: seconds(kept.late_p99) * 1e3,
                late_max_ms: seconds(kept.late_max) * 1e3,
            }),
            stops,
            histogram: forecast.histogram,
            timeline: forecast.timeline,
            marks: (forecast.events.marks.into_iter())
                .map(|mark| Mark { at_s: seconds(mark.at), name: mark.name })
                .collect(),
        }
    }
}

/// Every link that was asked, and the points of the curve between them.
fn stops(forecast: &Forecast, curve: &[Run]) -> Vec<Stop> {
    let focus = &forecast.focus;
    let stop =
        |place, run: &Run| Stop { run: run.clone(), is_on_curve: run.hop == focus.hop, place };
    let asked = forecast.runs.iter().enumerate().filter(|(_, run)| !run.as_recorded);
    let asked = asked.map(|(at, run)| stop(Place::Asked(at), run));
    // A hop's name stands for its own round trip.
    let curve = curve.iter().enumerate().map(|(at, run)| Stop {
        run: Run { hop: None, ..run.clone() },
        is_on_curve: true,
        place: Place::Curve(at),
    });
    let mut stops = vec![stop(Place::Focus, focus)];
    for stop in asked.chain(curve) {
        if !stops.iter().any(|known| known.is_same_link(&stop)) {
            stops.push(stop);
        }
    }
    stops.sort_by(|a, b| a.run.rtt_ms.total_cmp(&b.run.rtt_ms));
    stops
}
