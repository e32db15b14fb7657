//! Pollers and health checks, which run beside an application's work and which nobody waits for.

use std::collections::BTreeMap;

use super::starts::Starts;
use super::work::Work;
use super::{schedule, shared_lines};
use crate::chance::{CONVINCING, SEVERAL};
use crate::executor::{Lead, Wait};
use crate::model::{Finding, Source};
use crate::table::Tables;

/// One look at a queue or a status has no more statements than this.
const POLL: u32 = 4;
/// A timer makes each of its starts at least this many nats likelier than chance would, which
/// takes a period that is steady to about a third.
const STEADY: f64 = 0.5;

/// The chains that timers start.
#[derive(Default)]
pub(super) struct Timers {
    pub chains: Vec<u32>,
    pub waits: Vec<(u32, Wait)>,
    pub finding: Option<Finding>,
}

/// Takes the timers out of `work`, unless they are all that it does.
pub(super) fn take_out(work: &mut Work<'_>, tables: &Tables) -> Timers {
    // By process and first statement. A login or a chore may come before that.
    let mut heads: Vec<Option<u32>> = vec![None; work.chains.list.len()];
    for (node, at) in work.nodes.list.iter().zip(0..).filter(|(node, _)| !node.is_login()) {
        let head = &mut heads[work.chains.of[at as usize] as usize];
        if head.is_none_or(|head| node.is_own && !work.node(head).is_own) {
            *head = Some(at);
        }
    }
    let mut groups: BTreeMap<(u32, u32), Vec<u32>> = BTreeMap::new();
    for &chain in work.members.iter().filter(|&&chain| work.chain(chain).statements <= POLL) {
        if let Some(head) = heads[chain as usize].map(|head| work.node(head)) {
            groups.entry((work.nodes.line(head).process, head.symbol)).or_default().push(chain);
        }
    }
    let statements = |chains: &[u32]| -> usize {
        chains.iter().map(|&chain| work.chain(chain).statements as usize).sum()
    };
    let all = statements(&work.members);
    let mut timers = Timers::default();
    for chains in groups.into_values().filter(|chains| chains.len() >= SEVERAL) {
        let head = |chain: &u32| heads[*chain as usize].map(|head| work.node(head));
        // A job's rows come steadily too, but a poll asks the same each time.
        let repeats = chains.iter().filter_map(head).all(|node| {
            let pattern = &tables.statements[node.statement as usize].call.pattern;
            let is_known = node.values != 0 || !node.is_own || !pattern.contains(['?', '@', '<']);
            is_known && head(&chains[0]).is_some_and(|first| first.values == node.values)
        });
        let starts = Starts::of(work, &chains[..chains.len().min(256)]);
        let (ticks, sleeps) = (schedule::fit(&starts), shared_lines::of(&starts, 1));
        let by_the_clock = ticks.score > sleeps.score;
        let best = if by_the_clock { ticks } else { sleeps };
        let is_steady = best.score >= CONVINCING.max(STEADY * starts.gaps.len() as f64);
        if is_steady && (repeats || by_the_clock && 2 * statements(&chains) < all) {
            timers.add(work, &chains, by_the_clock, best.evidence);
        }
    }
    if all - statements(&timers.chains) < 2 * SEVERAL {
        return Timers::default();
    }
    timers.chains.sort_unstable();
    work.members.retain(|chain| timers.chains.binary_search(chain).is_err());
    timers
}

impl Timers {
    fn add(&mut self, work: &Work<'_>, chains: &[u32], by_the_clock: bool, evidence: String) {
        let finding = self.finding.get_or_insert_with(|| Finding::new(Source::Timer, evidence));
        let mut previous = None;
        for group in chains.iter().map(|&chain| work.chain(chain)) {
            let wait = match previous.replace(group) {
                Some(last) if !by_the_clock && last.end <= group.start => {
                    work.after(group.first, last.last, Lead::Idle)
                }
                Some(last) => work.beside(group.first, Some(last.first), Lead::Idle),
                None => match work.node(group.first).own() {
                    Some(own) => work.after(group.first, own as u32, Lead::Idle),
                    None => work.beside(group.first, None, Lead::Idle),
                },
            };
            self.waits.push((group.first, wait));
            finding.steps += u64::from(group.steps);
        }
        self.chains.extend(chains);
    }
}
