//! A limit on what a process has in progress, be it a pool or a number of threads: there were never
//! more than N, though chance says that there would have been.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bitcode::{Decode, Encode};
use sqlhop_capture::record::Nanos;

use crate::chance::{CONVINCING, SEVERAL, excess, pace, quantile};
use crate::overlap::Overlap;
use crate::pages::Nodes;
use crate::table::Column;

/// The pauses and the starts that are looked at, taken evenly.
const SAMPLE: usize = 4096;

/// A page, or one of its checkouts.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(crate) struct Spell {
    pub process: u32,
    pub start: Nanos,
    pub end: Nanos,
    /// It is how its page begins. The others wait for their own page, and are not left to chance.
    pub opens: bool,
}

/// The most that any process had in progress, and the evidence that it could have no more.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limit {
    pub most: u32,
    /// The pages that chance would have brought at that level.
    pub missing: f64,
    /// The pages that came just as a place fell free, beyond those that chance brings then.
    pub handed_over: u64,
    /// How often it stayed at that level until after a schedule's next page was due.
    pub overdue: u64,
}

/// What one process did at the most that any had in progress.
#[derive(Clone, Default)]
struct Process {
    ends: BinaryHeap<Reverse<Nanos>>,
    time_full: f64,
    /// When a place falls free, if it is full.
    freed_at: Option<Nanos>,
    /// How often it was full, and how often a page then came promptly.
    fills: f64,
    prompts: f64,
    /// Its pages: how many it has, how many have come, and the starts of a sample.
    pages: usize,
    come: usize,
    starts: Vec<Nanos>,
}

/// `spells` are in order of start. A schedule has another page `due_within` some time of the last.
pub(crate) fn find(nodes: &Nodes<'_>, spells: &Column<Spell>, due_within: Option<f64>) -> Limit {
    let client = nodes.client;
    let spells = spells
        .iter()
        .map(|(_, it)| Spell { end: it.end.saturating_sub(client.tick).max(it.start), ..it });
    let mut overlaps = vec![Overlap::default(); client.processes];
    let mut processes = vec![Process::default(); client.processes];
    let mut limit = Limit::default();
    for spell in spells.clone() {
        limit.most = limit.most.max(overlaps[spell.process as usize].add(spell.start, spell.end));
        processes[spell.process as usize].pages += usize::from(spell.opens);
    }
    let prompt = promptly(nodes);
    let next_due = due_within.map_or(f64::MAX, |time| time * client.processes as f64);
    for spell in spells {
        let process = &mut processes[spell.process as usize];
        process.add(spell, limit.most, prompt);
        let time_full = process.freed_at.map_or(0, |freed| freed - spell.start);
        limit.overdue += u64::from(time_full as f64 > next_due);
    }
    for process in &processes {
        let rate = process.rate();
        limit.missing += rate * process.time_full;
        let by_chance = process.fills * -(-rate * prompt as f64).exp_m1();
        if excess(process.prompts, by_chance) >= CONVINCING {
            limit.handed_over += (process.prompts - by_chance) as u64;
        }
    }
    limit
}

/// How soon a page that was waiting goes on: as promptly as nearly any step inside a page does.
fn promptly(nodes: &Nodes<'_>) -> Nanos {
    let count = nodes.list.len();
    let pause = |at: u32| {
        Some(nodes.client.pause(nodes.get(nodes.link(at)?.node()).end, nodes.get(at).start))
    };
    let mut pauses: Vec<f64> =
        (0..count).step_by(count as usize / SAMPLE + 1).filter_map(pause).collect();
    (quantile(&mut pauses, 0.9) as Nanos).saturating_add(nodes.client.tick)
}

impl Process {
    fn add(&mut self, Spell { start, end, opens, .. }: Spell, most: u32, prompt: Nanos) {
        while self.ends.peek().is_some_and(|first| first.0 <= start) {
            self.ends.pop();
        }
        let is_prompt = self.freed_at.take().is_some_and(|at| start.saturating_sub(at) <= prompt);
        if opens {
            self.prompts += f64::from(is_prompt);
            if self.come == self.starts.len() * self.stride() {
                self.starts.push(start);
            }
            self.come += 1;
        }
        self.ends.push(Reverse(end));
        if let Some(&Reverse(first)) = self.ends.peek().filter(|_| self.ends.len() == most as usize)
        {
            self.time_full += (first - start) as f64;
            self.freed_at = Some(first);
            self.fills += 1.0;
        }
    }

    fn stride(&self) -> usize {
        self.pages / SAMPLE + 1
    }

    /// Its pages in a nanosecond.
    fn rate(&self) -> f64 {
        if self.pages < SEVERAL { 0.0 } else { self.stride() as f64 / pace(&self.starts).max(1.0) }
    }
}
