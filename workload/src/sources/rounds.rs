//! Workers go in rounds: they start together, and the next round waits for the slowest.

use sqlhop_capture::record::Nanos;

use super::rests::{Rest, usual_mean};
use super::starts::{REACTION, Starts, in_words};
use super::work::{Chains, Work};
use super::{Candidate, Wiring, threads};
use crate::chance::{CONVINCING, SEVERAL, choosing};
use crate::executor::Lead;
use crate::model::Source;

/// A chain that starts when all others have ended rests after the last of them. Any other is a fork,
/// which lags the step that started last. `None` if there are too few forks to tell.
pub(super) fn fit(work: &Work<'_>, starts: &Starts<'_>) -> Option<Candidate> {
    let nodes = work.nodes;
    let (mut rests, mut lags) = (Vec::new(), Vec::new());
    // A round's first step may have been linked to the last of the round before, on any connection.
    let sets_out =
        |at: u32| nodes.link(at).is_none_or(|link| Some(link.node()) != nodes.get(at).own);
    let mut beside_those = 0.0;
    // Any threads start together once.
    let first_end = *starts.ends.first()?;
    for &(at, gap) in starts.gaps.iter().filter(|gap| starts.chains[gap.0].start >= first_end) {
        let last_started = starts.chains[at].first - 1;
        if starts.ends[at - 1] <= starts.chains[at].start {
            rests.push(Rest { from: 0.0, to: starts.pause(starts.ends[at - 1], at), gap });
        } else {
            lags.push(Rest { from: 0.0, to: starts.pause(nodes.get(last_started).start, at), gap });
            beside_those += f64::from(sets_out(last_started));
        }
    }
    // People's browsers send requests side by side too, but their rests are not steady.
    let rest = usual_mean(&rests);
    if lags.len() < SEVERAL.max(rests.len() / 2)
        || rest >= REACTION && starts.score(&rests) < CONVINCING
    {
        return None;
    }
    let steps = starts.chains[0].first..starts.chains[starts.chains.len() - 1].first;
    // It must also say which steps a fork comes beside, and which none does.
    let setting_out = steps.clone().filter(|&at| sets_out(at)).count();
    let score = starts.score(&rests)
        + starts.score(&lags)
        + choosing(beside_those, setting_out as f64)
        + choosing(lags.len() as f64 - beside_those, (steps.len() - setting_out) as f64);
    let lag = in_words(usual_mean(&lags));
    Some(Candidate {
        source: Source::Rounds(work.real().most_at_once().max(1)),
        score,
        rest,
        evidence: format!("they start within {lag} of each other, once all have ended"),
        wire,
    })
}

/// A round is led by the last step that started when nothing was under way. That step waits for the
/// chains that have ended, and the round's other chains start beside it.
fn wire(work: &Work<'_>, source: Source) -> Wiring {
    let mut wiring = Wiring::new(source, work);
    // The last nodes of the chains that no round has waited for yet.
    let mut unjoined: Vec<u32> = Vec::new();
    let mut leader = 0;
    // Of the nodes so far, the one that ends last, and when.
    let mut slowest: Option<(Nanos, u32)> = None;
    for (at, node) in work.nodes.list.iter() {
        let Some(chain) = work.chain_of(at).map(|chain| work.chain(chain)) else { continue };
        if slowest.is_none_or(|(end, _)| end <= node.start) {
            leader = at;
        }
        if chain.first == at {
            let wait = match slowest {
                Some((_, slowest)) if at == leader => threads::going_on(work, at, slowest),
                _ => work.beside(at, slowest.and(Some(leader)), Lead::Work),
            };
            wiring.start(at, wait);
            wiring.joins.get_mut(leader).extend(unjoined.extract_if(.., |last| *last < leader));
            unjoined.push(chain.last);
            unjoined.drain(..unjoined.len().saturating_sub(4 * source.count() as usize));
        }
        slowest = slowest.max(Some((node.end, at)));
    }
    wiring
}
