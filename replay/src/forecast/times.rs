//! How long the chosen steps take under each scenario: from first to last, and action by action.

use super::actions::Actions;
use super::extent::Extent;
use super::question::RECORDED;
use crate::plan::Step;
use crate::simulate::Timing;

pub(super) struct Times {
    /// By scenario.
    pub extents: Vec<Extent>,
    /// Pollers' steps are kept apart until the end.
    polls: Vec<Extent>,
    ticks: u64,
    pub actions: Actions,
    /// By scenario, how much of the last step ran beside others of its action.
    pub beside: Vec<f64>,
    any: bool,
}

impl Times {
    /// The first of the `scenarios` is the recording.
    pub fn new(scenarios: usize) -> Self {
        let extents = vec![Extent::default(); scenarios];
        let (actions, beside) = (Actions::default(), vec![0.0; scenarios]);
        Self { polls: extents.clone(), extents, ticks: 0, actions, beside, any: false }
    }

    /// Says whether the step counts. A connection that never spoke, such as a health check's, does
    /// not prolong the run.
    pub fn add(&mut self, step: &Step, timings: &[Timing], application: usize) -> bool {
        let silent = step.exchange().is_none() && step.end == step.start;
        if silent && self.any && !step.on_demand {
            return false;
        }
        self.any |= !silent;
        self.ticks += u64::from(step.lead == crate::plan::Lead::Timer);
        self.actions.add(step, timings, application, &mut self.beside);
        let extents = if step.polls { &mut self.polls } else { &mut self.extents };
        for ((extent, timing), &beside) in extents.iter_mut().zip(timings).zip(&self.beside) {
            extent.add(timing, beside);
        }
        true
    }

    /// Says whether a poller sets the finish. One that stopped with the job would stop with it
    /// again, sooner or later.
    pub fn finish(&mut self) -> bool {
        self.actions.sweep(u64::MAX);
        let (work, polls) = (&self.extents[RECORDED], &self.polls[RECORDED]);
        if polls.span() == 0.0 {
            return false;
        }
        let (period, tail) = (polls.span() / self.ticks.max(1) as f64, work.outlasted_by(polls));
        let tail = (tail <= 2.0 * period).then_some(tail.max(0.0));
        self.extents
            .iter_mut()
            .zip(&self.polls)
            .for_each(|(work, polls)| work.add_polls(polls, tail));
        tail.is_none()
    }

    pub fn is_interactive(&self) -> bool {
        self.actions.all.is_interactive()
    }

    /// The time that people wait for: the sum of interactive actions, or the finish of a job.
    pub fn waited(&self, scenario: usize) -> f64 {
        let extent = &self.extents[scenario];
        if self.is_interactive() { extent.busy } else { extent.span() }
    }
}
