//! Wires chains into threads, given the chain that each comes after on its thread.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::Wiring;
use super::work::Work;
use crate::chance::SEVERAL;
use crate::executor::{Lead, Wait};
use crate::model::Source;
use crate::overlap::most_at_once;
use crate::pages::Link;

/// A link is a turn of events if it is taken in no more than this share of its statement's runs.
const RARE: f64 = 0.05;

/// What has been seen so far of a job's threads on one machine.
#[derive(Default)]
struct Machine {
    /// The two chains that end last, of those that have started.
    longest: [Option<u32>; 2],
    /// The last nodes of the threads that nothing has waited for yet.
    unjoined: Vec<u32>,
    /// The last two nodes after which a thread takes a new turn, and the last that started a thread.
    turns: [Option<u32>; 2],
    fork: Option<u32>,
}

/// The chains that are dealt out to the threads of `source`. Users do no chores.
pub(super) fn members(work: &Work<'_>, source: Source) -> Vec<u32> {
    if source.serves_pages() { work.real() } else { work.members.clone() }
}

/// `before` is by chain. `source` says whether the threads are users or workers.
pub(super) fn wire(work: &Work<'_>, source: Source, before: &[Option<u32>]) -> Wiring {
    let threads = number(work, before);
    let count = count(work, &work.real(), &threads);
    let new = |source| Wiring { threads, ..Wiring::new(source, work) };
    match source {
        Source::Users(_) => of_users(work, before, new(Source::Users(count))),
        _ => of_a_job(work, before, new(Source::Workers(count))),
    }
}

/// By chain, the first chain of its thread.
pub(super) fn number(work: &Work<'_>, before: &[Option<u32>]) -> Vec<u32> {
    let mut threads = Vec::with_capacity(work.chains.list.len());
    for (other, chain) in before.iter().zip(0..) {
        threads.push(other.map_or(chain, |other| threads[other as usize]));
    }
    threads
}

/// The most threads that lived at once, of those that `members` are on.
pub(super) fn count(work: &Work<'_>, members: &[u32], threads: &[u32]) -> u32 {
    let mut lives: HashMap<u32, (Nanos, Nanos)> = HashMap::default();
    for &chain in members {
        let group = work.chain(chain);
        lives.entry(threads[chain as usize]).or_insert((group.start, 0)).1 = group.end;
    }
    most_at_once(lives.into_values().collect()).max(1)
}

/// A user's first page, like a chore, comes by the clock.
fn of_users(work: &Work<'_>, before: &[Option<u32>], mut wiring: Wiring) -> Wiring {
    let real = work.real();
    let mut newcomer = None;
    let mut previous = None;
    for &chain in &work.members {
        let opener = work.chain(chain).first;
        let wait = match before[chain as usize] {
            Some(other) => work.after(opener, work.chain(other).last, Lead::Think),
            None if real.binary_search(&chain).is_ok() => {
                work.beside(opener, newcomer.replace(opener).or(previous), Lead::Think)
            }
            None => work.beside(opener, previous, Lead::Idle),
        };
        wiring.waits.push((opener, wait));
        previous = Some(opener);
    }
    wiring
}

/// A new thread starts with a turn of events in another, or else by the clock. A job that is down
/// to one thread and takes a new turn has waited for those that finished.
fn of_a_job(work: &Work<'_>, before: &[Option<u32>], mut wiring: Wiring) -> Wiring {
    let count = work.chains.list.len();
    let mut is_member = vec![false; count];
    let mut next_start: Vec<Option<Nanos>> = vec![None; count];
    let mut thread_ends = vec![0; count];
    for &chain in &work.members {
        is_member[chain as usize] = true;
        if let Some(other) = before[chain as usize] {
            next_start[other as usize] = Some(work.chain(chain).start);
        }
        thread_ends[wiring.threads[chain as usize] as usize] = work.chain(chain).end;
    }
    let turns = turns_of_events(work, before);
    let mut machines: HashMap<u32, Machine> = HashMap::default();
    for (node, at) in work.nodes.list.iter().zip(0..) {
        let chain = work.chains.of[at as usize];
        let opens = work.chain(chain).first == at;
        let [takes_turn, ends_phase] = turns[at as usize];
        if !is_member[chain as usize] || !(opens || takes_turn || ends_phase) {
            continue;
        }
        let machine = machines.entry(work.nodes.line(node).host).or_default();
        let latest = machine.longest.into_iter().flatten().find(|&other| other != chain);
        let is_alone = latest.is_none_or(|other| work.chain(other).end <= node.start);
        let mut joins = is_alone && takes_turn;
        if let Some(other) = before[chain as usize].filter(|_| opens) {
            wiring.waits.push((at, going_on(work, at, work.chain(other).last)));
            // It has rested for all the life of a thread that is now done.
            let sat_out = |latest: u32| {
                let thread = wiring.threads[latest as usize];
                next_start[latest as usize].is_none()
                    && work.chain(thread).start >= work.chain(other).end
            };
            joins |= is_alone && latest.is_some_and(sat_out);
        } else if opens {
            // A thread that rests until this one is done may have started it.
            let started_it = |&other: &u32| {
                let last = work.node(work.chain(other).last);
                let done = thread_ends[wiring.threads[chain as usize] as usize];
                is_alone
                    && node.start - last.end < last.patience()
                    && next_start[other as usize].is_none_or(|resumes| resumes >= done)
            };
            let starter = latest.filter(started_it).map(|other| work.chain(other).last);
            joins = starter.is_some();
            let wait = match starter.or(machine.turn_before(work, at)) {
                Some(other) => going_on(work, at, other),
                None => work.beside(at, machine.fork, Lead::Idle),
            };
            wiring.waits.push((at, wait));
            machine.fork = Some(at);
        }
        if joins {
            let has_ended = |last: &mut u32| work.node(*last).end <= node.start;
            let ended: Vec<u32> = machine.unjoined.extract_if(.., has_ended).collect();
            wiring.joins.extend((!ended.is_empty()).then_some((at, ended)));
        }
        if ends_phase {
            machine.turns = [Some(at), machine.turns[0]];
        }
        if opens {
            machine.add(work, chain, next_start[chain as usize].is_none());
        }
    }
    wiring
}

/// A job's thread goes on after `other`. A long pause is nobody's work.
pub(super) fn going_on(work: &Work<'_>, node: u32, other: u32) -> Wait {
    let wait = work.after(node, other, Lead::Work);
    let is_idle = wait.pause >= work.node(other).patience();
    Wait { lead: if is_idle { Lead::Idle } else { Lead::Work }, ..wait }
}

impl Machine {
    /// The turn of events that a new thread follows so closely that it is the cause.
    fn turn_before(&self, work: &Work<'_>, node: u32) -> Option<u32> {
        let (now, forked) = (work.node(node).start, work.node(self.fork?).start);
        self.turns.into_iter().flatten().find(|&turn| {
            let turned = work.node(turn).end;
            (forked..=now).contains(&turned) && now - turned < (turned - forked) / SEVERAL as u64
        })
    }

    fn add(&mut self, work: &Work<'_>, chain: u32, ends_its_thread: bool) {
        let mut all = [self.longest[0], self.longest[1], Some(chain)];
        all.sort_by_key(|chain| std::cmp::Reverse(chain.map(|chain| work.chain(chain).end)));
        self.longest = [all[0], all[1]];
        if ends_its_thread {
            self.unjoined.push(work.chain(chain).last);
        }
    }
}

/// By node, whether its thread comes to it in a way that the application seldom takes, and whether
/// it ends a phase: it is a login, or its thread goes on from it in such a way.
fn turns_of_events(work: &Work<'_>, before: &[Option<u32>]) -> Vec<[bool; 2]> {
    let way = |at: u32| {
        let in_thread = || before[work.chains.of[at as usize] as usize].map(|it| work.chain(it));
        let linked = work.links[at as usize].map(Link::from);
        let from = linked.or_else(|| in_thread().map(|chain| chain.last as usize))?;
        let node = work.node(at);
        Some((from, (work.nodes.list[from].symbol, node.symbol, node.own() == Some(from))))
    };
    let mut taken: HashMap<(u32, u32, bool), f64> = HashMap::default();
    let mut runs = vec![0.0; work.nodes.symbols.len()];
    for (node, at) in work.nodes.list.iter().zip(0..) {
        runs[node.symbol as usize] += 1.0;
        if let Some((_, way)) = way(at) {
            *taken.entry(way).or_default() += 1.0;
        }
    }
    taken.retain(|&(a, b, _), &mut times| {
        times <= (RARE * f64::max(runs[a as usize], runs[b as usize])).max(1.0)
    });
    let mut turns: Vec<_> = work.nodes.list.iter().map(|node| [false, node.is_login()]).collect();
    for at in 0..turns.len() {
        if let Some((from, _)) = way(at as u32).filter(|(_, way)| taken.contains_key(way)) {
            turns[at][0] = true;
            turns[from][1] = true;
        }
    }
    turns
}
