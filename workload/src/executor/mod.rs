//! The client's side of a replay: when each step starts, given when the earlier ones ended.
//!
//! A step starts once its source is ready and it has a connection. The executor reads no clock and
//! knows no server. A forecast tells it the ends from a simulated one, and live replay from a real
//! one.

mod agenda;
mod queues;
#[cfg(test)]
mod tests;
mod wait;

use std::collections::VecDeque;

use smallvec::SmallVec;
use sqlhop_capture::record::Nanos;

pub use agenda::Agenda;
use queues::{Crew, Pool};
pub use wait::{Cue, Lead, StepId, Turn, Wait};

/// A step as the executor needs it.
pub struct Entry<'a> {
    pub turn: &'a Turn,
    pub wait: &'a Wait,
    /// In place of the wait's own.
    pub pause: Nanos,
    /// If its stream is busy, the application takes another connection. Only a simulation can.
    pub overtakes: bool,
    /// The workers that [`Cue::Worker`] and [`Wait::frees`] mean.
    pub crew: u32,
    pub borrows: Option<Borrows>,
    /// A step that sends nothing is not timed: it is given out as soon as its time is known, so
    /// that a run of them costs no timer's error.
    pub timed: bool,
}

/// A step's use of a pool.
#[derive(Clone, Copy)]
pub struct Borrows {
    pub pool: u32,
    pub size: u32,
    /// The most connections that it keeps while they are not in use.
    pub idle: u32,
    pub takes: bool,
    pub returns: bool,
}

/// A step whose time has come.
pub struct Start {
    pub id: StepId,
    /// When it would have started had a connection been free, and when it does.
    pub ready: Nanos,
    pub at: Nanos,
    pub cause: Cause,
    /// How many connections its pool has made so far, if it has just had to make one.
    pub made: Option<u32>,
}

/// What a step waited for last.
#[derive(Clone, Copy, Default)]
pub enum Cause {
    #[default]
    Clock,
    /// The step before it on its stream.
    Stream,
    End(StepId),
    Due(StepId),
}

/// Steps are admitted in order of id, from 0.
pub struct Executor {
    /// A step refers only to steps whose id is at most this far below its own. It is a power of two.
    horizon: u64,
    /// From the oldest step that has not ended, whose id is `first`.
    nodes: VecDeque<Node>,
    first: StepId,
    open: usize,
    /// When the steps before `first` were due and ended, in a ring.
    past: Vec<[Nanos; 2]>,
    /// By stream, its last step and when that ended.
    streams: Vec<(StepId, Nanos)>,
    events: Agenda<(Nanos, Event, StepId)>,
    untimed: Vec<StepId>,
    crews: Vec<Crew>,
    pools: Vec<Pool>,
}

/// At one moment, what is given back comes before what is asked for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Idle { crew: u32 },
    Returned { pool: u32 },
    Start,
}

struct Node {
    /// By its source, and by its connection's order.
    due: Bound,
    free: Bound,
    pause: Nanos,
    end: Option<Nanos>,
    stream: u32,
    crew: u32,
    frees: bool,
    timed: bool,
    borrows: Option<Borrows>,
    waiters: SmallVec<[Waiter; 1]>,
}

/// The latest of several times, `unknown` of which are still to come.
#[derive(Clone, Copy, Default)]
struct Bound {
    at: Nanos,
    unknown: u32,
    cause: Cause,
}

#[derive(Clone, Copy)]
struct Waiter {
    id: StepId,
    on: On,
}

#[derive(Clone, Copy, PartialEq)]
enum On {
    Due,
    End,
    /// The same, on its own stream.
    Own,
    /// The end, with no pause after it.
    Turn,
}

impl Bound {
    fn raise(&mut self, at: Nanos, cause: Cause) {
        if at >= self.at {
            (self.at, self.cause) = (at, cause);
        }
    }
}

impl Node {
    fn learn(&mut self, on: On, other: StepId, at: Nanos) {
        let paused = at.saturating_add(self.pause);
        match on {
            On::Due => self.due.raise(paused, Cause::Due(other)),
            On::End => self.due.raise(paused, Cause::End(other)),
            On::Own => self.due.raise(paused, Cause::Stream),
            On::Turn => self.free.raise(at, Cause::End(other)),
        }
    }

    fn bound(&mut self, on: On) -> &mut Bound {
        if on == On::Turn { &mut self.free } else { &mut self.due }
    }

    fn ready(&self) -> Bound {
        if self.free.at > self.due.at { self.free } else { self.due }
    }
}

impl Executor {
    /// No step may refer to one that is more than `horizon` before it.
    pub fn new(horizon: u64) -> Self {
        Self {
            horizon: horizon.next_power_of_two(),
            nodes: VecDeque::new(),
            first: 0,
            open: 0,
            past: Vec::new(),
            streams: Vec::new(),
            events: Agenda::default(),
            untimed: Vec::new(),
            crews: Vec::new(),
            pools: Vec::new(),
        }
    }

    /// The steps that have been admitted and have not ended.
    pub fn open(&self) -> usize {
        self.open
    }

    /// Every step before this one has ended.
    pub fn oldest(&self) -> StepId {
        self.first
    }

    /// Takes the plan's next step.
    pub fn admit(&mut self, entry: Entry) {
        let Entry { turn, wait, pause, overtakes, crew, borrows, timed } = entry;
        let id = self.first + self.nodes.len() as u64;
        let stream = turn.stream;
        let mut node = Node {
            due: Bound::default(),
            free: Bound::default(),
            pause,
            end: None,
            stream,
            crew,
            frees: wait.frees,
            timed,
            borrows,
            waiters: SmallVec::new(),
        };

        let last = std::mem::replace(grown(&mut self.streams, stream), (id, 0));
        let own = (!turn.first).then_some(last);
        match (wait.cue, own) {
            (Cue::Start, _) | (Cue::Own, None) => node.due.at = pause,
            (Cue::Own, Some((own, end))) => self.depend(&mut node, id, On::Own, own, end),
            (Cue::End(other), _) => self.depend(&mut node, id, On::End, other, self.was(other)[1]),
            (Cue::Due(other), _) => self.depend(&mut node, id, On::Due, other, self.was(other)[0]),
            (Cue::Worker, _) => {
                node.due.unknown += 1;
                grown(&mut self.crews, crew).ask(id);
            }
        }
        for &other in &wait.joins {
            self.depend(&mut node, id, On::End, other, self.was(other)[1]);
        }
        if !overtakes {
            let own = own.filter(|_| wait.cue != Cue::Own);
            for (other, end) in own.into_iter().chain(turn.behind.iter().map(|&other| (other, 0))) {
                self.depend(&mut node, id, On::Turn, other, end.max(self.was(other)[1]));
            }
        }
        self.nodes.push_back(node);
        self.open += 1;
        self.offer(id);
        if wait.cue == Cue::Worker {
            self.hand_out(crew);
        }
    }

    /// When something next happens, of all whose time is known.
    pub fn next_event(&self) -> Option<Nanos> {
        self.events.peek().map(|next| next.0)
    }

    pub fn pop_untimed(&mut self) -> Option<Start> {
        let id = self.untimed.pop()?;
        let at = self.node(id)?.ready().at;
        self.start(id, at, None)
    }

    /// The next step to start, if that is no later than `now`.
    pub fn pop(&mut self, now: Nanos) -> Option<Start> {
        loop {
            if !self.untimed.is_empty() {
                return self.pop_untimed();
            }
            self.next_event().filter(|&at| at <= now)?;
            let (at, event, id) = self.events.pop()?;
            match event {
                Event::Start => {
                    let takes = self.node(id)?.borrows.filter(|borrows| borrows.takes);
                    let Some(Borrows { pool, size, idle, .. }) = takes else {
                        return self.start(id, at, None);
                    };
                    let Some(taken) = grown(&mut self.pools, pool).take(id, at, size, idle) else {
                        continue;
                    };
                    if taken.at <= at {
                        return self.start(id, at, taken.made);
                    }
                    self.serve(id, taken.at);
                }
                _ => self.give_back(at, event, id),
            }
        }
    }

    /// `at` may lie ahead, where a simulation knows it already.
    pub fn end(&mut self, id: StepId, at: Nanos) {
        let Some(node) = self.node(id).filter(|node| node.end.is_none()) else { return };
        node.end = Some(at);
        let idle = node.frees.then_some(Event::Idle { crew: node.crew });
        let returned = node.borrows.filter(|b| b.returns).map(|b| Event::Returned { pool: b.pool });
        let (stream, timed, waiters) = (node.stream, node.timed, std::mem::take(&mut node.waiters));
        self.open -= 1;
        if let Some(last) = self.streams.get_mut(stream as usize).filter(|last| last.0 == id) {
            last.1 = at;
        }
        for event in idle.into_iter().chain(returned) {
            match timed {
                true => self.events.push((at, event, id)),
                false => self.give_back(at, event, id),
            }
        }
        waiters.into_iter().for_each(|waiter| self.tell(waiter, id, at));
        while let Some(&Node { end: Some(end), due, .. }) = self.nodes.front() {
            let slot = self.slot(self.first);
            *grown(&mut self.past, slot) = [due.at, end];
            self.nodes.pop_front();
            self.first += 1;
        }
    }

    /// For when nothing runs and nothing is due: lets the oldest step that waits for a worker or a
    /// connection go without. A model can deadlock where the application did not, as when a pool is
    /// smaller than one thread needs at once. Says whether there was such a step.
    pub fn unblock(&mut self) -> bool {
        let crews =
            self.crews.iter().zip(0..).filter_map(|(crew, at)| Some((crew.oldest()?, true, at)));
        let pools =
            self.pools.iter().zip(0..).filter_map(|(pool, at)| Some((pool.oldest()?, false, at)));
        match crews.chain(pools).min() {
            Some((_, true, crew)) => {
                self.crews[crew as usize].hire();
                self.hand_out(crew);
            }
            Some((_, false, pool)) => {
                self.pools[pool as usize]
                    .overflow()
                    .into_iter()
                    .for_each(|(id, at)| self.serve(id, at));
            }
            None => return false,
        }
        true
    }

    fn node(&mut self, id: StepId) -> Option<&mut Node> {
        self.nodes.get_mut(id.checked_sub(self.first)? as usize)
    }

    fn was(&self, id: StepId) -> [Nanos; 2] {
        let recent = id < self.first && self.first - id <= self.horizon;
        self.past.get(self.slot(id) as usize).filter(|_| recent).copied().unwrap_or_default()
    }

    /// A step's place in `past`.
    fn slot(&self, id: StepId) -> u32 {
        (id & (self.horizon - 1)) as u32
    }

    /// Makes `node` wait for `other`, whose time was `past` if it is no longer among the nodes.
    fn depend(&mut self, node: &mut Node, id: StepId, on: On, other: StepId, past: Nanos) {
        let Some(earlier) = self.node(other) else { return node.learn(on, other, past) };
        let due = (earlier.due.unknown == 0).then_some(earlier.due.at);
        match if on == On::Due { due } else { earlier.end } {
            Some(at) => node.learn(on, other, at),
            None => {
                earlier.waiters.push(Waiter { id, on });
                node.bound(on).unknown += 1;
            }
        }
    }

    fn tell(&mut self, waiter: Waiter, other: StepId, at: Nanos) {
        // A list and not recursion: arrivals are chained by the thousand.
        let mut told: SmallVec<[_; 2]> = SmallVec::new();
        let mut next = Some((waiter, other, at));
        while let Some((Waiter { id, on }, other, at)) = next {
            if let Some(node) = self.node(id) {
                node.learn(on, other, at);
                node.bound(on).unknown -= 1;
                if node.due.unknown == 0 && node.waiters.iter().any(|waiter| waiter.on == On::Due) {
                    let on_due = node.waiters.iter().filter(|waiter| waiter.on == On::Due);
                    told.extend(on_due.map(|&waiter| (waiter, id, node.due.at)));
                    node.waiters.retain(|waiter| waiter.on != On::Due);
                }
                self.offer(id);
            }
            next = told.pop();
        }
    }

    fn offer(&mut self, id: StepId) {
        let Some(node) = self.node(id).filter(|node| node.due.unknown + node.free.unknown == 0)
        else {
            return;
        };
        match (node.timed, node.ready().at) {
            (true, at) => self.events.push((at, Event::Start, id)),
            (false, _) => self.untimed.push(id),
        }
    }

    fn give_back(&mut self, at: Nanos, event: Event, by: StepId) {
        match event {
            Event::Idle { crew } => {
                grown(&mut self.crews, crew).rest(at, by);
                self.hand_out(crew);
            }
            Event::Returned { pool } => {
                grown(&mut self.pools, pool)
                    .give(at)
                    .into_iter()
                    .for_each(|(id, at)| self.serve(id, at));
            }
            Event::Start => {}
        }
    }

    fn hand_out(&mut self, crew: u32) {
        while let Some((id, by, at)) = self.crews[crew as usize].next() {
            self.tell(Waiter { id, on: On::End }, by, at);
        }
    }

    /// Starts a step that has its connection from `at`.
    fn serve(&mut self, id: StepId, at: Nanos) {
        self.node(id).iter_mut().flat_map(|node| &mut node.borrows).for_each(|b| b.takes = false);
        self.events.push((at, Event::Start, id));
    }

    fn start(&mut self, id: StepId, at: Nanos, made: Option<u32>) -> Option<Start> {
        let node = self.node(id)?;
        let ready = node.ready();
        let unpaid = node.borrows.filter(|borrows| borrows.takes && !node.timed);
        unpaid.into_iter().for_each(|borrows| grown(&mut self.pools, borrows.pool).seize());
        Some(Start { id, ready: ready.at, at, cause: ready.cause, made })
    }
}

fn grown<T: Default>(list: &mut Vec<T>, at: u32) -> &mut T {
    if list.len() <= at as usize {
        list.resize_with(at as usize + 1, T::default);
    }
    &mut list[at as usize]
}
