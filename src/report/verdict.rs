//! The answer, in sentences.

use sqlhop_replay::advice::Certainty;
use sqlhop_replay::forecast::{Application, Forecast, Gain, Run};

use super::about::About;
use super::figures::{added, link_name, range, signed, times};
use crate::text::duration;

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

/// The answer for the link that is diagnosed, with what must be read beside it.
pub fn opening(about: &About, focus: &Run) -> Vec<String> {
    [&about.before[..], &answer(about, focus), &about.after].concat()
}

pub fn headline(about: &About, forecast: &Forecast) -> Vec<String> {
    let cost = super::hop_cost(forecast).map(|cost| vec![format!("{}: {cost}", about.name)]);
    let mut lines = cost.unwrap_or_else(|| opening(about, &forecast.focus));
    if forecast.round_trips == 0 {
        return lines;
    }
    let fixes = &forecast.diagnosis.fixes;
    let left = fixes.last().filter(|_| fixes.iter().any(|fix| fix.saves_s > 0.0)).map(|last| {
        if forecast.applications.len() > 1 {
            return "Each fix below says what it leaves of its own application's time.".into();
        }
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
