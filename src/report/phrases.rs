//! Sentences that the terminal and the page share. They hold users' text as it came.

use sqlhop_replay::advice::{Bound, Certainty, Fix, Loop, LoopKind};
use sqlhop_replay::forecast::{Held, KnockOn, Slow, TIMEOUT_S};

use super::figures::millis;
use super::model::Report;
use crate::text::{self, count, counted, duration};

const MARKS: usize = 20;

pub fn application_name(name: &str) -> &str {
    if name.is_empty() { "(name not seen)" } else { name }
}

pub fn saves(fix: &Fix) -> String {
    match fix.certainty {
        Certainty::Estimate => duration(fix.saves_s),
        Certainty::UpperBound => format!("<{}", duration(fix.saves_s)),
        Certainty::LowerBound if fix.saves_s > 0.0 => format!(">{}", duration(fix.saves_s)),
        Certainty::LowerBound => "unknown".into(),
    }
}

/// What follows the list of fixes.
pub fn fix_notes(report: &Report) -> Vec<String> {
    let shared = (!report.fixes_exact)
        .then(|| "The savings take each loop's work to be shared evenly among its threads.".into());
    let now = report.focus.time_s(report.about.interactive);
    let moved = report.beside_database_s.filter(|&beside| beside < now * 0.99).map(|beside| {
        let lead =
            if report.fixes.is_empty() { "Moving" } else { "Or, with no other change, moving" };
        format!("{lead} the application next to the database leaves {}.", duration(beside))
    });
    shared.into_iter().chain(moved).collect()
}

pub fn loop_remarks(each: &Loop) -> Vec<String> {
    let sizes: Vec<String> = each.batched.iter().map(|batched| count(batched.size)).collect();
    let times: Vec<String> = each.batched.iter().map(|batched| duration(batched.time_s)).collect();
    let how = if each.kind == LoopKind::Cursor { "With rows a fetch of" } else { "In batches of" };
    let (was, will_be) = (duration(each.recorded_s), duration(each.predicted_s));
    let batches =
        format!("{was} becomes {will_be}. {how} {}: {}.", sizes.join(" / "), times.join(" / "));
    let together: Option<Vec<String>> =
        each.batched.iter().map(|b| b.one_transaction_s.map(duration)).collect();
    let commits = match together {
        Some(times) => format!("It commits every row. Those batches in one transaction: {}.", times.join(" / ")),
        None => "It commits every row. What one transaction saves is unknown; give --baseline-commit-latency.".into(),
    };
    let client = format!(
        "The client's own work, {}, is most of it. Batching round trips will not help much; faster \
         code or more threads will.",
        duration(each.client_s)
    );
    let remarks = [
        (true, batches.as_str()),
        (each.commit_per_row, &commits),
        (
            each.connection_per_request,
            "It opens a connection for each iteration, which is counted apart.",
        ),
        (
            each.across_connections && !each.connection_per_request,
            "It hops across pooled connections.",
        ),
        (
            each.needs_rewrite,
            "It reads a value and then writes, so it needs a rewrite and the saving is an upper bound.",
        ),
        (
            each.bound_by == Bound::Commits,
            "Commits are most of it. Batching round trips will not help much; one transaction will.",
        ),
        (each.bound_by == Bound::Client, &client),
        (
            each.bound_by == Bound::Server,
            "The server's work and the bytes are most of it. Batching round trips will not help much.",
        ),
    ];
    remarks.into_iter().filter(|remark| remark.0).map(|remark| remark.1.to_owned()).collect()
}

/// Each effect, with the tables or statements that it falls on.
pub fn knock_on(effects: &KnockOn) -> Vec<(String, Vec<String>)> {
    let held = |held: &Held| {
        let [was, will_be] = [held.mean_recorded_s, held.mean_predicted_s].map(duration);
        format!(
            "{was} becomes {will_be} on average, {} at the longest",
            duration(held.longest_predicted_s)
        )
    };
    let transactions = (effects.transactions.count > 0).then(|| {
        let all = counted(effects.transactions.count, "transaction");
        let tables = effects
            .tables
            .iter()
            .map(|table| format!("{}: {}", text::fit(&table.table, 32), held(table)));
        (
            format!("{all} open from the first write: {}.", held(&effects.transactions)),
            tables.collect(),
        )
    });
    let (was, will_be) = (count(effects.connections_recorded), count(effects.connections_needed));
    let connections =
        format!("Connections in use at once: {was} in the recording, {will_be} for the same load.");
    let timeouts = match effects.timeouts {
        0 => format!("No request newly passes a {TIMEOUT_S}-second timeout."),
        n => format!("{} would newly pass a {TIMEOUT_S}-second timeout.", counted(n, "request")),
    };
    let slow = |slow: &Slow| {
        format!(
            "{} x up to {}: {}",
            count(slow.count),
            duration(slow.longest_predicted_s),
            slow.text
        )
    };
    let slow = effects.timeout_patterns.iter().map(slow).collect();
    transactions.into_iter().chain([(connections, Vec::new()), (timeouts, slow)]).collect()
}

pub fn recorded_heading(report: &Report) -> String {
    let servers: Vec<&str> =
        report.coverage.servers.iter().take(2).map(|server| server.as_str()).collect();
    let against = if servers.is_empty() {
        String::new()
    } else {
        format!(" against a server that calls itself {}", servers.join(", "))
    };
    format!(
        "Recorded{}{against}",
        report.about.started.as_ref().map_or(String::new(), |at| format!(" {at}"))
    )
}

pub fn recorded(report: &Report) -> Vec<String> {
    let (about, time) = (&report.about, &report.time);
    let counts = [
        (report.requests, "request"),
        (report.connections, "connection"),
        (report.errors, "error"),
        (report.commits, "commit"),
    ];
    let counts = counts.map(|(n, noun)| counted(n, noun)).join(", ");
    let [span, active, client, network, server] =
        [about.span_s, about.active_s, time.client_s, time.network_s, time.server_s].map(duration);
    let mut facts = vec![
        format!(
            "{counts}; {} returned, {} affected.",
            counted(report.rows, "row"),
            count(report.rows_affected)
        ),
        format!(
            "Span {span}, active {active}. Client {client}, network {network}, server {server}."
        ),
    ];
    if about.interactive {
        facts.push(
            "The client's time includes the pauses of under a second between actions.".into(),
        );
    }
    if let [only] = report.applications.as_slice()
        && !only.application.name.is_empty()
    {
        let (name, driver) =
            (text::fit(&only.application.name, 60), text::fit(&only.application.driver, 60));
        facts.push(format!(
            "Application {name}{}{driver}.",
            if driver.is_empty() { "" } else { ", through " }
        ));
    }
    if let Some(kept) = &report.timekeeping {
        let [asked, achieved, late] =
            [kept.asked_ms, kept.achieved_ms, kept.late_p99_ms].map(millis);
        facts.push(format!(
            "Delay each way: {asked} asked, {achieved} achieved; late by {late} at p99."
        ));
    }
    if !report.marks.is_empty() {
        let marks = report.marks.iter().take(MARKS);
        let marks: Vec<String> = marks
            .map(|mark| format!("{} at {}", text::fit(&mark.name, 40), duration(mark.at_s)))
            .collect();
        facts.push(format!("Marks: {}.", marks.join(", ")));
    }
    facts
}
