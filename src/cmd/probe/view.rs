//! A probe's findings as text and as JSON.

use std::path::Path;

use serde_json::{Value, json};
use sqlhop_link::Hop;
use sqlhop_net::platform::quoted;
use sqlhop_probe::{Findings, Latency, PARALLEL, Throughput, Transfer};

use crate::cmd::hops;
use crate::page::Page;
use crate::text::{self, bytes, count, rate};

const BAR: usize = 40;

pub struct View<'a> {
    pub server: &'a str,
    pub found: &'a Findings,
    pub hop: &'a Hop,
    pub saved: Option<&'a Path>,
    /// The hop holds differences from an earlier probe.
    pub compared: bool,
}

impl View<'_> {
    pub fn text(&self) -> String {
        let found = self.found;
        let mut page = Page::default();
        let Findings { database, version, .. } = found;
        page.paragraph("", &format!("{}, database {database}: {version}", self.server));
        page.gap();
        for (label, figures) in self.summary() {
            page.paragraph(&format!("{label:<14}"), &figures);
        }
        histogram(&mut page, &found.rtt);
        if let Some(watched) = found.watched {
            let medians: Vec<_> = found.rtt.periods.iter().map(|&p| time(p)).collect();
            page.gap();
            page.line(0, &format!("Median round trip in each tenth of {}", time(watched)));
            page.paragraph("  ", &medians.join(", "));
        }
        if let Some(throughput) = &found.throughput {
            payloads(&mut page, throughput);
        }
        page.gap();
        found.warnings.iter().for_each(|warning| page.paragraph("warning: ", &warning.to_string()));
        page.gap();
        page.line(0, if self.compared { "As a hop, less today's server" } else { "As a hop" });
        let link = Hop { link: self.hop.link.clone(), ..Hop::default() };
        link.to_toml().lines().for_each(|line| page.line(2, line));
        page.verbatim(&match self.saved {
            Some(path) => {
                format!("Saved. Use it with: sqlhop report CAPTURE --hop {}", quoted(path))
            }
            None => "Add --save target.toml to keep it for --hop.".into(),
        });
        page.finish()
    }

    fn summary(&self) -> Vec<(&'static str, String)> {
        let Findings { rtt, login, speed, machine, .. } = self.found;
        let mut lines = vec![
            (
                "Round trip",
                format!(
                    "p50 {}, p95 {}, p99 {}, over {} trivial queries",
                    time(rtt.p50),
                    time(rtt.p95),
                    time(rtt.p99),
                    count(rtt.samples as u64)
                ),
            ),
            (
                "Login",
                format!(
                    "p50 {}, from {} to {}{}",
                    time(login.p50),
                    time(login.min),
                    time(login.max),
                    if self.found.redirected { ", with a redirect" } else { "" }
                ),
            ),
            (
                "Commit",
                self.found.commit.map_or(
                    "not measured; it needs --allow-writes and the right to create a table".into(),
                    |c| {
                        format!(
                            "{} ± {}, p95 {}, over {} commits",
                            time(c.latency),
                            time(c.margin),
                            time(c.p95),
                            count(c.samples as u64)
                        )
                    },
                ),
            ),
        ];
        if let Some(throughput) = &self.found.throughput {
            let Throughput { one_rate, eight_rate, capacity, .. } = throughput;
            let limit = match (capacity.window, capacity.bandwidth) {
                (Some(window), Some(_)) => format!(
                    "a window of {} holds each, and the bandwidth holds them all",
                    bytes(window)
                ),
                (Some(window), None) => {
                    format!("a window of {} holds each, and the bandwidth is higher", bytes(window))
                }
                (None, Some(_)) => "that is the limit of the network, or of the server".into(),
                (None, None) => "no window showed, and the bandwidth is higher".into(),
            };
            lines.push((
                "Throughput",
                format!(
                    "{} on one connection, {} on {PARALLEL}: {limit}",
                    rate(*one_rate),
                    rate(*eight_rate)
                ),
            ));
        }
        let server = [
            speed.iteration.map(|s| format!("{} a turn of a T-SQL loop", time(s))),
            speed.clock_read.map(|s| format!("{} a clock read", time(s))),
            speed.join_row.map(|s| format!("{} a joined row", time(s))),
        ];
        lines.push(("Server", server.into_iter().flatten().collect::<Vec<_>>().join(", ")));
        lines.push((
            "This machine",
            format!(
                "{} a step of an integer loop, {} a clock read",
                time(machine.step),
                time(machine.clock_read)
            ),
        ));
        lines.push((
            "Its timers",
            format!(
                "the link's is {} late (p99 {}); a plain sleep, {} (p99 {})",
                time(machine.timer_late.p50),
                time(machine.timer_late.p99),
                time(machine.sleep_late.p50),
                time(machine.sleep_late.p99)
            ),
        ));
        lines
    }

    pub fn json(&self) -> Value {
        let found = self.found;
        let ns = |seconds: Option<f64>| seconds.map(|s| s * 1e9);
        let transfers = |list: &[Transfer]| -> Value {
            list.iter().map(|t| json!({"bytes": t.bytes, "time_s": t.seconds})).collect()
        };
        json!({
            "schema": 1,
            "server": self.server,
            "version": found.version,
            "database": found.database,
            "redirected": found.redirected,
            "login": percentiles(&found.login),
            "rtt": percentiles(&found.rtt),
            "rtt_histogram": found.rtt.histogram.iter()
                .map(|&(bound, count)| json!({"up_to_ms": bound * 1e3, "count": count}))
                .collect::<Value>(),
            "rtt_periods_ms": found.rtt.periods.iter().map(|p| p * 1e3).collect::<Value>(),
            "duration_s": found.watched,
            "commit": found.commit.map(|c| json!({
                "samples": c.samples,
                "latency_ms": c.latency * 1e3,
                "margin_ms": c.margin * 1e3,
                "p95_ms": c.p95 * 1e3,
            })),
            "throughput": found.throughput.as_ref().map(|t| json!({
                "one_connection_bit_s": t.one_rate,
                "eight_connections_bit_s": t.eight_rate,
                "bandwidth_bit_s": t.capacity.bandwidth,
                "window_bytes": t.capacity.window,
                "one_connection": transfers(&t.one),
                "eight_connections": transfers(&t.eight),
            })),
            "server_speed": {
                "loop_iteration_ns": ns(found.speed.iteration),
                "clock_read_ns": ns(found.speed.clock_read),
                "join_row_ns": ns(found.speed.join_row),
            },
            "machine": {
                "loop_step_ns": found.machine.step * 1e9,
                "clock_read_ns": found.machine.clock_read * 1e9,
                "timer_late": percentiles(&found.machine.timer_late),
                "sleep_late": percentiles(&found.machine.sleep_late),
            },
            "hop": hops::to_json(self.hop),
            "warnings": found.warnings.iter().map(ToString::to_string).collect::<Value>(),
        })
    }
}

fn percentiles(latency: &Latency) -> Value {
    json!({
        "samples": latency.samples,
        "min_ms": latency.min * 1e3,
        "p50_ms": latency.p50 * 1e3,
        "p95_ms": latency.p95 * 1e3,
        "p99_ms": latency.p99 * 1e3,
        "max_ms": latency.max * 1e3,
    })
}

fn histogram(page: &mut Page, rtt: &Latency) {
    // Buckets whose bounds print alike are shown as one.
    let mut buckets: Vec<(String, usize)> = Vec::new();
    for &(bound, samples) in &rtt.histogram {
        match buckets.last_mut() {
            Some(last) if last.0 == time(bound) => last.1 += samples,
            _ => buckets.push((time(bound), samples)),
        }
    }
    let most = buckets.iter().map(|bucket| bucket.1).max().unwrap_or(0).max(1);
    let row = |(bound, samples): (String, usize)| {
        [
            format!("up to {bound}"),
            count(samples as u64),
            "#".repeat((samples * BAR).div_ceil(most)),
        ]
    };
    let title = format!(">Round trips, from {}", time(rtt.min));
    page.table([title.as_str(), ">", ""], buckets.into_iter().map(row));
}

fn payloads(page: &mut Page, throughput: &Throughput) {
    let cells = |transfer: Option<&Transfer>| {
        transfer.map_or_else(Default::default, |t| [bytes(t.bytes), time(t.seconds)])
    };
    let rows = (0..throughput.one.len().max(throughput.eight.len()))
        .map(|n| [cells(throughput.one.get(n)), cells(throughput.eight.get(n))].concat());
    page.table([">Payload on one connection", ">time", ">on eight, in all", ">time"], rows);
}

/// [`text::duration`], down to nanoseconds.
fn time(seconds: f64) -> String {
    match seconds * 1e9 {
        ns if ns < 9.995 => format!("{ns:.2} ns"),
        ns if ns < 999.5 => format!("{ns:.0} ns"),
        _ => text::duration(seconds),
    }
}
