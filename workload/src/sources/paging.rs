//! Whether an application's chains can be pages at all, or only a job's threads and their pieces.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::starts::{REACTION, Starts};
use super::work::Work;
use crate::chance::{CONVINCING, SEVERAL, excess, quantile};
use crate::pages::Group;

/// `real` is [`Work::real`], and `starts` are theirs.
pub(super) fn has_pages(work: &Work<'_>, real: &[u32], starts: &Starts<'_>) -> bool {
    chains_end(work, real) && !are_stalled_threads(starts)
}

/// Whether the chains end: there are several, and most of the work is in those that leave time for
/// several more.
fn chains_end(work: &Work<'_>, real: &[u32]) -> bool {
    let chains = || real.iter().map(|&chain| work.chain(chain));
    let start = chains().map(|chain| chain.start).min().unwrap_or(0);
    let span = chains().map(|chain| chain.end).max().unwrap_or(0) - start;
    let steps = |longest: Nanos| -> u64 {
        chains().filter(|it| it.end - it.start <= longest).map(|it| u64::from(it.steps)).sum()
    };
    let most = chains().map(|chain| u64::from(chain.steps)).max().unwrap_or(0);
    // A job's threads are several chains too, and so are two runs of it.
    real.len() >= SEVERAL.max(3 * work.most_at_once(real) as usize)
        && 2 * steps(span / SEVERAL as u64).min(steps(span) - most) > steps(span)
}

/// Whether long chains follow each other closely, and are cut at random. Pages would begin with
/// certain statements, or much of the work would be in pages of a certain length.
fn are_stalled_threads(starts: &Starts<'_>) -> bool {
    let (nodes, chains, threads) = (starts.nodes, &starts.chains, starts.most_at_once());
    let (Some(first), Some(last)) = (chains.first(), chains.last()) else { return false };
    let steps = &nodes.list[first.first as usize..=last.latest as usize];
    let count = chains.len() as f64;
    let opening = count / steps.len() as f64;

    let rest = |(chain, end): (&Group, &Nanos)| chain.start.saturating_sub(*end) as f64;
    let mut rests: Vec<f64> = chains.iter().skip(threads).zip(&starts.ends).map(rest).collect();
    // A site's pages overlap too, but seldom keep all of their connections busy.
    let closely = if threads == 1 { REACTION } else { starts.length().min(REACTION) };

    let runs = counts(steps.iter().map(|node| node.symbol));
    let openers = counts(chains.iter().map(|chain| nodes.list[chain.first as usize].symbol));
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
