//! Workers go in rounds: they start together, and the next round waits for the slowest.

use super::rests::{Rest, usual_mean};
use super::starts::{REACTION, Starts, in_words};
use super::work::{Chains, Work};
use super::{Candidate, Wiring, threads};
use crate::chance::{SEVERAL, choosing};
use crate::executor::Lead;
use crate::model::Source;
use crate::pages::Link;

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
    // People's browsers send requests side by side too, and wait for nobody else's.
    let rest = usual_mean(&rests);
    let steps = starts.chains[0].first..starts.chains[starts.chains.len() - 1].first;
    let linked = steps.clone().filter(|&at| matches!(nodes.link(at), Some(Link::Beside(_))));
    if lags.is_empty()
        || lags.len() + linked.count() < SEVERAL.max(rests.len() / 2)
        || rest >= REACTION
    {
        return None;
    }
    // It must also say which steps a fork comes beside, and which none does.
    let setting_out = steps.clone().filter(|&at| sets_out(at)).count();
    let score = starts.score(&rests)
        + starts.score(&lags)
        + choosing(beside_those, setting_out as f64)
        + choosing(lags.len() as f64 - beside_those, (steps.len() - setting_out) as f64);
    let lag = in_words(usual_mean(&lags));
    Some(Candidate {
        source: Source::Rounds(work.members().most_at_once().max(1)),
        score,
        rest,
        evidence: format!("they start within {lag} of each other, once all have ended"),
        wire,
    })
}

fn wire(work: &Work<'_>, source: Source) -> Wiring {
    let mut wiring = Wiring::new(source, work);
    // The last nodes of the chains since the last round began.
    let mut round: Vec<u32> = Vec::new();
    let mut last_leader = None;
    for (_, chain) in work.members() {
        let opener = chain.first;
        let has_ended = |last: &u32, by: u32| work.node(*last).end <= work.node(by).start;
        let slowest = round.iter().copied().max_by_key(|&last| work.node(last).end);
        let (wait, leader) = match slowest {
            Some(slowest) if has_ended(&slowest, opener) => {
                (threads::going_on(work, opener, slowest), opener)
            }
            _ => {
                let leader = (0..opener).rev().find(|&node| work.chain_of(node).is_some());
                (work.beside(opener, leader, Lead::Work), leader.unwrap_or(opener))
            }
        };
        wiring.start(opener, wait);
        // The slowest chain may have been linked on into this round, and so still be going.
        let (ended, going): (Vec<u32>, Vec<u32>) =
            round.iter().partition(|last| **last < leader && has_ended(last, leader));
        let is_new = last_leader.is_none_or(|last| last < leader);
        if going.len() <= usize::from(leader != opener) && !ended.is_empty() && is_new {
            wiring.joins.set(leader, ended);
            last_leader = Some(leader);
            round = going;
        }
        round.push(chain.last);
        round.drain(..round.len().saturating_sub(4 * source.count() as usize));
    }
    wiring
}
