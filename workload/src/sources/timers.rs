//! Pollers and health checks, which run beside an application's work and which nobody waits for.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::starts::Starts;
use super::work::{Work, after};
use super::{schedule, shared_lines};
use crate::chance::{CONVINCING, SEVERAL};
use crate::executor::{Lead, Wait};
use crate::model::{Finding, Source};
use crate::pages::{Group, Node, Nodes};
use crate::table::{Column, Tables};

/// One look at a queue or a status has no more statements than this.
const POLL: u32 = 4;
/// A timer makes each of its starts at least this many nats likelier than chance would, which
/// takes a period that is steady to about a third.
const STEADY: f64 = 0.5;

/// The ticks that a timer is judged on.
const TICKS: usize = 256;

/// What timers start.
pub(super) struct Timers {
    /// By node.
    pub waits: Column<Option<Wait>>,
    pub finding: Option<Finding>,
}

/// The brief chains of one process that begin with one statement.
#[derive(Default)]
struct Series {
    /// The first [`TICKS`] of them.
    ticks: Vec<(u32, Group)>,
    statements: usize,
    /// The values that the first asks with, and whether any asks something else.
    values: u32,
    varies: bool,
}

/// One that is found to be a timer's.
struct Timer {
    by_the_clock: bool,
    previous: Option<Group>,
}

/// Takes the timers out of `work`, unless they are all that it does.
pub(super) fn take_out(work: &mut Work<'_>, tables: &Tables) -> Timers {
    let (nodes, all) = (work.nodes, work.nodes.client.statements);
    let name = |head: &Node| (nodes.client.line(head).process, head.symbol);
    let brief = work.chains.list.iter().filter(|(_, chain)| chain.statements <= POLL);
    let brief = brief.filter_map(|(number, it)| Some((number, it, nodes.get(it.head?))));
    let mut every: BTreeMap<(u32, u32), Series> = BTreeMap::new();
    for (number, chain, head) in brief.clone() {
        every.entry(name(&head)).or_default().add(number, chain, &head, tables);
    }

    let mut found = Timers { waits: nodes.column(), finding: None };
    let mut timers = BTreeMap::new();
    let mut left = all;
    let load = LazyCell::new(|| Starts::of(nodes, work.real()).chains);
    for (own, series) in every.into_iter().filter(|(_, series)| series.ticks.len() >= SEVERAL) {
        let starts = Starts::of(nodes, series.ticks.iter().copied());
        let (ticks, sleeps) = (schedule::on_every_tick(&starts), shared_lines::of(&starts, 1));
        let by_the_clock = ticks.score > sleeps.score;
        let best = if by_the_clock { ticks } else { sleeps };
        let is_steady = best.score >= CONVINCING.max(STEADY * starts.gaps.len() as f64);
        // A job's rows come steadily too, but a poll asks the same each time.
        let is_a_poll = !series.varies || by_the_clock && 2 * series.statements < all;
        let is_own = |chain: &Group| {
            chain.statements <= POLL && chain.head.is_some_and(|it| name(&nodes.get(it)) == own)
        };
        if is_steady && is_a_poll && !take_turns(nodes, &load, is_own) {
            found.finding.get_or_insert_with(|| Finding::new(Source::Timer, best.evidence));
            timers.insert(own, Timer { by_the_clock, previous: None });
            left -= series.statements;
        }
    }
    found.finding.take_if(|_| left < 2 * SEVERAL);
    let Some(finding) = &mut found.finding else { return found };
    for (number, chain, head) in brief {
        if let Some(timer) = timers.get_mut(&name(&head)) {
            found.waits.set(chain.first, Some(timer.tick(work, chain)));
            finding.steps += u64::from(chain.steps);
            work.polls.set(number, true);
        }
    }
    found
}

/// Whether some of `chains` take turns with the others on one clock, as a load test's pages do.
/// Then all keep better time together than either part does alone.
fn take_turns(nodes: &Nodes<'_>, chains: &[Group], is_one: impl Fn(&Group) -> bool) -> bool {
    let score = |chains: &[Group]| {
        schedule::fit(&Starts::of(nodes, (0..).zip(chains.iter().copied()))).score.max(0.0)
    };
    let (some, others): (Vec<Group>, Vec<Group>) = chains.iter().partition(|it| is_one(it));
    score(chains) > score(&some).max(score(&others)) + CONVINCING
}

impl Series {
    fn add(&mut self, number: u32, chain: Group, head: &Node, tables: &Tables) {
        if self.ticks.is_empty() {
            self.values = head.values;
        }
        self.ticks.extend((self.ticks.len() < TICKS).then_some((number, chain)));
        self.statements += chain.statements as usize;
        let pattern = &tables.statements[head.statement as usize].call.pattern;
        self.varies = self.varies
            || head.values != self.values
            || head.values == 0 && head.is_own && pattern.contains(['?', '@', '<']);
    }
}

impl Timer {
    /// What its next chain waits for.
    fn tick(&mut self, work: &Work<'_>, chain: Group) -> Wait {
        match (self.previous.replace(chain), work.node(chain.first).own) {
            (Some(last), _) if !self.by_the_clock && last.end <= chain.start => {
                after(&chain, &last, Lead::Idle)
            }
            (Some(last), _) => work.beside(chain.first, Some(last.first), Lead::Idle),
            (None, Some(own)) => work.after(chain.first, own, Lead::Idle),
            (None, None) => work.beside(chain.first, None, Lead::Idle),
        }
    }
}
