//! A capture and some links go in; how long it would take over each, and why, comes out.

mod actions;
mod answer;
mod budget;
mod census;
mod extent;
mod knock_on;
mod pass;
mod question;

use sqlhop_capture::record::Record;

pub use actions::{ActionKind, Gain, StatementCount};
pub use answer::{Application, Concurrency, Forecast, Run};
pub use budget::{Allowance, Budget};
pub use census::{Bucket, Coverage, ErrorCount, Timeline};
use extent::{Extent, Share};
pub use knock_on::{Held, KnockOn, Slow, TIMEOUT_S};
use pass::Pass;
use question::Layout;
pub use question::{Depth, EXAMPLE_RTT, Question};

use crate::plan::{Plan, run_ahead, take};
use crate::simulate::{Scenario, Simulator, Today};

/// Today's log flush is estimated from this many records at the start of a capture.
const SURVEY: usize = 20_000;
/// The fixes of a parallel workload are simulated if it has no more round trips than this.
const MAX_REFINED: u64 = 300_000;

/// Reads `records` once.
pub fn forecast(records: impl Iterator<Item = Record> + Send, question: &Question) -> Forecast {
    let (records, today, flush) = survey(records, question);
    let layout = Layout::new(question, today);
    let mut simulator = Simulator::new(layout.scenarios.clone(), question::FOCUS, today);
    let mut pass = Pass::new(&layout, question.depth);
    let (cycles, events) =
        run_ahead(records, question.plan.clone(), |step| match simulator.run(step) {
            Some(outcome) if step.selected => pass.add(step, &outcome),
            Some(_) => {}
            None => pass.close(step),
        });
    pass.finish(&layout, question, &cycles, &events, flush)
}

impl Forecast {
    /// In a parallel job a fix saves only what it takes off the slowest chain, which one pass can
    /// but estimate. Says whether [`Self::refine`] is worth a second.
    pub fn wants_refining(&self) -> bool {
        !self.diagnosis.exact && self.round_trips <= MAX_REFINED
    }

    /// Runs the same `records` with the fixes made one after another.
    pub fn refine(&mut self, records: impl Iterator<Item = Record>, question: &Question) {
        let (records, today, _) = survey(records, question);
        let focus = Layout::new(question, today).scenarios.swap_remove(question::FOCUS);
        let fixed = |relief| Scenario { relief, ..focus.clone() };
        let scenarios: Vec<Scenario> = self.diagnosis.reliefs().into_iter().map(fixed).collect();
        let mut extents = vec![Extent::default(); scenarios.len()];
        let mut simulator = Simulator::new(scenarios, 0, today);
        for step in Plan::new(records, question.plan.clone()) {
            if let Some(outcome) = simulator.run(&step).filter(|_| step.selected && !step.polls) {
                let share = Share::of(&step);
                extents
                    .iter_mut()
                    .zip(outcome.timings)
                    .for_each(|(extent, timing)| extent.add(timing, share));
            }
        }
        self.diagnosis.calibrate(extents.iter().map(|extent| extent.span() / 1e9));
    }
}

fn survey(
    mut records: impl Iterator<Item = Record>,
    question: &Question,
) -> (impl Iterator<Item = Record>, Today, Option<f64>) {
    let (first, last) = take(&mut records, SURVEY);
    let (today, flush) = question.today(&first);
    let rest = (!last).then_some(records);
    (first.into_iter().chain(rest.into_iter().flatten()), today, flush)
}
