//! Finds the statements that run side by side, where a trace's clock cannot tell that of one run.
//!
//! Take the steps that start within a tick of another's end. The clock errs either way, so about
//! half seem to overlap it, whether they waited for it or are strangers. Of those that were sent
//! together, most do.

use foldhash::{HashMap, HashSet};

use super::traffic::{REACH, Sample};
use crate::chance::{CONVINCING, excess};

/// Statements run side by side if they overlap more than this many times as often as not. That
/// leaves room for the importer, which places a busy connection's steps later in their tick.
const MOSTLY: f64 = 2.0;

/// By [`super::traffic::Turn::opens_as`].
pub(super) fn statements(sample: &Sample) -> HashSet<u32> {
    // By two statements: how often they seem to be apart, and to overlap.
    let mut pairs: HashMap<[u32; 2], [f64; 2]> = HashMap::default();
    for traffic in sample.stretches.iter().filter(|traffic| traffic.tick > 0) {
        for (at, before) in traffic.turns.iter().enumerate() {
            let later = &traffic.turns[at + 1..];
            let first_at = |time| later.partition_point(|turn| turn.start < time);
            let from = first_at(before.end.saturating_sub(traffic.tick));
            let to = first_at(before.end.saturating_add(traffic.tick));
            let close = later[from..to].iter().step_by((to - from) / REACH + 1);
            for turn in close.filter(|turn| turn.line != before.line) {
                let pair = [turn.opens_as.min(before.opens_as), turn.opens_as.max(before.opens_as)];
                pairs.entry(pair).or_default()[usize::from(before.end > turn.start)] += 1.0;
            }
        }
    }
    let evidence = |[apart, overlaps]: [f64; 2]| excess(overlaps, MOSTLY * (apart + 1.0));
    pairs.into_iter().filter(|it| evidence(it.1) >= CONVINCING).flat_map(|it| it.0).collect()
}
