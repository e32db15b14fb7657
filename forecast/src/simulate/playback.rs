//! The recording as a scenario: every leg starts and ends when it did, so nothing is modelled.

use std::iter::Peekable;

use sqlhop_capture::record::Nanos;
use sqlhop_workload::executor::{Agenda, Cause, Wait};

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
    due: Agenda<(Nanos, usize)>,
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
        let (mut applications, mut due) = (Vec::new(), Agenda::default());
        for (at, &number) in stage.cast.iter().enumerate() {
            let mut legs = shelf.reader(number).peekable();
            legs.peek().inspect(|first| due.push((first.start, at)));
            applications.push((stage.path(number, scenario), legs));
        }
        Self { applications, due, origin: stage.workload.origin, watcher }
    }
}

impl<W: Watcher> Run for Playback<'_, W> {
    fn take_turn(&mut self) -> bool {
        for _ in 0..TURN {
            let Some((_, at)) = self.due.pop() else { return false };
            let (path, legs) = &mut self.applications[at];
            let Some(leg) = legs.next() else { return false };
            legs.peek().inspect(|next| self.due.push((next.start, at)));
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
