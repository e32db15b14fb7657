//! Turns roles into waits, by keeping track of which threads are free.

use std::collections::VecDeque;

use foldhash::HashMap;
use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::scene::{Kind, LineKey, Node, Scene};
use super::{Judge, MS, Part, Role};
use crate::plan::{Cue, HORIZON, Lead, StepId, Wait};

/// After a pause this long on one connection, what comes next is probably new work.
const LONG_IDLE: Nanos = 60 * IDLE;
/// A thread that goes on over another connection seldom takes longer than this to do so.
const PROMPT: Nanos = 100 * MS;
/// The most free threads that an application is remembered to have.
const MAX_FREE: usize = 1024;

pub(super) struct Link {
    pub wait: Wait,
    pub thread: u64,
    pub lead: Lead,
}

/// A step that others may be timed from.
#[derive(Clone, Copy)]
struct Moment {
    id: StepId,
    at: Nanos,
    thread: u64,
}

#[derive(Clone, Default)]
struct Client {
    /// The last steps of threads that are free or soon will be, in order of ending.
    free: VecDeque<Moment>,
    /// The start of the newest thread, and how many steps have begun since.
    sibling: Option<Moment>,
    since_sibling: u32,
    /// The same, where a connection's first request counts too.
    at_work: Option<Moment>,
    /// The ends of the last two steps to start.
    latest: [Option<Moment>; 2],
    arrival: Option<Moment>,
}

#[derive(Clone, Copy, Default)]
struct LineState {
    thread: u64,
    tick: Option<Moment>,
}

#[derive(Clone, Default)]
pub(super) struct Linker {
    origin: Option<Nanos>,
    clients: HashMap<u32, Client>,
    /// By host, the end of the last step to start, if it freed its thread.
    hosts: HashMap<u32, Moment>,
    lines: HashMap<LineKey, LineState>,
}

/// The step being linked.
struct Turn<'a> {
    id: StepId,
    node: &'a Node,
    part: Part,
    origin: Nanos,
}

impl Linker {
    /// The steps that later windows may name.
    pub fn remembered(&self) -> impl Iterator<Item = StepId> {
        let clients = self.clients.values().flat_map(|client| {
            let single =
                [client.sibling, client.at_work, client.arrival].into_iter().chain(client.latest);
            client.free.iter().copied().chain(single.flatten())
        });
        let ticks = self.lines.values().filter_map(|line| line.tick);
        clients.chain(ticks).chain(self.hosts.values().copied()).map(|moment| moment.id)
    }

    pub fn link(
        &mut self,
        scene: &Scene,
        parts: &[Part],
        judge: &mut Judge,
        mut linked: impl FnMut(usize, Link),
    ) {
        let line =
            |line: &super::scene::Line| Some(self.lines.remove(&line.key).unwrap_or_default());
        let mut lines: Vec<Option<LineState>> = scene.lines.iter().map(line).collect();
        let mut threads = Vec::with_capacity(scene.ready);
        let mut closed = foldhash::HashSet::default();
        for (at, (node, &part)) in scene.nodes.iter().zip(parts).take(scene.ready).enumerate() {
            let origin = *self.origin.get_or_insert(node.start);
            let turn = Turn { id: scene.first_id + at as u64, node, part, origin };
            let line = lines[node.line as usize].get_or_insert_default();
            let link = match part.role {
                _ if node.kind == Kind::Close => {
                    closed.insert(scene.lines[node.line as usize].key.0);
                    Link { wait: turn.own(), thread: line.thread, lead: Lead::Work }
                }
                Role::After(before) => {
                    let id = scene.first_id + u64::from(before);
                    let thread = if part.inherits { threads[before as usize] } else { turn.id };
                    let link = turn.after(Moment { id, at: scene.node(before).end, thread });
                    self.note(&turn, link, line)
                }
                _ => {
                    let link = self.decide(&turn, line, judge);
                    self.note(&turn, link, line)
                }
            };
            threads.push(link.thread);
            linked(at, link);
        }
        let open =
            scene.lines.iter().zip(lines).filter_map(|(line, state)| Some((line.key, state?)));
        self.lines.extend(open);
        if !closed.is_empty() {
            self.lines.retain(|key, _| !closed.contains(&key.0));
        }
    }

    fn decide(&mut self, turn: &Turn, line: &mut LineState, judge: &mut Judge) -> Link {
        let here = Moment { id: turn.id, at: turn.node.start, thread: turn.id };
        if turn.part.role == Role::Follows {
            return turn.follow(line.thread, judge);
        }
        let client = self.clients.entry(turn.node.client).or_default();
        match turn.part.role {
            Role::Ticks { polls } => {
                let wait = match line.tick.replace(here) {
                    Some(tick) => Wait { overtakes: polls, ..turn.beside(Some(tick)) },
                    None => turn.own(),
                };
                Link { wait, thread: turn.id, lead: Lead::Timer }
            }
            Role::Arrives => {
                let wait = match client.arrival.replace(here) {
                    Some(arrival) => Wait { overtakes: true, ..turn.beside(Some(arrival)) },
                    // The first comes when the set-up is done.
                    None => client.take(turn, self.hosts.get(&turn.node.host), judge).wait,
                };
                Link { wait, thread: turn.id, lead: Lead::Arrival }
            }
            _ => client.take(turn, self.hosts.get(&turn.node.host), judge),
        }
    }

    fn note(&mut self, turn: &Turn, link: Link, line: &mut LineState) -> Link {
        let (node, id, thread) = (turn.node, turn.id, link.thread);
        line.thread = thread;
        if turn.part.level == 0 {
            return link;
        }
        let client = self.clients.entry(node.client).or_default();
        let end = Moment { id, at: node.end, thread };
        client.latest = [Some(end), client.latest[0]];
        client.since_sibling = client.since_sibling.saturating_add(1);
        if turn.part.role != Role::Follows {
            (client.sibling, client.since_sibling) = (Some(Moment { at: node.start, ..end }), 0);
        }
        if turn.part.role != Role::Follows || node.own.is_some_and(|own| own.connect) {
            client.at_work = Some(Moment { at: node.start, ..end });
        }
        if turn.part.frees {
            client.free.insert(client.free.partition_point(|free| free.at <= end.at), end);
            if client.free.len() > MAX_FREE {
                client.free.pop_front();
            }
            self.hosts.insert(node.host, end);
        }
        link
    }
}

impl Client {
    /// Gives a step a free thread, or else a new one. `on_host` may be another application's.
    fn take(&mut self, turn: &Turn, on_host: Option<&Moment>, judge: &mut Judge) -> Link {
        let (node, part) = (turn.node, turn.part);
        while self.free.front().is_some_and(|free| !turn.reaches(free)) {
            self.free.pop_front();
        }
        let mut ended = self.free.partition_point(|free| free.at <= node.start);
        let alone = part.level == 1 && (part.width <= 1 || part.role == Role::Wakes);
        // A program that starts as another ends is the next line of a script.
        let script = on_host.filter(|last| {
            let newer = self.free.back().is_none_or(|free| last.at > free.at);
            alone
                && newer
                && node.kind == Kind::Connect
                && last.at <= node.start
                && turn.reaches(last)
        });
        let own = node
            .own
            .and_then(|own| self.free.iter().take(ended).position(|free| free.id == own.id));

        let mut joins = Vec::new();
        let taken = if let Some(&last) = script {
            self.free.clear();
            Some(last)
        } else if alone {
            let mut all = self.free.drain(..ended);
            let last = all.next_back();
            joins.extend(all.filter(|free| turn.reaches(free)).map(|free| free.id));
            last
        } else if let Some(own) = own {
            self.free.remove(own)
        } else {
            // Threads beyond the width have finished for good.
            while ended > (part.width.saturating_sub(part.level) + 1) as usize {
                self.free.pop_front();
                ended -= 1;
            }
            if ended > 0 { self.free.pop_front() } else { None }
        };

        let Some(taken) = taken.filter(|taken| turn.reaches(taken)) else {
            return self.fork(turn, judge);
        };
        let pause = node.start - taken.at;
        let stays = node.own.is_some_and(|own| own.id == taken.id);
        let sure = stays || pause < if part.sure { IDLE } else { PROMPT };
        if !judge.serial(stays || pause < IDLE, sure) {
            let lead = if pause < IDLE { Lead::Work } else { Lead::Idle };
            return Link { wait: turn.beside(self.sibling), thread: turn.id, lead };
        }
        let mut link = turn.after(taken);
        link.wait.joins = joins.into();
        // A pool with connections to spare gives it whichever is free.
        link.wait.overtakes = part.spare_connections;
        link
    }

    /// A new thread starts beside the newest one, unless that one started it after some work.
    fn fork(&self, turn: &Turn, judge: &mut Judge) -> Link {
        let usable = |latest: &Moment| latest.at <= turn.node.start && turn.reaches(latest);
        let latest = self.latest.into_iter().flatten().find(usable);
        let recent =
            self.sibling.is_some_and(|sibling| turn.node.start.saturating_sub(sibling.at) < IDLE);
        let wait = match latest.filter(|_| self.since_sibling > 8) {
            Some(latest) if judge.serial(false, false) => turn.after(latest).wait,
            _ if turn.node.kind == Kind::Connect => turn.beside(self.sibling),
            _ => turn.beside(self.at_work),
        };
        Link { wait, thread: turn.id, lead: if recent { Lead::Work } else { Lead::Idle } }
    }
}

impl Turn<'_> {
    fn reaches(&self, moment: &Moment) -> bool {
        self.id - moment.id < HORIZON
    }

    fn own(&self) -> Wait {
        Wait::new(Cue::Own, self.node.pause().unwrap_or(0))
    }

    /// As long after `other` was due as it was in the recording.
    fn beside(&self, other: Option<Moment>) -> Wait {
        match other.filter(|other| self.reaches(other)) {
            Some(other) => Wait::new(Cue::Due(other.id), self.node.start.saturating_sub(other.at)),
            None => Wait::new(Cue::Start, self.node.start.saturating_sub(self.origin)),
        }
    }

    fn after(&self, end: Moment) -> Link {
        let wait = match self.node.own {
            Some(own) if own.id == end.id => self.own(),
            _ => Wait::new(Cue::End(end.id), self.node.start.saturating_sub(end.at)),
        };
        self.going_on(wait, end.thread)
    }

    fn follow(&self, thread: u64, judge: &mut Judge) -> Link {
        let mut link = self.going_on(self.own(), thread);
        if link.lead == Lead::Idle && link.wait.pause >= LONG_IDLE && !judge.serial(false, false) {
            link.wait = self.beside(None);
        }
        link
    }

    /// After idle time the thread counts as a new one, so that each action has its own.
    fn going_on(&self, wait: Wait, thread: u64) -> Link {
        let reading = self.node.own.filter(|_| wait.cue == Cue::Own).map_or(0, |own| own.reading);
        let idle = match self.part.thinking {
            Some(thinking) => thinking.saturating_add(reading / 10),
            None => IDLE.saturating_add(reading),
        };
        match wait.pause >= idle {
            true => Link { wait, thread: self.id, lead: Lead::Idle },
            false => Link { wait, thread, lead: Lead::Work },
        }
    }
}
