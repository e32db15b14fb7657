//! The report and the simulated replay, for a terminal.

use sqlhop_replay::forecast::Run;

use super::about::About;
use super::figures::{added, link_name, millis, range, signed, times};
use super::model::{Replay, Report};
use super::{explain, sections, verdict};
use crate::page::Page;
use crate::text::{counted, duration};

/// `top` is how many loops and patterns to show.
pub fn render(report: &Report, top: usize) -> String {
    let mut page = Page::default();
    report.headline.iter().for_each(|line| page.paragraph("", line));
    warnings(&mut page, &report.about);
    if report.round_trips > 0 {
        sections::fixes(&mut page, report);
        if report.runs.len() > 1 {
            runs(&mut page, &report.about, &report.runs);
        }
        sections::applications(&mut page, report);
        sections::actions(&mut page, report, top);
        sections::loops(&mut page, report, top);
        sections::knock_on(&mut page, report);
    }
    sections::recorded(&mut page, report, top);
    if report.round_trips > 0 {
        basis(&mut page, &report.about);
    }
    if report.about.explain {
        explain::models(&mut page, report.applications.iter().map(|each| &each.application));
    }
    page.finish()
}

pub fn render_replay(replay: &Replay) -> String {
    let (mut page, about) = (Page::default(), &replay.about);
    if let Some(last) = replay.runs.last() {
        verdict::opening(about, last).iter().for_each(|line| page.paragraph("", line));
    }
    if let Some(runs) = &replay.unbatched_runs {
        let each =
            |run: &Run| format!("{} {}", duration(run.time_s(about.interactive)), link_name(run));
        let each: Vec<String> = runs.iter().map(each).collect();
        let subject = if about.interactive { "its actions take" } else { "it takes" };
        page.paragraph("", &format!("Unbatched, {subject} {}.", each.join(", ")));
    }
    if let Some(budget) = &about.budget {
        page.paragraph("", &budget.text);
    }
    let (requests, trips) =
        (counted(replay.requests, "request"), counted(replay.round_trips, "round trip"));
    page.paragraph("", &format!("Simulated: {requests} in {trips}, with the logins'."));
    warnings(&mut page, about);
    runs(&mut page, about, &replay.runs);
    basis(&mut page, about);
    if about.explain {
        explain::models(&mut page, replay.applications.iter());
    }
    page.finish()
}

fn warnings(page: &mut Page, about: &About) {
    if !about.warnings.is_empty() {
        page.gap();
    }
    about.warnings.iter().for_each(|warning| page.paragraph("Warning: ", warning));
}

fn runs(page: &mut Page, about: &About, runs: &[Run]) {
    if about.interactive {
        page.table(ACTION_COLUMNS, runs.iter().map(action_cells));
    } else {
        page.table(JOB_COLUMNS, runs.iter().map(job_cells));
    }
}

/// The headings and rows of the table of runs, for the page.
pub fn run_table<'a>(
    about: &About,
    runs: impl Iterator<Item = &'a Run>,
) -> (Vec<&'static str>, Vec<Vec<String>>) {
    let plain = |headings: &[&'static str]| headings.iter().map(|h| &h[1..]).collect();
    if about.interactive {
        (plain(&ACTION_COLUMNS), runs.map(|run| action_cells(run).into()).collect())
    } else {
        (plain(&JOB_COLUMNS), runs.map(|run| job_cells(run).into()).collect())
    }
}

const JOB_COLUMNS: [&str; 6] =
    [">Added RTT", ">in all", ">predicted", ">range", ">active", ">slowdown"];

fn job_cells(run: &Run) -> [String; 6] {
    let (total, range) = (millis(run.total_rtt_ms), range(run.low_s, run.high_s));
    [
        added(run),
        total,
        duration(run.predicted_s),
        range,
        duration(run.active_s),
        times(run.slowdown),
    ]
}

const ACTION_COLUMNS: [&str; 8] =
    [">Added RTT", ">in all", ">action p50", ">p95", ">worst", ">slowdown", ">span", ">range"];

fn action_cells(run: &Run) -> [String; 8] {
    let gain = run.action_gain.unwrap_or_default();
    let [p50, p95, worst] = [gain.p50_s, gain.p95_s, gain.worst_s].map(signed);
    let (total, range) = (millis(run.total_rtt_ms), range(run.low_s, run.high_s));
    [added(run), total, p50, p95, worst, times(run.slowdown), duration(run.predicted_s), range]
}

fn basis(page: &mut Page, about: &About) {
    for (heading, lines) in
        [("Who waits for whom", &about.who_waits), ("Assumptions", &about.assumptions)]
    {
        if !lines.is_empty() {
            page.gap();
            page.line(0, heading);
            lines.iter().for_each(|line| page.paragraph("  ", line));
        }
    }
}
