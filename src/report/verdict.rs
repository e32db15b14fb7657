//! The answer, in sentences.

use sqlhop_forecast::estate::{Decision, Outlook};
use sqlhop_forecast::forecast::Run;

use super::about::About;
use super::card::{self, Card};
use super::figures::{added, capitalized, link_name, range, times};
use super::model::Report;
use super::rough;
use super::scorecard;
use super::web_log::Logged;
use crate::text::{self, counted, duration};

/// A headline has room for this much of an application's name.
const NAME: usize = 60;

/// The time of all that was recorded, before and after.
pub fn answer(about: &About, run: &Run) -> Vec<String> {
    if about.span_s == 0.0 && run.predicted_s == 0.0 {
        return vec![format!("{} holds no request, so there is nothing to forecast.", about.name)];
    }
    let subject = format!("{} {}", about.name, link_name(run));
    let (span, predicted) = (duration(about.span_s), duration(run.predicted_s));
    let (spread, slowdown) = (range(run.low_s, run.high_s), times(run.slowdown));
    if let Some((was, now)) = about.pages.zip(run.action_latency) {
        let [low, high] =
            [run.action_latency_low, run.action_latency_high].map(|end| end.unwrap_or(now));
        let [was_typical, typical, was_most, most, was_all, all] =
            [was.p50_s, now.p50_s, was.p95_s, now.p95_s, about.action_s, run.action_s]
                .map(duration);
        vec![
            format!("{subject}: a typical page goes from {was_typical} to {typical}."),
            format!(
                "95% of pages take up to {most} (range {}), against {was_most}. For all pages \
                 together, {was_all} becomes {all} ({}).",
                range(low.p95_s, high.p95_s),
                times(run.action_slowdown)
            ),
        ]
    } else if about.has_pages {
        vec![format!(
            "{subject}: from its first request to its last, {span} becomes {predicted} (range {spread})."
        )]
    } else if about.active_s < about.span_s * 0.95 {
        let active = format!("{} becomes {}", duration(about.active_s), duration(run.active_s));
        vec![
            format!("{subject}: {span} becomes {predicted} (range {spread})."),
            format!("Without its idle gaps, {active} ({slowdown})."),
        ]
    } else {
        vec![format!("{subject}: {span} becomes {predicted} ({slowdown}; range {spread}).")]
    }
}

/// The answer for the link that is diagnosed, with what must be read beside it.
pub fn opening(about: &About, focus: &Run) -> Vec<String> {
    beside(about, &answer(about, focus))
}

fn beside(about: &About, answer: &[String]) -> Vec<String> {
    [&about.distrust[..], &about.before, answer, &about.after].concat()
}

/// What stands above the scorecard, or opens a report on one application.
pub fn headline(report: &Report, cards: &[Card<'_>]) -> Vec<String> {
    let (about, focus) = (&report.about, &report.focus);
    match cards {
        [] => opening(about, focus),
        [only] => {
            let at = &only.judged.focus;
            let verdict = format!("Verdict: {}.", only.verdict(at));
            let fixed = only.with_fixes(at);
            let verdict = [
                Some(verdict),
                only.deciding_times(at),
                fixed,
                Some(only.room()),
                only.next_step(),
            ];
            let verdict = verdict.into_iter().flatten().collect::<Vec<_>>().join(" ");
            let cost = about.hop_cost.as_ref().map(|cost| vec![format!("{}: {cost}", about.name)]);
            let opening = cost.unwrap_or_else(|| match about.several {
                // The whole capture's figures would count the background too.
                true => {
                    let name = text::fit(only.name(), NAME);
                    beside(about, &[format!("{name} in {}. {}", about.name, only.times(at))])
                }
                false => opening(about, focus),
            });
            opening.into_iter().chain(only.rate()).chain([verdict]).chain(asides(report)).collect()
        }
        _ if report.runs.len() > 1 => scorecard::headlines(cards, &report.runs),
        _ => {
            let decisions = cards.iter().map(|card| card.judged.focus.decision);
            vec![scorecard::headline(&link_name(focus), decisions)]
        }
    }
}

/// What stands under the scorecard.
pub fn notes(report: &Report) -> Vec<String> {
    report.about.distrust.iter().cloned().chain(at_focus(report)).chain(asides(report)).collect()
}

/// The notes that hold only over the link that is diagnosed.
pub fn at_focus(report: &Report) -> Vec<String> {
    let about = &report.about;
    // Jobs may be the steps of one night's run.
    let whole = (about.several && !about.has_pages && !report.is_about_one())
        .then(|| answer(about, &report.focus));
    let whole = about.hop_cost.clone().or(whole.map(|lines| format!("All of {}", lines.join(" "))));
    let beside = about.before.iter().chain(&about.after).cloned();
    beside.chain(whole).collect()
}

/// The notes that hold over any link.
pub fn asides(report: &Report) -> Vec<String> {
    let example = report.focus_is_example.then(|| {
        format!("{} is an example: give your own hop with --rtt or --hop.", added(&report.focus))
    });
    let budget = report.about.budget.iter().map(|budget| budget.text.clone());
    let logs = report.about.web_logs.iter().filter_map(Logged::note);
    let network = rough::findings(&report.about.network, report.about.span_s);
    network.into_iter().chain(budget).chain(logs).chain(background(report)).chain(example).collect()
}

fn background(report: &Report) -> Option<String> {
    let mut cards = report.cards_with_background();
    cards.retain(|card| card.judged.background);
    let requests = cards.iter().map(|card| card.application.requests).sum();
    let whose = match &cards[..] {
        [] => return None,
        [only] => text::fit(only.name(), NAME),
        _ => counted(cards.len() as u64, "other client"),
    };
    Some(format!("Left out as background: {} from {whose}.", counted(requests, "request")))
}

/// The page's headline where there is one application.
pub fn of_one(card: &Card<'_>, run: &Run, at: &Outlook) -> String {
    let name = match card.application.name.as_str() {
        "" => "this application".into(),
        _ => text::fit(card.name(), NAME),
    };
    let answer = match at.decision {
        Decision::Move => match card.slow_pages(at).len() as u64 {
            0 => format!("{name} is fast enough as it is"),
            slow => format!("{name} is fast enough, except for {} of page", counted(slow, "kind")),
        },
        Decision::FixFirst if at.moved.overloaded => {
            format!("{name} cannot keep up until it is fixed")
        }
        Decision::KeepClose if at.moved.overloaded => {
            format!("{name} cannot keep up, and should stay next to the database")
        }
        Decision::FixFirst => format!("{name} is fast enough only once it is fixed"),
        Decision::KeepClose => format!("{name} should stay next to the database"),
        Decision::Unsure => format!("this recording cannot tell whether {name} is fast enough"),
    };
    format!("{}, {answer}.", capitalized(&link_name(run)))
}

/// For JSON.
pub fn application(card: &Card<'_>) -> String {
    let focus = &card.judged.focus;
    format!("{}. {}", capitalized(card::stored_decision(focus.decision)), card.times(focus))
}
