//! A job's workers take their rounds from one queue, each as soon as it is free.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::Wiring;
use super::work::Work;
use crate::chance::{CONVINCING, DOUBTFUL, SEVERAL};
use crate::executor::{Cue, Lead, Wait};
use crate::model::Source;
use crate::pages::{Group, Groups};

/// Workers that are on shares of their own, and the rounds that they do.
pub(super) struct Shares<'a> {
    work: &'a Work<'a>,
    wiring: &'a Wiring,
    rounds: &'a Groups,
    /// By thread.
    workers: BTreeMap<u32, Worker>,
}

#[derive(Default)]
struct Worker {
    /// Its first round and its last.
    first: Group,
    last: Group,
    rounds: usize,
    statements: u64,
    longest_rest: Nanos,
    /// By symbol, its runs.
    runs: HashMap<u32, u64>,
}

impl<'a> Shares<'a> {
    pub fn new(work: &'a Work<'a>, wiring: &'a Wiring, rounds: &'a Groups) -> Self {
        let mut shares = Self { work, wiring, rounds, workers: BTreeMap::new() };
        for (_, round) in rounds.list.iter() {
            let Some(thread) = shares.thread(round.first) else { continue };
            let worker = shares.workers.entry(thread).or_default();
            if worker.rounds == 0 {
                worker.first = round;
            } else {
                let rest = round.start.saturating_sub(worker.last.end);
                worker.longest_rest = worker.longest_rest.max(rest);
            }
            worker.last = round;
            worker.rounds += 1;
            worker.statements += u64::from(round.statements);
            *worker.runs.entry(round.opener).or_default() += 1;
        }
        shares
    }

    /// How much likelier one queue makes the workers' finish than shares of their own do, in nats.
    /// On a queue they run out of work together, with unequal amounts done. `None` if they could
    /// not do each other's work.
    pub fn score(&self) -> Option<f64> {
        let busy: Vec<&Worker> = self.workers.values().filter(|it| it.rounds >= SEVERAL).collect();
        let busiest = busy.iter().max_by_key(|worker| worker.rounds).filter(|_| busy.len() > 1)?;
        let host = |worker: &Worker| self.work.nodes.line(worker.last.first).host;
        let is_alike = |worker: &&Worker| {
            let shared = worker.runs.iter().filter(|run| busiest.runs.contains_key(run.0));
            2 * shared.map(|run| run.1).sum::<u64>() > worker.rounds as u64
                && host(worker) == host(busiest)
        };
        if !busy.iter().all(is_alike) {
            return None;
        }
        let others = busy.len() as f64 - 1.0;
        let (first_done, last_done) = bounds(busy.iter().map(|worker| worker.last.end));
        let (started, _) = bounds(busy.iter().map(|worker| worker.first.start));
        // One that sits out most of the work is waiting for the others.
        if busy.iter().any(|worker| worker.longest_rest > (last_done - started) / 2) {
            return None;
        }
        let apart = (last_done - first_done).saturating_add(self.work.nodes.client.blur()) as f64;
        // On shares of their own they would finish about as far apart as their amounts are. A
        // queue is likelier if they finish within half of that.
        let (least, most) = bounds(busy.iter().map(|worker| worker.statements));
        let on_shares = (last_done - started) as f64 * (most - least) as f64 / most.max(1) as f64;
        let finish = others * (on_shares / 2.0 / apart).ln();
        let is_dealt_evenly = most - least <= busiest.statements / busiest.rounds as u64;
        Some(if is_dealt_evenly { -2.0 * CONVINCING } else { finish.max(-DOUBTFUL) })
    }

    /// The same work from one queue. With `limit`, no more than that many workers take from it.
    pub fn queued(&self, limit: Option<u32>) -> Wiring {
        let Self { work, rounds, .. } = *self;
        let count = limit.unwrap_or(self.wiring.source.count());
        let mut wiring = Wiring {
            source: Source::Queue(count),
            waits: work.nodes.column(),
            ..self.wiring.clone()
        };
        let mut idle: BinaryHeap<Reverse<Nanos>> = BinaryHeap::new();
        // The last rounds of the workers that seem to have finished.
        let mut finished: Vec<Group> = Vec::new();
        let mut hired = 0;
        for (_, round) in rounds.list.iter() {
            let Some(worker) = self.thread(round.first).map(|it| &self.workers[&it]) else {
                continue;
            };
            let own = self.wiring.waits.get(round.first);
            let is_first = worker.first.first == round.first;
            if is_first && limit.is_none_or(|limit| hired < limit) {
                hired += 1;
                wiring.waits.set(round.first, own);
            } else {
                let own = own.filter(|_| !is_first);
                // Where workers share connections, one that seems to have finished may be needed again.
                let is_short = idle.peek().is_none_or(|first| first.0 > round.start);
                if let Some(last) = finished.pop_if(|last| is_short && last.end <= round.start) {
                    wiring.frees.set(last.last, true);
                    idle.push(Reverse(last.end));
                }
                // The pause counts from the worker that was free first, which is who would take it.
                let free = idle.pop().map_or(round.start, |first| first.0);
                let pause = match (limit, work.nodes.link(round.first)) {
                    (None, _) => round.start.saturating_sub(free),
                    (_, Some(link)) => round.start.saturating_sub(work.node(link.node()).end),
                    (_, None) => own.as_ref().map_or(0, |wait| wait.pause),
                };
                let lead = own.map_or(Lead::Work, |wait| wait.lead);
                wiring.start(round.first, Wait::new(Cue::Worker, pause, lead));
            }
            if worker.last.first != round.first || limit.is_some() {
                wiring.frees.set(round.last, true);
                idle.push(Reverse(round.end));
            } else {
                finished.push(round);
            }
        }
        wiring
    }

    fn thread(&self, node: u32) -> Option<u32> {
        self.work.chain_of(node).map(|chain| self.wiring.thread(chain))
    }

    /// Whether two rounds of one chain were ever in progress at once.
    pub fn fans_out(&self) -> bool {
        let Work { nodes, chains, .. } = self.work;
        let mut ends = nodes.column::<Nanos>();
        self.rounds.list.iter().any(|(_, round)| {
            std::mem::replace(ends.get_mut(chains.of.get(round.first)), round.end)
                > round.start.saturating_add(nodes.client.tick)
        })
    }
}

/// The least and the most.
fn bounds(values: impl Iterator<Item = u64>) -> (u64, u64) {
    values.fold((u64::MAX, 0), |(least, most), value| (least.min(value), most.max(value)))
}
