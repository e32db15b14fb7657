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
use crate::pages::Groups;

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
    /// They index the rounds.
    first: usize,
    last: usize,
    rounds: usize,
    statements: u64,
    longest_rest: Nanos,
    /// By symbol, its runs.
    runs: HashMap<u32, u64>,
}

impl<'a> Shares<'a> {
    pub fn new(work: &'a Work<'a>, wiring: &'a Wiring, rounds: &'a Groups) -> Self {
        let mut shares = Self { work, wiring, rounds, workers: BTreeMap::new() };
        for (at, round) in rounds.list.iter().enumerate() {
            let Some(thread) = shares.thread(round.first) else { continue };
            let worker = shares.workers.entry(thread).or_default();
            if worker.rounds == 0 {
                worker.first = at;
            } else {
                let rest = round.start.saturating_sub(rounds.list[worker.last].end);
                worker.longest_rest = worker.longest_rest.max(rest);
            }
            worker.last = at;
            worker.rounds += 1;
            worker.statements += u64::from(round.statements);
            *worker.runs.entry(work.node(round.first).symbol).or_default() += 1;
        }
        shares
    }

    /// How much likelier one queue makes the workers' finish than shares of their own do, in nats.
    /// On a queue they run out of work together, with unequal amounts done. `None` if they could
    /// not do each other's work.
    pub fn score(&self) -> Option<f64> {
        let busy: Vec<&Worker> = self.workers.values().filter(|it| it.rounds >= SEVERAL).collect();
        let busiest = busy.iter().max_by_key(|worker| worker.rounds).filter(|_| busy.len() > 1)?;
        let round = |at: usize| &self.rounds.list[at];
        let host =
            |worker: &Worker| self.work.nodes.line(self.work.node(round(worker.last).first)).host;
        let is_alike = |worker: &&Worker| {
            let shared = worker.runs.iter().filter(|run| busiest.runs.contains_key(run.0));
            2 * shared.map(|run| run.1).sum::<u64>() > worker.rounds as u64
                && host(worker) == host(busiest)
        };
        if !busy.iter().all(is_alike) {
            return None;
        }
        let others = busy.len() as f64 - 1.0;
        let (first_done, last_done) = bounds(busy.iter().map(|worker| round(worker.last).end));
        let (started, _) = bounds(busy.iter().map(|worker| round(worker.first).start));
        // One that sits out most of the work is waiting for the others.
        if busy.iter().any(|worker| worker.longest_rest > (last_done - started) / 2) {
            return None;
        }
        let apart = (last_done - first_done).saturating_add(self.work.nodes.blur()) as f64;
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
        let mut wiring =
            Wiring { source: Source::Queue(count), waits: Vec::new(), ..self.wiring.clone() };
        let own_waits: HashMap<u32, &Wait> =
            self.wiring.waits.iter().map(|it| (it.0, &it.1)).collect();
        let mut idle: BinaryHeap<Reverse<Nanos>> = BinaryHeap::new();
        let mut hired = 0;
        for (at, round) in rounds.list.iter().enumerate() {
            let Some(worker) = self.thread(round.first).map(|it| &self.workers[&it]) else {
                continue;
            };
            let own = own_waits.get(&round.first).copied();
            let is_new = worker.first == at && limit.is_none_or(|limit| hired < limit);
            if is_new {
                hired += 1;
                wiring.waits.extend(own.map(|wait| (round.first, wait.clone())));
            } else {
                // The pause counts from the worker that was free first, which is who would take it.
                let free = idle.pop().map_or(round.start, |first| first.0);
                let linked =
                    work.links[round.first as usize].map(|link| work.nodes.list[link.from()].end);
                let own_pause = linked.map(|end| round.start.saturating_sub(end));
                let own_pause = own_pause.or(own.filter(|_| worker.first != at).map(|it| it.pause));
                let pause = match limit {
                    Some(_) => own_pause.unwrap_or(0),
                    None => round.start.saturating_sub(free),
                };
                let lead = own.filter(|_| worker.first != at).map_or(Lead::Work, |wait| wait.lead);
                wiring.waits.push((round.first, Wait::new(Cue::Worker, pause, lead)));
            }
            if worker.last != at || limit.is_some() {
                wiring.frees.push(round.last);
                idle.push(Reverse(round.end));
            }
        }
        wiring.frees.sort_unstable();
        wiring
    }

    fn thread(&self, node: u32) -> Option<u32> {
        let chain = self.work.chain_of(node);
        self.work.is_member(chain).then(|| self.wiring.threads[chain as usize])
    }

    /// Whether two rounds of one chain were ever in progress at once.
    pub fn fans_out(&self) -> bool {
        let mut ends = vec![0; self.work.chains.list.len()];
        self.rounds.list.iter().any(|round| {
            let chain = self.work.chains.of[round.first as usize];
            std::mem::replace(&mut ends[chain as usize], round.end)
                > round.start.saturating_add(self.work.nodes.tick)
        })
    }
}

/// The least and the most.
fn bounds(values: impl Iterator<Item = u64>) -> (u64, u64) {
    values.fold((u64::MAX, 0), |(least, most), value| (least.min(value), most.max(value)))
}
