//! Takes the pauses in which nobody was waiting out of the client's time.
//!
//! While a capture is read, every short pause counts as the client's work. The pages then show which
//! were the time between two arrivals, a user's thinking, or a pooled connection's wait for its
//! turn. Those change with the load and the round trip, and say nothing of the client's speed.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use crate::executor::{Cue, Lead};
use crate::patterns::{Summary, add};
use crate::table::{Spool, Step, StepKind, Tables};

/// One application's pauses that were no work.
#[derive(Default)]
pub(crate) struct Idle {
    time: Nanos,
    /// What they added to [`crate::patterns::Totals::client_squares`].
    squares: f64,
    /// By the id of the pattern that followed them.
    by_pattern: HashMap<u64, Nanos>,
}

impl Idle {
    /// `step` has been fitted.
    pub fn add(&mut self, step: &Step, tables: &Tables) {
        self.count(step, tables, step.pause, work_before(step));
    }

    /// What [`Self::add`] leaves of the pauses between pages.
    pub fn between_pages(steps: &Spool<Step>, tables: &Tables) -> Self {
        let mut sum = Self::default();
        for step in steps.blocks().flatten().filter(|step| step.place.opens) {
            sum.count(&step, tables, work_before(&step), 0);
        }
        sum
    }

    /// Of the pause that `counted` as work before a step, only `work` still does.
    fn count(&mut self, step: &Step, tables: &Tables, counted: Nanos, work: Nanos) {
        let idle = counted - work;
        if idle == 0 || !step.selected {
            return;
        }
        add(&mut self.time, idle);
        self.squares += (counted as f64).powi(2) - (work as f64).powi(2);
        if step.kind != StepKind::Login {
            let pattern = tables.statement(step).call.pattern.id();
            add(self.by_pattern.entry(pattern).or_default(), idle);
        }
    }

    pub fn take_from(&self, summary: &mut Summary) {
        let totals = &mut summary.totals;
        totals.split.client = totals.split.client.saturating_sub(self.time);
        add(&mut totals.client_idle, self.time);
        totals.client_squares = (totals.client_squares - self.squares).max(0.0);
        for pattern in &mut summary.patterns {
            let idle = self.by_pattern.get(&pattern.id).copied().unwrap_or(0);
            pattern.split.client = pattern.split.client.saturating_sub(idle);
        }
    }
}

/// The client's work between a step and the one that it waited for.
fn work_before(step: &Step) -> Nanos {
    let wait = step.wait();
    match (wait.lead, wait.cue) {
        (Lead::Work, Cue::End(_) | Cue::Worker | Cue::Own) => wait.pause.min(step.pause),
        _ => 0,
    }
}
