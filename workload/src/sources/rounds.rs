//! Workers go in rounds: they start together, and the next round waits for the slowest.

use std::ops::Range;

use sqlhop_capture::record::Nanos;

use super::rests::{Rest, usual_mean};
use super::starts::{REACTION, Starts, in_words};
use super::work::{Chains, Work};
use super::{Candidate, Wiring, threads};
use crate::chance::{CONVINCING, SEVERAL, choosing};
use crate::executor::Lead;
use crate::model::Source;

/// How a chain comes into its round.
struct Entry {
    chain: u32,
    /// The last node to start when nothing was under way, and how many have started so.
    leader: u32,
    leaders: usize,
    /// Of the nodes before it, the one that ends last.
    slowest: Option<u32>,
}

/// For the chains that begin among some `nodes`.
fn entries(work: &Work<'_>, nodes: Range<u32>) -> impl Iterator<Item = Entry> {
    let (mut leader, mut leaders) = (0, 0);
    let mut last_end: Option<(Nanos, u32)> = None;
    nodes.filter_map(move |at| {
        let (chain, node) = (work.chain_of(at)?, work.node(at));
        if last_end.is_none_or(|(end, _)| end <= node.start) {
            (leader, leaders) = (at, leaders + 1);
        }
        let slowest = last_end.map(|(_, slowest)| slowest);
        last_end = last_end.max(Some((node.end, at)));
        (work.chains.list.with(chain, |it| it.first) == at).then_some(Entry {
            chain,
            leader,
            leaders,
            slowest,
        })
    })
}

/// A chain that leads a round rests after the slowest of the last. Any other is a fork, which lags
/// its leader. `None` if there are too few forks to tell.
pub(super) fn fit(work: &Work<'_>, starts: &Starts<'_>) -> Option<Candidate> {
    let nodes = starts.chains.first()?.first..starts.chains.last()?.first + 1;
    let mut gaps = starts.gaps.iter().peekable();
    let (mut rests, mut lags, mut forked, mut leaders) = (Vec::new(), Vec::new(), Vec::new(), 0);
    // The leaders that came in a pause of the slowest chain, and not after its end.
    let mut early = 0.0;
    for entry in entries(work, nodes) {
        let chain = work.chain(entry.chain);
        let Some(&(at, gap)) = gaps.next_if(|it| starts.chains[it.0].first == chain.first) else {
            continue;
        };
        let since = |cue| Rest { from: 0.0, to: starts.pause(cue, at), gap };
        leaders = entry.leaders;
        if entry.leader == chain.first {
            rests.extend(entry.slowest.map(|slowest| since(work.node(slowest).end)));
            early += f64::from(entry.slowest.is_some_and(|it| work.nodes.next(it).is_some()));
        } else if chain.start >= starts.ends[0] {
            // Any threads start together once.
            lags.push(since(work.node(entry.leader).start));
            forked.push(entry.leader);
        }
    }
    forked.dedup();
    // People's browsers send requests side by side too, but their rests are not steady.
    let rest = usual_mean(&rests);
    if lags.len() < SEVERAL.max(rests.len() / 2)
        || rest >= REACTION && starts.score(&rests) < CONVINCING
    {
        return None;
    }
    // It must also say which leaders come early, which have forks, and which fork is a round's last.
    let rounds = forked.len() as f64;
    let which = choosing(early, leaders as f64)
        + choosing(rounds, leaders as f64)
        + choosing(rounds, lags.len() as f64);
    let lag = in_words(usual_mean(&lags));
    Some(Candidate {
        source: Source::Rounds(work.real().most_at_once().max(1)),
        score: starts.score(&rests) + starts.score(&lags) + which,
        rest,
        evidence: format!("they start within {lag} of each other, once all have ended"),
        wire,
    })
}

/// A round's leader waits for the chains that have ended, and the others start beside it.
fn wire(work: &Work<'_>, source: Source) -> Wiring {
    let mut wiring = Wiring::new(source, work);
    // The last nodes of the chains that no round has waited for yet.
    let mut unjoined: Vec<u32> = Vec::new();
    for Entry { chain, leader, slowest, .. } in entries(work, 0..work.nodes.list.len()) {
        let chain = work.chain(chain);
        let wait = match slowest {
            Some(slowest) if chain.first == leader => threads::going_on(work, leader, slowest),
            _ => work.beside(chain.first, slowest.and(Some(leader)), Lead::Work),
        };
        wiring.start(chain.first, wait);
        wiring.joins.get_mut(leader).extend(unjoined.extract_if(.., |last| *last < leader));
        unjoined.push(chain.last);
        unjoined.drain(..unjoined.len().saturating_sub(4 * source.count() as usize));
    }
    wiring
}
