//! The body of the terminal report.

use sqlhop_replay::advice::{Fix, Loop, LoopKind};

use super::figures::signed;
use super::model::Report;
use super::{phrases, queueing};
use crate::page::Page;
use crate::text::{self, count, counted, duration};

const DETAILED_FIXES: usize = 3;
const DETAILED_LOOPS: usize = 5;
const LISTED: usize = 5;
const BRANCHES: usize = 8;

pub fn fixes(page: &mut Page, report: &Report) {
    let row = |(fix, n): (&Fix, usize)| {
        let trips = if fix.round_trips > 0 { count(fix.round_trips) } else { "-".into() };
        let (title, needs) = (format!("{n} {}", fix.title), fix.needs.name().into());
        [
            title,
            trips,
            duration(fix.adds_s),
            fix.remedy.clone(),
            needs,
            phrases::saves(fix),
            duration(fix.leaves_s),
        ]
    };
    let headings = ["Fix in this order", ">trips", ">adds", "remedy", "needs", ">saves", ">leaves"];
    page.table(headings, report.fixes.iter().zip(1..).map(row));
    page.gap();
    for (fix, n) in report.fixes.iter().zip(1..) {
        let first =
            report.fixes.iter().position(|first| first.how == fix.how).map_or(n, |at| at + 1);
        let how = if first < n { format!("As for {first}.") } else { fix.how.clone() };
        page.paragraph(&format!("{n} "), &how);
        if let Some(place) = phrases::fix_place(report, fix) {
            page.paragraph("  In:     ", &place);
        }
        if first == n && n <= DETAILED_FIXES {
            in_full(page, fix);
        }
    }
    phrases::fix_notes(report).iter().for_each(|note| page.paragraph("", note));
}

fn in_full(page: &mut Page, fix: &Fix) {
    for (label, code) in [("Before:", &fix.before), ("After:", &fix.after)] {
        if let Some(code) = code {
            page.line(2, label);
            code.lines().for_each(|line| page.verbatim(&format!("    {line}")));
        }
    }
    let mut last = "";
    for (label, detail) in phrases::fix_details(fix) {
        let is_new = std::mem::replace(&mut last, label) != label;
        let lead = format!("  {:8}", if is_new { format!("{label}:") } else { String::new() });
        page.paragraph(&lead, &detail);
    }
    page.gap();
}

pub fn applications(page: &mut Page, report: &Report) {
    if report.applications.len() < 2 {
        return;
    }
    let rows = report.applications.iter().map(|each| {
        let name = text::fit(phrases::application_name(&each.application.name), 22);
        [name, count(each.application.requests), each.verdict.clone()]
    });
    page.table(["Application", ">requests", "verdict"], rows);
}

pub fn actions(page: &mut Page, report: &Report, top: usize) {
    if report.chattiest_actions.is_empty() {
        return;
    }
    page.gap();
    page.line(0, &format!("Chattiest of {}", counted(report.actions, "action")));
    for kind in report.chattiest_actions.iter().take(top.min(LISTED)) {
        let (was, gain) = (duration(kind.mean_recorded_s), signed(kind.mean_gain_s));
        let (times, most) = (counted(kind.count, "time"), count(kind.most_requests));
        page.line(
            2,
            &format!(
                "{:.0} requests each (at most {most}), {times}: {was} {gain}",
                kind.mean_requests
            ),
        );
        for statement in kind.statements.iter().take(LISTED) {
            page.line(4, &format!("{} x {}", count(statement.count), statement.text));
        }
    }
}

pub fn loops(page: &mut Page, report: &Report, top: usize) {
    for each in report.loops.iter().take(top.min(DETAILED_LOOPS)) {
        page.gap();
        one_loop(page, each);
    }
    let rest = report.loops.iter().take(top).skip(DETAILED_LOOPS).map(|each| {
        [
            each.title.clone(),
            count(each.iterations),
            share(each.share),
            duration(each.recorded_s),
            duration(each.predicted_s),
        ]
    });
    page.table(["Other loops", ">iterations", ">share", ">recorded", ">predicted"], rest);
    if report.loops.len() > top {
        page.line(
            0,
            &format!("{} more in --json.", counted((report.loops.len() - top) as u64, "loop")),
        );
    }
    let rows = report.driver_trips.iter().map(|each| {
        [phrases::overhead_name(report, each), count(each.round_trips), duration(each.adds_s)]
    });
    page.table(["Round trips that do no work", ">trips", ">adds"], rows);
    phrases::overhead_notes(report).iter().for_each(|note| page.paragraph("", note));
}

fn share(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn one_loop(page: &mut Page, each: &Loop) {
    let (iterations, share) = (counted(each.iterations, "iteration"), share(each.share));
    page.line(
        0,
        &format!("Loop: {}: {iterations}, {share} of the slowdown", text::fit(&each.title, 48)),
    );
    for tag in each
        .parent_tag
        .iter()
        .chain(each.tag.iter().filter(|&tag| Some(tag) != each.parent_tag.as_ref()))
    {
        page.line(2, &format!("tagged {tag}"));
    }
    if let Some(parent) = &each.parent {
        page.line(
            2,
            &format!(
                "{} {parent}",
                if each.kind == LoopKind::Cursor { "opened by" } else { "after" }
            ),
        );
    }
    for branch in each.levels.iter().take(BRANCHES) {
        let indent = 4 + 4 * branch.depth.min(LISTED);
        if phrases::is_tree(each) {
            page.line(indent - 2, &phrases::branch(branch));
        }
        page.line(indent, &branch.statement);
    }
    if each.levels.len() > BRANCHES {
        page.line(4, &format!("and {} more", each.levels.len() - BRANCHES));
    }
    phrases::loop_remarks(each).iter().for_each(|remark| page.paragraph("  ", remark));
}

pub fn knock_on(page: &mut Page, report: &Report) {
    page.gap();
    page.line(0, "Knock-on effects");
    for application in report.applications.iter().map(|each| &each.application) {
        let (limits, name) = (queueing::limits(application), &application.name);
        let lead = match report.applications.len() {
            1 => String::new(),
            _ => format!("{}: ", text::fit(phrases::application_name(name), 40)),
        };
        if !limits.is_empty() {
            page.paragraph("  ", &(lead + &limits.join(" ")));
        }
    }
    for (effect, details) in phrases::knock_on(&report.knock_on) {
        page.paragraph("  ", &effect);
        details.iter().take(LISTED).for_each(|detail| page.line(4, detail));
    }
}

pub fn recorded(page: &mut Page, report: &Report, top: usize) {
    page.gap();
    page.line(0, &phrases::recorded_heading(report));
    phrases::recorded(report).iter().for_each(|fact| page.paragraph("  ", fact));
    for error in report.error_messages.iter().take(LISTED) {
        let message = sqlhop_capture::after_colon(&error.message);
        page.line(2, &format!("Error {} x {}{message}", error.number, count(error.count)));
    }
    let rows = report.patterns.iter().take(top).map(|pattern| {
        let [total, p50, p95, p99] =
            [pattern.total_s, pattern.p50_s, pattern.p95_s, pattern.p99_s].map(duration);
        [pattern.text.to_string(), count(pattern.count), total, p50, p95, p99]
    });
    page.table(["Top patterns", ">count", ">total", ">p50", ">p95", ">p99"], rows);
    let known = report.patterns.iter().take(top).filter(|pattern| pattern.usage.is_known());
    let rows =
        known.map(|pattern| [&[pattern.text.to_string()], &pattern.usage.cells()[..]].concat());
    let right = crate::report::usage::HEADINGS.map(|heading| format!(">{heading}"));
    let headings =
        ["What they cost the server"].into_iter().chain(right.iter().map(String::as_str));
    page.table(headings.collect::<Vec<_>>(), rows);
}
