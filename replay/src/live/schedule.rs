//! When each step of the plan is due, given when the earlier ones really ended. It reads no clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;
use sqlhop_capture::record::{ConnId, Nanos};

use crate::plan::{Cue, HORIZON, StepId, Wait};

/// A step's place in the plan.
pub(super) struct Slot {
    pub id: StepId,
    pub conn: ConnId,
    pub turn: Turn,
    /// When it began and ended in the recording.
    pub recorded: Range<Nanos>,
    pub wait: Wait,
    pub awaited: bool,
    /// A step that sends nothing is not timed: it is given out as soon as its time is known, so
    /// that a run of them costs no timer's error.
    pub timed: bool,
}

/// A step's place on its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    First,
    Stream(u16),
    Last,
}

/// The steps that have been admitted and have not ended, each with its `T`.
pub(super) struct Schedule<T> {
    open: HashMap<StepId, Node<T>>,
    /// The id, due time and end of steps that a later one may name, by `id % HORIZON`.
    ended: Vec<(StepId, Nanos, Nanos)>,
    latest: HashMap<ConnId, SmallVec<[Latest; 2]>>,
    timed: BinaryHeap<Reverse<(Nanos, StepId)>>,
    untimed: Vec<StepId>,
}

/// The last step admitted on a stream.
#[derive(Clone, Copy)]
struct Latest {
    turn: Turn,
    id: StepId,
    end: Nanos,
    recorded_end: Nanos,
    /// The step before it on that stream.
    previous: Option<StepId>,
}

struct Node<T> {
    work: Option<T>,
    conn: ConnId,
    awaited: bool,
    timed: bool,
    /// By its cue and joins.
    due: Bound,
    /// By its connection's order.
    free: Bound,
    on_due: Vec<Waiter>,
    on_end: SmallVec<[Waiter; 2]>,
}

/// The latest of several times, `unknown` of which are still to come.
#[derive(Clone, Copy, Default)]
struct Bound {
    at: Nanos,
    unknown: u32,
}

#[derive(Clone, Copy)]
struct Waiter {
    id: StepId,
    /// `None` where it waits only for its turn on the stream.
    pause: Option<Nanos>,
}

/// A step whose time has come.
pub(super) struct Due<T> {
    pub id: StepId,
    pub at: Nanos,
    pub work: T,
}

impl<T> Schedule<T> {
    pub fn new() -> Self {
        Self {
            open: HashMap::default(),
            ended: vec![(0, 0, 0); HORIZON as usize],
            latest: HashMap::default(),
            timed: BinaryHeap::new(),
            untimed: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// Takes the plan's next step.
    pub fn admit(&mut self, step: Slot, work: T) {
        let Slot { id, conn, turn, awaited, timed, .. } = step;
        let pause = step.wait.pause;
        let (mut due, mut free) = (Bound::default(), Bound::default());

        let mut latest = self.latest.remove(&conn).unwrap_or_default();
        let stream = if turn == Turn::Last { Turn::Stream(0) } else { turn };
        let place = latest.iter().position(|l| l.turn == stream);
        let own = place.map(|at| latest[at]).or(latest.first().copied());
        // Whatever the plan infers, a step follows all that had ended before it on its connection:
        // under MARS, SqlClient begins a transaction on one stream and uses it on another.
        let in_turn = Waiter { id, pause: None };
        for last in &latest {
            if turn == Turn::Last || last.turn == turn || last.recorded_end <= step.recorded.start {
                self.after_end(last.id, last.end, in_turn, &mut free);
            } else if let Some(previous) = last.previous {
                self.after_end(previous, 0, in_turn, &mut free);
            }
        }
        if turn != Turn::Last {
            let previous = place.map(|at| latest.remove(at).id);
            latest.push(Latest { turn, id, end: 0, recorded_end: step.recorded.end, previous });
            self.latest.insert(conn, latest);
        }

        let waiter = Waiter { id, pause: Some(pause) };
        match (step.wait.cue, own) {
            (Cue::Start, _) | (Cue::Own, None) => due.at = pause,
            (Cue::Own, Some(own)) => self.after_end(own.id, own.end, waiter, &mut due),
            (Cue::End(other), _) => self.after_end(other, self.past(other).2, waiter, &mut due),
            (Cue::Due(other), _) => match self.open.get_mut(&other) {
                Some(node) if node.due.unknown > 0 => {
                    node.on_due.push(waiter);
                    due.unknown += 1;
                }
                Some(node) => due.at = node.due.at.saturating_add(pause),
                None => due.at = self.past(other).1.saturating_add(pause),
            },
        }
        for &other in &step.wait.joins {
            self.after_end(other, self.past(other).2, waiter, &mut due);
        }

        let (on_due, on_end) = (Vec::new(), SmallVec::new());
        let node = Node { work: Some(work), conn, awaited, timed, due, free, on_due, on_end };
        self.open.insert(id, node);
        self.offer(id);
    }

    /// When the next timed step is due, of those whose time is known.
    pub fn next_due(&self) -> Option<Nanos> {
        self.timed.peek().map(|next| next.0.0)
    }

    pub fn pop_untimed(&mut self) -> Option<Due<T>> {
        let id = self.untimed.pop()?;
        self.give(id)
    }

    pub fn pop(&mut self, now: Nanos) -> Option<Due<T>> {
        self.pop_untimed().or_else(|| {
            self.next_due().filter(|&due| due <= now)?;
            let Reverse((_, id)) = self.timed.pop()?;
            self.give(id)
        })
    }

    pub fn end(&mut self, id: StepId, at: Nanos) {
        let Some(node) = self.open.remove(&id) else { return };
        let slot = &mut self.ended[(id % HORIZON) as usize];
        if node.awaited && slot.0 <= id {
            *slot = (id, node.due.at, at);
        }
        let mut latest = self.latest.get_mut(&node.conn).into_iter().flatten();
        if let Some(last) = latest.find(|last| last.id == id) {
            last.end = at;
        }
        // A list and not recursion: a timer's ticks may be chained by the thousand.
        let mut told: SmallVec<[_; 2]> = node.on_end.into_iter().map(|w| (w, at)).collect();
        while let Some((waiter, at)) = told.pop() {
            let Some(node) = self.open.get_mut(&waiter.id) else { continue };
            let bound = if waiter.pause.is_some() { &mut node.due } else { &mut node.free };
            bound.at = bound.at.max(at.saturating_add(waiter.pause.unwrap_or(0)));
            bound.unknown -= 1;
            if node.due.unknown == 0 {
                told.extend(node.on_due.drain(..).map(|next| (next, node.due.at)));
            }
            self.offer(waiter.id);
        }
    }

    fn past(&self, id: StepId) -> (StepId, Nanos, Nanos) {
        self.ended[(id % HORIZON) as usize]
    }

    /// Makes `bound` wait for the end of `other`, which was at `ended` if it is no longer open.
    fn after_end(&mut self, other: StepId, ended: Nanos, waiter: Waiter, bound: &mut Bound) {
        match self.open.get_mut(&other) {
            Some(node) => {
                node.on_end.push(waiter);
                bound.unknown += 1;
            }
            None => bound.at = bound.at.max(ended.saturating_add(waiter.pause.unwrap_or(0))),
        }
    }

    fn offer(&mut self, id: StepId) {
        match self.open.get(&id) {
            Some(node) if node.due.unknown + node.free.unknown > 0 => {}
            Some(node) if node.timed => {
                self.timed.push(Reverse((node.due.at.max(node.free.at), id)));
            }
            _ => self.untimed.push(id),
        }
    }

    fn give(&mut self, id: StepId) -> Option<Due<T>> {
        let node = self.open.get_mut(&id)?;
        Some(Due { id, at: node.due.at.max(node.free.at), work: node.work.take()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Connection, turn, cue, pause, joins and duration.
    type Step = (u64, Turn, Cue, Nanos, &'static [StepId], Nanos);

    fn starts(steps: &[Step], window: usize) -> Vec<Nanos> {
        let mut schedule = Schedule::new();
        let mut starts = vec![Nanos::MAX; steps.len()];
        let mut unread = steps.iter().zip(0..);
        loop {
            while schedule.len() < window
                && let Some((&(conn, turn, cue, pause, joins, lasts), id)) = unread.next()
            {
                // In the recording, step 5 was still running when step 6 began.
                let recorded = id * 10..id * 10 + if id == 5 { 15 } else { 5 };
                let (conn, wait) =
                    (ConnId(conn), Wait { cue, pause, joins: joins.into(), ..Wait::default() });
                schedule.admit(
                    Slot { id, conn, turn, recorded, wait, awaited: true, timed: true },
                    lasts,
                );
            }
            let Some(due) = schedule.pop(Nanos::MAX) else { return starts };
            starts[due.id as usize] = due.at;
            schedule.end(due.id, due.at + due.work);
        }
    }

    #[test]
    fn pauses_count_from_what_really_happened_whatever_the_window() {
        use Turn::{First, Last, Stream};
        let steps: [Step; _] = [
            (1, First, Cue::Start, 5, &[], 10),
            (1, Stream(0), Cue::Own, 1, &[], 100),
            (2, First, Cue::Due(1), 3, &[], 10),
            (2, Stream(0), Cue::End(1), 2, &[], 7),
            // A timer that comes round while its stream is busy waits, and the next does not slip.
            (1, Stream(0), Cue::Due(1), 50, &[], 1),
            (1, Stream(0), Cue::Due(4), 200, &[], 1),
            (1, Stream(1), Cue::Own, 2, &[3], 500),
            (1, Last, Cue::Own, 4, &[], 0),
        ];
        for window in [1, 3, 100] {
            assert_eq!(starts(&steps, window), [5, 16, 19, 118, 116, 266, 127, 627]);
        }
    }

    #[test]
    fn a_stream_does_not_overtake_what_had_ended_before_it_on_another() {
        use Turn::{First, Stream};
        let steps: [Step; _] = [
            (1, First, Cue::Start, 0, &[], 10),
            (1, Stream(0), Cue::Own, 0, &[], 100),
            (1, Stream(1), Cue::Own, 0, &[], 100),
            (1, Stream(0), Cue::Own, 0, &[], 100),
        ];
        assert_eq!(starts(&steps, 100), [0, 10, 110, 210]);
    }
}
