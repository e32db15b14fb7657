//! The recording as a scenario: every leg starts and ends when it did, so nothing is modelled.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter::Peekable;

use sqlhop_capture::record::Nanos;
use sqlhop_workload::executor::{Cause, Wait};

use super::path::Path;
use super::scenario::Scenario;
use super::server::Contention;
use super::shelf::{Reader, Shelf};
use super::stage::{Run, Stage, TURN, Watcher};
use super::timing::Timing;

pub(super) struct Playback<'a, W> {
    /// In the order of the cast.
    applications: Vec<(Path<'a>, Peekable<Reader<'a>>)>,
    /// When each one's next leg starts.
    due: BinaryHeap<Reverse<(Nanos, usize)>>,
    origin: Nanos,
    watcher: &'a mut W,
}

impl<'a, W> Playback<'a, W> {
    pub fn new(
        stage: Stage<'a>,
        shelf: &'a Shelf<'a>,
        scenario: &'a Scenario,
        watcher: &'a mut W,
    ) -> Self {
        let (mut applications, mut due) = (Vec::new(), BinaryHeap::new());
        for (at, &number) in stage.cast.iter().enumerate() {
            let mut legs = shelf.reader(number).peekable();
            due.extend(legs.peek().map(|leg| Reverse((leg.start, at))));
            applications.push((stage.path(number, scenario), legs));
        }
        Self { applications, due, origin: stage.workload.origin, watcher }
    }
}

impl<W: Watcher> Run for Playback<'_, W> {
    fn take_turn(&mut self) -> bool {
        for _ in 0..TURN {
            let Some(mut next) = self.due.peek_mut() else { return false };
            let at = next.0.1;
            let (path, legs) = &mut self.applications[at];
            let Some(leg) = legs.next() else { return false };
            match legs.peek() {
                Some(later) => next.0.0 = later.start,
                None => _ = PeekMut::pop(next),
            }
            let wait = Wait::under(&leg.waits, path.tuning.under(path.scenario).0);
            let start = leg.start.saturating_sub(self.origin) as f64;
            let timing = Timing {
                pause: if wait.follows_work() { path.pause(&leg, wait) } else { 0.0 },
                start,
                end: start + leg.duration as f64,
                pool_wait: 0.0,
                lock_wait: leg.lock_wait as f32,
                pauses: path.pauses(&leg) as f32,
            };
            self.watcher.ended(at, &leg, &timing);
            self.watcher.retired(at, &leg, &timing, Cause::Clock);
        }
        true
    }

    fn finish(self: Box<Self>) -> Contention {
        Contention::default()
    }
}
