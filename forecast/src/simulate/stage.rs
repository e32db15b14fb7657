//! What scenarios are run on, and who is told of their legs.

use sqlhop_workload::Workload;
use sqlhop_workload::executor::Cause;

use super::course::Course;
use super::leg::Leg;
use super::path::Path;
use super::scenario::{Scenario, Tuning};
use super::server::Contention;
use super::timing::Timing;

/// A scenario sends this many legs in its turn: few enough to be in the cache still for the next.
pub(super) const TURN: usize = 1024;

/// Is told what becomes of the legs.
pub trait Watcher {
    /// As soon as a leg's end is known, which is nearly in the order that they start.
    fn ended(&mut self, application: usize, leg: &Leg, timing: &Timing);

    /// The same in the order of the application's track, with what the leg waited for last.
    fn retired(&mut self, application: usize, leg: &Leg, timing: &Timing, cause: Cause);
}

/// One scenario that is under way.
pub(super) trait Run {
    /// Sends [`TURN`] legs or more. False once it has ended.
    fn take_turn(&mut self) -> bool;

    fn finish(self: Box<Self>) -> Contention;
}

/// What several scenarios are run on.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub workload: &'a Workload,
    pub course: &'a Course,
    /// By application.
    pub tunings: &'a [Tuning],
    /// The applications that run, by rising number: all, or one of [`super::casts`]. A [`Watcher`]
    /// is given places in this list.
    pub cast: &'a [usize],
}

impl<'a> Stage<'a> {
    /// That of the application with this `number`.
    pub fn path(self, number: usize, scenario: &'a Scenario) -> Path<'a> {
        Path {
            scenario,
            links: &self.workload.capture.tables.links,
            changes: scenario.relief.of(&self.workload.applications[number].name),
            tuning: &self.tunings[number],
        }
    }
}
