//! The `--json` object. Its keys are promised; `docs/json.md` lists them.

use std::collections::BTreeMap;

use serde::Serialize;
use sqlhop_capture::record::{Text, seconds};
use sqlhop_forecast::compare::{Cause, Change, Run, Work, total};
use sqlhop_forecast::sign_off::SignOff;
use sqlhop_workload::patterns::{Pattern, Split};

use super::Compared;
use super::view::View;
use crate::report::usage::Usage;

#[derive(Serialize)]
pub struct Document<'a> {
    schema: u32,
    verdict: String,
    cause: Option<&'static str>,
    causes: BTreeMap<String, f64>,
    server_work: Option<&'static str>,
    slowdown: Option<f64>,
    wait_slowdown: Option<f64>,
    same_work: bool,
    fewer_requests_same_rows: bool,
    hop_lock_wait_s: f64,
    applications: &'a [SignOff],
    warnings: &'a [String],
    before: Capture<'a>,
    after: Capture<'a>,
    patterns: Vec<PatternChange<'a>>,
    patterns_truncated: bool,
}

impl<'a> Document<'a> {
    pub fn new(compared: &'a Compared, view: &'a View) -> Self {
        let comparison = &compared.comparison;
        let share =
            |cause: Cause| (format!("{}_s", cause.name()), comparison.causes.seconds(cause));
        Self {
            schema: 1,
            verdict: format!("{} {}", view.headline, view.cause),
            cause: comparison.blame().first().map(|cause| cause.name()),
            causes: Cause::ALL.map(share).into(),
            server_work: comparison.work().map(Work::name),
            slowdown: comparison.slowdown(),
            wait_slowdown: comparison.wait_slowdown(),
            same_work: comparison.is_same_work(),
            fewer_requests_same_rows: comparison.is_fix(),
            hop_lock_wait_s: comparison.hop_lock_wait_s(),
            applications: &compared.applications,
            warnings: &view.warnings,
            before: Capture::new(&compared.names[0], &comparison.before),
            after: Capture::new(&compared.names[1], &comparison.after),
            patterns: comparison.patterns.iter().map(PatternChange::new).collect(),
            patterns_truncated: comparison.patterns_truncated(),
        }
    }
}

#[derive(Serialize)]
struct Time {
    client_s: f64,
    network_s: f64,
    server_s: f64,
}

impl From<Split> for Time {
    fn from(split: Split) -> Self {
        let [client_s, network_s, server_s] =
            [split.client, split.network, split.server].map(seconds);
        Self { client_s, network_s, server_s }
    }
}

#[derive(Serialize)]
struct Capture<'a> {
    file: &'a str,
    servers: &'a [Text],
    connections: u64,
    requests: u64,
    calls: u64,
    rows: u64,
    rows_affected: u64,
    errors: u64,
    request_bytes: u64,
    response_bytes: u64,
    rtt_ms: f64,
    span_s: f64,
    active_s: f64,
    wait_s: f64,
    lock_wait_s: f64,
    total_s: f64,
    time: Time,
    #[serde(flatten)]
    usage: Usage,
}

impl<'a> Capture<'a> {
    fn new(file: &'a str, run: &'a Run) -> Self {
        let totals = &run.summary.totals;
        Self {
            file,
            servers: &run.servers,
            connections: totals.connections,
            requests: totals.requests,
            calls: totals.calls,
            rows: totals.rows,
            rows_affected: totals.rows_affected,
            errors: totals.errors,
            request_bytes: totals.request_bytes,
            response_bytes: totals.response_bytes,
            rtt_ms: totals.mean_rtt as f64 / 1e6,
            span_s: seconds(totals.span),
            active_s: seconds(totals.active),
            wait_s: seconds(totals.wait),
            lock_wait_s: seconds(run.lock_wait),
            total_s: seconds(total(totals.split)),
            time: totals.split.into(),
            usage: totals.usage.into(),
        }
    }
}

#[derive(Serialize)]
struct PatternChange<'a> {
    text: &'a str,
    status: &'static str,
    change_s: f64,
    server_work: Option<&'static str>,
    before: Figures,
    after: Figures,
}

impl<'a> PatternChange<'a> {
    fn new(change: &'a Change) -> Self {
        Self {
            text: &change.text,
            status: change.status().unwrap_or("kept"),
            change_s: change.growth() as f64 / 1e9,
            server_work: change.work().map(Work::name),
            before: Figures::new(&change.before),
            after: Figures::new(&change.after),
        }
    }
}

#[derive(Serialize)]
struct Figures {
    count: u64,
    total_s: f64,
    p50_s: Option<f64>,
    p95_s: Option<f64>,
    request_bytes: u64,
    response_bytes: u64,
    rows: u64,
    errors: u64,
    time: Time,
    #[serde(flatten)]
    usage: Usage,
}

impl Figures {
    fn new(pattern: &Pattern) -> Self {
        let percentile = |time| (pattern.count > 0).then(|| seconds(time));
        Self {
            count: pattern.count,
            total_s: seconds(pattern.total),
            p50_s: percentile(pattern.p50),
            p95_s: percentile(pattern.p95),
            request_bytes: pattern.request_bytes,
            response_bytes: pattern.response_bytes,
            rows: pattern.rows,
            errors: pattern.errors,
            time: pattern.split.into(),
            usage: pattern.usage.into(),
        }
    }
}
