//! Pollers and health checks, which run beside an application's work and which nobody waits for.

use std::collections::BTreeMap;

use super::starts::Starts;
use super::work::{Work, after};
use super::{Candidate, schedule, shared_lines};
use crate::chance::{CONVINCING, SEVERAL};
use crate::executor::{Lead, Wait};
use crate::model::{Finding, Source};
use crate::pages::{Group, Groups, Node, Nodes};
use crate::table::{Column, Tables};

/// One look at a queue or a status has no more statements than this.
const POLL: u32 = 4;
/// A timer makes each of its starts at least this many nats likelier than chance would, which
/// takes a period that is steady to about a third.
const STEADY: f64 = 0.5;

/// The ticks that a timer is judged on.
const TICKS: usize = 256;

/// A process, and the statement that some of its chains begin with.
type Name = (u32, u32);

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
pub(super) struct Timer {
    by_the_clock: bool,
    evidence: String,
    statements: usize,
    previous: Option<Group>,
}

/// The polls that come steadily.
pub(super) fn steady(nodes: &Nodes<'_>, chains: &Groups, tables: &Tables) -> BTreeMap<Name, Timer> {
    let mut every: BTreeMap<Name, Series> = BTreeMap::new();
    for (number, chain) in chains.list.iter() {
        if let Some((name, head)) = head(nodes, &chain) {
            every.entry(name).or_default().add(number, chain, &head, tables);
        }
    }
    every.into_iter().filter_map(|(name, series)| Some((name, series.timer(nodes)?))).collect()
}

/// Takes those `timers` out of `work`, unless they are all that it does. `load` is a sample of its
/// chains.
pub(super) fn take_out(
    mut timers: BTreeMap<Name, Timer>,
    work: &mut Work<'_>,
    load: &[Group],
) -> Timers {
    let (nodes, all) = (work.nodes, work.nodes.client.statements);
    if !timers.is_empty() {
        keep_those_apart_from_the_load(&mut timers, nodes, load);
    }

    let left = all - timers.values().map(|timer| timer.statements).sum::<usize>();
    let first = timers.values().next().filter(|_| left >= 2 * SEVERAL);
    let finding = first.map(|timer| Finding::new(Source::Timer, timer.evidence.clone()));
    let mut found = Timers { waits: nodes.column(), finding };
    let Some(finding) = &mut found.finding else { return found };
    for (number, chain) in work.chains.list.iter() {
        if let Some(timer) = head(nodes, &chain).and_then(|(name, _)| timers.get_mut(&name)) {
            found.waits.set(chain.first, Some(timer.tick(work, chain)));
            finding.steps += u64::from(chain.steps);
            work.polls.set(number, true);
        }
    }
    found
}

/// How a chain begins, if it is brief enough for a poll.
fn head(nodes: &Nodes<'_>, chain: &Group) -> Option<(Name, Node)> {
    let head = nodes.get(chain.head.filter(|_| chain.statements <= POLL)?);
    Some(((nodes.client.line(&head).process, head.symbol), head))
}

/// A steady load's pages take turns on one clock, and a job's pieces on one thread. So all keep better
/// time together than any part does alone. Timers may keep time with each other, but not with the
/// rest of the work.
fn keep_those_apart_from_the_load(
    timers: &mut BTreeMap<Name, Timer>,
    nodes: &Nodes<'_>,
    load: &[Group],
) {
    let score = |chains: &[Group]| {
        let starts = Starts::of(nodes, (0..).zip(chains.iter().copied()));
        schedule::fit(&starts).score.max(shared_lines::of(&starts, 1).score).max(0.0)
    };
    let together = score(load);
    let take_turns = |is_chosen: &dyn Fn(Name) -> bool| {
        let is_one = |chain: &&Group| head(nodes, chain).is_some_and(|(name, _)| is_chosen(name));
        let (some, others): (Vec<Group>, Vec<Group>) = load.iter().partition(is_one);
        together > score(&some).max(score(&others)) + CONVINCING
    };
    if take_turns(&|name| timers.contains_key(&name)) {
        timers.retain(|&own, _| !take_turns(&|name| name == own));
    }
}

impl Series {
    /// `None` unless it comes steadily, and is a poll.
    fn timer(&self, nodes: &Nodes<'_>) -> Option<Timer> {
        if self.ticks.len() < SEVERAL {
            return None;
        }
        let starts = Starts::of(nodes, self.ticks.iter().copied());
        let (ticks, sleeps) = (schedule::on_every_tick(&starts), shared_lines::of(&starts, 1));
        let by_the_clock = ticks.score > sleeps.score;
        let Candidate { score, evidence, .. } = if by_the_clock { ticks } else { sleeps };
        let is_steady = score >= CONVINCING.max(STEADY * starts.gaps.len() as f64);
        // A job's rows come steadily too, but a poll asks the same each time.
        let statements = self.statements;
        let is_a_poll = !self.varies || by_the_clock && 2 * statements < nodes.client.statements;
        (is_steady && is_a_poll).then_some(Timer {
            by_the_clock,
            evidence,
            statements,
            previous: None,
        })
    }

    fn add(&mut self, number: u32, chain: Group, head: &Node, tables: &Tables) {
        if self.ticks.is_empty() {
            self.values = head.values;
        }
        self.ticks.extend((self.ticks.len() < TICKS).then_some((number, chain)));
        self.statements += chain.statements as usize;
        let pattern = || &tables.statements[head.statement as usize].call.pattern;
        self.varies = self.varies
            || head.values != self.values
            || head.values == 0 && head.is_own && pattern().contains(['?', '@', '<']);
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
