//! Sentences on how a forecast fared against a recording under another round trip.

use sqlhop_forecast::forecast::{Calibration, Checked, Measurement};

use super::figures::{application_name, millis, plus};
use crate::text::{self, counted, duration};

/// A sentence names this many applications.
const NAMED: usize = 3;

/// For the applications whose forecast held, or for those whose forecast failed.
pub fn sentences(found: &Calibration, trusted: bool) -> Vec<String> {
    let against = if found.sweep { "the rest of the sweep" } else { "the second capture" };
    let sentence = |checked: &Checked| {
        let points: Vec<String> = checked.points.iter().map(point).collect();
        let points = points.join("; ");
        let name = text::fit(application_name(&checked.application), 40);
        match (trusted, found.applications.len() > 1) {
            (true, false) => format!("Checked against {against}: {points}."),
            (true, true) => format!("{name} is checked against {against}: {points}."),
            (false, several) => format!(
                "{} cannot be trusted: no reading of the capture predicts {against}. At best, \
                 {points}. Record the same work again, or run it through `sqlhop proxy` with the \
                 real hop.",
                if several { format!("The forecast of {name}") } else { "This forecast".into() }
            ),
        }
    };
    let own: Vec<&Checked> = found.applications.iter().filter(|it| it.trusted == trusted).collect();
    let mut sentences: Vec<String> = own.iter().take(NAMED).map(|it| sentence(it)).collect();
    if own.len() > NAMED {
        let others = counted((own.len() - NAMED) as u64, "other application");
        sentences.push(format!("The same goes for {others}."));
    }
    sentences
}

pub fn assumption(found: &Calibration) -> Option<String> {
    found.trusted.then(|| {
        format!(
            "After waiting for a hop, this client and server take {} {} for each round trip, as \
             measured.",
            millis(found.waking_ms.abs()),
            if found.waking_ms < 0.0 { "less" } else { "more" }
        )
    })
}

fn point(point: &Measurement) -> String {
    let p95 = point.predicted_p95_s.zip(point.measured_p95_s).map(|(predicted, measured)| {
        format!(", and a p95 of {} for {}", duration(predicted), duration(measured))
    });
    format!(
        "at {} it gives {} for a measured {} ({:+.0}%){}",
        plus((point.rtt_ms * 10.0).round() / 10.0),
        duration(point.predicted_s),
        duration(point.measured_s),
        point.error * 100.0,
        p95.unwrap_or_default()
    )
}
