//! Wires chains into threads, given the chain that each comes after on its thread.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::Wiring;
use super::work::{Chains, Work, after};
use crate::chance::SEVERAL;
use crate::executor::{Lead, Wait};
use crate::model::Source;
use crate::overlap::most_at_once;
use crate::pages::Link;
use crate::table::Column;

/// A link is a turn of events if it is taken in no more than this share of its statement's runs.
const RARE: f64 = 0.05;

/// By chain, the one that it comes after on its thread.
pub(super) type Before = Column<Option<u32>>;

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
pub(super) fn members(work: &Work<'_>, source: Source) -> impl Chains {
    work.members().filter(move |(_, chain)| !source.serves_pages() || work.is_real(chain))
}

/// `source` says whether the threads are users or workers.
pub(super) fn wire(work: &Work<'_>, source: Source, before: &Before) -> Wiring {
    let threads = number(work, before);
    let count = count(work, work.real(), &threads);
    let new = |source| Wiring { threads, ..Wiring::new(source, work) };
    match source {
        Source::Users(_) => of_users(work, before, new(Source::Users(count))),
        _ => of_a_job(work, before, new(Source::Workers(count))),
    }
}

/// See [`Wiring::threads`].
pub(super) fn number(work: &Work<'_>, before: &Before) -> Column<Option<u32>> {
    let mut threads = work.nodes.column::<Option<u32>>();
    for (chain, other) in before.present() {
        threads.set(chain, threads.get(other).or(Some(other)));
    }
    threads
}

/// The most `threads` that lived at once, of those that run some `chains`.
pub(super) fn count(work: &Work<'_>, chains: impl Chains, threads: &Column<Option<u32>>) -> u32 {
    let thread = |chain: u32| threads.get(chain).unwrap_or(chain);
    let mut ends = work.nodes.column();
    for (number, chain) in chains.clone() {
        ends.set(thread(number), Some(chain.end));
    }
    let lives = chains
        .filter_map(|(number, chain)| Some((chain.start, ends.get_mut(thread(number)).take()?)));
    most_at_once(lives).max(1)
}

/// A user's first page, like a chore, comes by the clock.
fn of_users(work: &Work<'_>, before: &Before, mut wiring: Wiring) -> Wiring {
    let mut newcomer = None;
    let mut previous = None;
    for (number, chain) in work.members() {
        let opener = chain.first;
        let wait = match before.get(number) {
            Some(other) => after(&chain, &work.chain(other), Lead::Think),
            None if work.is_real(&chain) => {
                work.beside(opener, newcomer.replace(opener).or(previous), Lead::Think)
            }
            None => work.beside(opener, previous, Lead::Idle),
        };
        wiring.start(opener, wait);
        previous = Some(opener);
    }
    wiring
}

/// A new thread starts with a turn of events in another, or else by the clock. A job that is down
/// to one thread and takes a new turn has waited for those that finished.
fn of_a_job(work: &Work<'_>, before: &Before, mut wiring: Wiring) -> Wiring {
    let mut next_start = work.nodes.column::<Option<Nanos>>();
    let mut thread_ends = work.nodes.column::<Nanos>();
    for (number, chain) in work.members() {
        if let Some(other) = before.get(number) {
            next_start.set(other, Some(chain.start));
        }
        thread_ends.set(wiring.thread(number), chain.end);
    }
    let turns = turns_of_events(work, before);
    let mut machines: HashMap<u32, Machine> = HashMap::default();
    for at in 0..work.nodes.list.len() {
        let (opens, [takes_turn, ends_phase]) = (work.nodes.link(at).is_none(), turns.get(at));
        if !(opens || takes_turn || ends_phase) {
            continue;
        }
        let Some(chain) = work.chain_of(at) else { continue };
        let node = work.node(at);
        let machine = machines.entry(work.nodes.client.line(&node).host).or_default();
        let latest = machine.longest.into_iter().flatten().find(|&other| other != chain);
        let is_alone = latest.is_none_or(|other| work.chain(other).end <= node.start);
        let mut joins = is_alone && takes_turn;
        if let Some(other) = before.get(chain).filter(|_| opens) {
            wiring.start(at, going_on(work, at, work.chain(other).last));
        } else if opens {
            // A thread that rests until this one is done may have started it.
            let started_it = |&other: &u32| {
                let last = work.node(work.chain(other).last);
                let done = thread_ends.get(wiring.thread(chain));
                is_alone
                    && node.start - last.end < last.patience()
                    && next_start.get(other).is_none_or(|resumes| resumes >= done)
            };
            let starter = latest.filter(started_it).map(|other| work.chain(other).last);
            joins = starter.is_some();
            let wait = match starter.or(machine.turn_before(work, at)) {
                Some(other) => going_on(work, at, other),
                None => work.beside(at, machine.fork, Lead::Idle),
            };
            wiring.start(at, wait);
            machine.fork = Some(at);
        }
        if joins {
            let has_ended = |last: &mut u32| work.node(*last).end <= node.start;
            let ended: Vec<u32> = machine.unjoined.extract_if(.., has_ended).collect();
            if !ended.is_empty() {
                wiring.joins.set(at, ended);
            }
        }
        if ends_phase {
            machine.turns = [Some(at), machine.turns[0]];
        }
        if opens {
            machine.add(work, chain, next_start.get(chain).is_none());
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
fn turns_of_events(work: &Work<'_>, before: &Before) -> Column<[bool; 2]> {
    // By two statements, and whether on one connection: the way's number, and how often it is taken.
    let mut ways: HashMap<(u32, u32, bool), (u32, f64)> = HashMap::default();
    // By node, the one before it on its thread, and the way between them.
    let mut came = work.nodes.column::<Option<(u32, u32)>>();
    let mut runs = vec![0.0; work.nodes.client.symbols.len()];
    let mut turns = work.nodes.column::<[bool; 2]>();
    for ((node, link), at) in work.nodes.linked().zip(0..) {
        runs[node.symbol as usize] += 1.0;
        let in_thread = || before.get(work.chains.of.get(at)).map(|other| work.chain(other).last);
        if let Some(from) = link.map(Link::node).or_else(in_thread) {
            let way =
                (work.nodes.list.with(from, |it| it.symbol), node.symbol, node.own == Some(from));
            let next = ways.len() as u32;
            let (way, times) = ways.entry(way).or_insert((next, 0.0));
            *times += 1.0;
            came.set(at, Some((from, *way)));
        }
        if node.is_login() {
            turns.set(at, [false, true]);
        }
    }
    let mut is_rare = vec![false; ways.len()];
    for ((a, b, _), (way, times)) in ways {
        is_rare[way as usize] =
            times <= (RARE * f64::max(runs[a as usize], runs[b as usize])).max(1.0);
    }
    for (at, (from, _)) in came.present().filter(|&(_, (_, way))| is_rare[way as usize]) {
        turns.get_mut(at)[0] = true;
        turns.get_mut(from)[1] = true;
    }
    turns
}
