//! The answer, in sentences.

use sqlhop_replay::advice::Certainty;
use sqlhop_replay::forecast::{Allowance, Application, Budget, Forecast, Gain, Run};

use super::model::About;
use crate::text::{self, duration};

/// The headline has room for this much of a file's or a hop's name.
const NAME: usize = 32;

/// `9.0x`, with a second decimal where the first would hide a change.
pub fn times(factor: f64) -> String {
    let decimals = match factor {
        ..2.0 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{factor:.decimals$}x")
}

/// `12 ms`, `0.25 ms`.
pub fn millis(ms: f64) -> String {
    let decimals = if ms.abs() < 1.0 { 3 } else { 2 };
    let figure = format!("{ms:.decimals$}");
    format!("{} ms", figure.trim_end_matches('0').trim_end_matches('.'))
}

pub fn signed(seconds: f64) -> String {
    format!("{}{}", if seconds < 0.0 { "" } else { "+" }, duration(seconds))
}

/// `41.0-52.0 h`, with each end's unit where they differ.
pub fn range(low: f64, high: f64) -> String {
    let (low, high) = (duration(low), duration(high));
    match (low.split_once(' '), high.split_once(' ')) {
        (Some((figure, unit)), Some((_, same))) if unit == same => format!("{figure}-{high}"),
        _ => format!("{low} to {high}"),
    }
}

pub fn added(run: &Run) -> String {
    format!("{}{}", if run.rtt_ms < 0.0 { "" } else { "+" }, millis(run.rtt_ms))
}

pub fn link_name(run: &Run) -> String {
    match (&run.hop, run.as_recorded) {
        (_, true) => "on the recorded link".into(),
        (Some(hop), _) => format!("over {} ({})", text::fit(hop, NAME), added(run)),
        (None, _) => format!("at {}", added(run)),
    }
}

fn gain(gain: Gain) -> String {
    format!("{} (p95 {}, worst {})", signed(gain.p50_s), signed(gain.p95_s), signed(gain.worst_s))
}

pub fn answer(about: &About, run: &Run) -> Vec<String> {
    if about.span_s == 0.0 && run.predicted_s == 0.0 {
        return vec![format!("{} holds no request, so there is nothing to forecast.", about.name)];
    }
    let subject = format!("{} {}", about.name, link_name(run));
    let (span, predicted) = (duration(about.span_s), duration(run.predicted_s));
    let (range, slowdown) = (range(run.low_s, run.high_s), times(run.slowdown));
    if let Some(each) = run.action_gain {
        let sums = format!("{} becomes {}", duration(about.action_s), duration(run.action_s));
        vec![
            format!("{subject}: an action waits {}.", gain(each)),
            format!(
                "Summed over actions, {sums} ({}). The span goes from {span} to {predicted} (range {range}).",
                times(run.action_slowdown)
            ),
        ]
    } else if about.active_s < about.span_s * 0.95 {
        let active = format!("{} becomes {}", duration(about.active_s), duration(run.active_s));
        vec![
            format!("{subject}: {span} becomes {predicted} (range {range})."),
            format!("Without its idle gaps, {active} ({slowdown})."),
        ]
    } else {
        vec![format!("{subject}: {span} becomes {predicted} ({slowdown}; range {range}).")]
    }
}

pub fn headline(about: &About, forecast: &Forecast) -> Vec<String> {
    let mut lines = answer(about, &forecast.focus);
    if forecast.round_trips == 0 {
        return lines;
    }
    let fixes = &forecast.diagnosis.fixes;
    let left = fixes.last().filter(|_| fixes.iter().any(|fix| fix.saves_s > 0.0)).map(|last| {
        let upper = fixes.iter().any(|fix| fix.certainty == Certainty::UpperBound);
        format!(
            "The {} {}{}.",
            if fixes.len() == 1 { "fix below leaves" } else { "fixes below leave" },
            duration(last.leaves_s),
            if upper { " at best" } else { "" }
        )
    });
    let next: Vec<String> =
        left.into_iter().chain(about.budget.as_ref().map(|b| b.text.clone())).collect();
    if !next.is_empty() {
        lines.push(next.join(" "));
    }
    if forecast.focus_is_example {
        lines.push(format!(
            "{} is an example: give your own hop with --rtt or --hop.",
            added(&forecast.focus)
        ));
    }
    lines
}

pub fn budget(budget: Budget, allowance: Allowance, interactive: bool) -> String {
    let aim = match budget {
        Budget::Growth(growth) => {
            format!("To stay within {}% unchanged", (growth * 1e4).round() / 100.0)
        }
        Budget::Time(time) if interactive => {
            format!("For 95% of actions to gain under {}", duration(time))
        }
        Budget::Time(time) => format!("To finish in {} unchanged", duration(time)),
    };
    match allowance {
        Allowance::Nothing => format!("{aim}, even no added delay is too much."),
        Allowance::Millis(ms) => format!("{aim}, add at most {}.", duration(ms / 1e3)),
        Allowance::AtLeast(ms) => format!("{aim}, even {} more would do.", millis(ms)),
    }
}

pub fn application(application: &Application) -> String {
    let slowdown = times(application.slowdown);
    match application.action_gain {
        Some(each) => format!("an action waits {}; {slowdown}", gain(each)),
        None => format!(
            "{} becomes {} ({slowdown} while active; range {})",
            duration(application.span_s),
            duration(application.predicted_s),
            range(application.low_s, application.high_s)
        ),
    }
}
