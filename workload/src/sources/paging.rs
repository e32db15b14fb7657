//! Whether an application's chains can be pages at all, or only a job's threads and their pieces.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::starts::{REACTION, Starts};
use super::work::{Chains, Work};
use crate::chance::{CONVINCING, SEVERAL, excess, quantile};
use crate::overlap::Overlap;
use crate::pages::{Group, Nodes};

/// `starts` are those of [`Work::real`].
pub(super) fn has_pages(work: &Work<'_>, starts: &Starts<'_>) -> bool {
    chains_end(work.real()) && !are_stalled_threads(work.nodes, starts)
}

/// Whether the chains end: there are several, and most of the work is in those that leave time for
/// several more.
fn chains_end(chains: impl Chains) -> bool {
    let (mut start, mut end, mut overlap) = (Nanos::MAX, 0, Overlap::default());
    let is_long = |chain: &Group, span: Nanos| chain.end - chain.start > span / SEVERAL as u64;
    let (mut count, mut all, mut most, mut long_so_far) = (0, 0, 0, Vec::new());
    for (_, chain) in chains {
        (start, end) = (start.min(chain.start), end.max(chain.end));
        overlap.add(chain.start, chain.end);
        count += 1;
        all += u64::from(chain.steps);
        most = most.max(u64::from(chain.steps));
        if is_long(&chain, end - start) {
            long_so_far.push(chain);
        }
    }
    let long = long_so_far.iter().filter(|chain| is_long(chain, end - start));
    let in_long_ones: u64 = long.map(|chain| u64::from(chain.steps)).sum();
    // A job's threads are several chains too, and so are two runs of it.
    count >= SEVERAL.max(3 * overlap.most as usize) && 2 * in_long_ones.max(most) < all
}

/// Whether long chains follow each other closely, and are cut at random. Pages would begin with
/// certain statements, or much of the work would be in pages of a certain length.
fn are_stalled_threads(nodes: &Nodes<'_>, starts: &Starts<'_>) -> bool {
    let (chains, threads) = (&starts.chains, starts.most_at_once());
    let (Some(first), Some(last)) = (chains.first(), chains.last()) else { return false };
    let steps = first.first..last.latest + 1;
    let count = chains.len() as f64;
    let opening = count / steps.len() as f64;

    let rest = |(chain, end): (&Group, &Nanos)| chain.start.saturating_sub(*end) as f64;
    let mut rests: Vec<f64> = chains.iter().skip(threads).zip(&starts.ends).map(rest).collect();
    // A site's pages overlap too, but seldom keep all of their connections busy.
    let closely = if threads == 1 { REACTION } else { starts.length().min(REACTION) };

    let runs = counts(steps.clone().map(|at| nodes.get(at).symbol));
    let openers = counts(chains.iter().map(|chain| chain.opener));
    let by_statement = openers.iter().map(|(it, &seen)| excess(seen, runs[it] * opening));
    let mut lengths = counts(chains.iter().map(|chain| chain.steps));
    lengths.retain(|&length, seen| length as usize * *seen as usize * SEVERAL >= steps.len());
    let by_length = lengths.values().map(|&seen| excess(seen, count * opening));
    opening * (SEVERAL as f64) < 1.0
        && quantile(&mut rests, 0.5) < closely
        && by_statement.chain(by_length).all(|evidence| evidence < CONVINCING)
}

fn counts(values: impl Iterator<Item = u32>) -> HashMap<u32, f64> {
    let mut counts = HashMap::default();
    for value in values {
        *counts.entry(value).or_default() += 1.0;
    }
    counts
}
