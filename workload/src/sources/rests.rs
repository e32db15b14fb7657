//! How well some cues foretell the starts that follow them.
//!
//! The time since a cue is divided into bands, and starts come at a steady rate within each. So no
//! shape is assumed for a think time or a stall. Random arrivals have one rate throughout, and a
//! true cue has bands that are nearly empty and bands that are crowded. A few starts cannot fill
//! bands, so a rate that rises smoothly is tried too.

use crate::chance::{SEVERAL, quantile};

/// Where a band may end, as shares of the starts. They are closer in the tails, where strays lie.
const EDGES: [f64; 12] = [0.01, 0.03, 0.06, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.95, 1.0];
/// How much likelier a rest of one standard deviation more may make a start, in nats.
const EAGERNESS: [f64; 4] = [0.25, 0.5, 1.0, 1.5];

/// One start, timed from its cue.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    /// When it could first have come, and when it did.
    pub from: f64,
    pub to: f64,
    /// The time since the start before it, which is all that random arrivals go by.
    pub gap: f64,
}

/// The starts that came before some time since their cues, and the time spent waiting for them.
#[derive(Clone, Copy)]
struct Edge {
    starts: f64,
    waited: f64,
}

pub(super) fn median(rests: &[Rest]) -> f64 {
    quantile(&mut lengths(rests), 0.5)
}

/// Their mean, with the longest twentieth counted as no longer than the others.
pub(super) fn usual_mean(rests: &[Rest]) -> f64 {
    let long = quantile(&mut lengths(rests), 0.95);
    rests.iter().map(|rest| rest.to.min(long)).sum::<f64>() / rests.len().max(1) as f64
}

fn lengths(rests: &[Rest]) -> Vec<f64> {
    rests.iter().map(|rest| rest.to).collect()
}

/// The log-likelihood of the starts, less what each fitted number costs by Schwarz's criterion.
/// Times are known only to `blur`.
pub(super) fn likelihood(rests: &[Rest], blur: f64) -> f64 {
    let parameter = (rests.len().max(1) as f64).ln() / 2.0;
    let rising = EAGERNESS.map(|eagerness| rising(rests, eagerness, blur));
    let rising = rising.into_iter().fold(f64::MIN, f64::max) - (EAGERNESS.len() as f64).ln();
    in_bands(rests, blur, 2.0 * parameter).max(rising - parameter)
}

/// Of `starts` at a steady rate, in the time that was `waited` for them.
pub(super) fn at_one_rate(starts: f64, waited: f64) -> f64 {
    starts * ((starts.max(1.0) / waited.max(1.0)).ln() - 1.0)
}

/// The best division into bands, each of which has a `cost`.
fn in_bands(rests: &[Rest], blur: f64, cost: f64) -> f64 {
    let edges = edges(rests, blur);
    // By edge, the best for the bands up to it.
    let mut best = vec![0.0];
    for (at, end) in edges.iter().enumerate().skip(1) {
        let with_band_from = |(start, before): (&Edge, &f64)| {
            before + at_one_rate(end.starts - start.starts, end.waited - start.waited) - cost
        };
        best.push(edges[..at].iter().zip(&best).map(with_band_from).fold(f64::MIN, f64::max));
    }
    best[best.len() - 1]
}

/// A rate that rises steadily as a rest goes on. Bands would need many more starts to show that.
fn rising(rests: &[Rest], eagerness: f64, blur: f64) -> f64 {
    let count = rests.len() as f64;
    let mean = rests.iter().map(|rest| rest.to).sum::<f64>() / count;
    let variance = rests.iter().map(|rest| (rest.to - mean).powi(2)).sum::<f64>() / count;
    let slope = eagerness / variance.sqrt().max(blur);
    let urge = |rested: f64| (slope * (rested - mean)).exp();
    at_one_rate(count, rests.iter().map(|it| (urge(it.to) - urge(it.from)) / slope).sum())
}

/// The first is just before the shortest rest.
fn edges(rests: &[Rest], blur: f64) -> Vec<Edge> {
    let mut times = lengths(rests);
    times.sort_unstable_by(f64::total_cmp);
    let Some(shortest) = times.first() else { return Vec::new() };
    // Nothing shows that a rest cannot be shorter by one more step between them.
    let step = (times[times.len() / 2] - shortest) / times.len().div_ceil(2) as f64;
    let up_to = |limit: f64| times.partition_point(|&time| time <= limit);
    let mut limits = vec![shortest - step.max(2.0 * blur)];
    for share in EDGES {
        let limit = times[((times.len() - 1) as f64 * share).ceil() as usize];
        // Starts that came after just the same time need a band to themselves.
        let before = limit - 2.0 * blur;
        if up_to(limit) - up_to(before) >= SEVERAL && before > limits[limits.len() - 1] {
            limits.push(before);
        }
        if before >= limits[limits.len() - 1] {
            limits.push(limit);
        }
    }
    // No band is narrower than the clock can tell, so the last one takes in what is left.
    limits.pop();
    limits.push(times[times.len() - 1]);
    let least = limits[0];
    let edge = |limit: f64| Edge {
        starts: up_to(limit) as f64,
        waited: rests.iter().map(|rest| (rest.to.min(limit) - rest.from.max(least)).max(0.0)).sum(),
    };
    limits.into_iter().map(edge).collect()
}
