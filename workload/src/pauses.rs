//! Takes the pauses in which nobody was waiting out of the client's time.
//!
//! While a capture is read, every short pause counts as the client's work. The pages then show which
//! were the time between two arrivals, a user's thinking, or a pooled connection's wait for its
//! turn. Those change with the load and the round trip, and say nothing of the client's speed.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use crate::executor::{Cue, Lead, Wait};
use crate::patterns::{Summary, add};
use crate::table::{Statement, StepKind, Steps, Tables};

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
    /// The pauses between pages that still count as work once an application has been fitted.
    pub fn between_pages(steps: &Steps, tables: &Tables) -> Self {
        let mut sum = Self::default();
        for step in steps.blocks().flatten().filter(|step| step.place.opens && step.selected) {
            let statement = (step.kind != StepKind::Login).then(|| tables.statement(&step));
            sum.count(statement, work_before(step.wait(), step.pause), 0);
        }
        sum
    }

    /// Of the pause that `counted` as work before a step, only `work` still does. A login has no
    /// `statement`.
    pub fn count(&mut self, statement: Option<&Statement>, counted: Nanos, work: Nanos) {
        let idle = counted - work;
        if idle == 0 {
            return;
        }
        add(&mut self.time, idle);
        self.squares += (counted as f64).powi(2) - (work as f64).powi(2);
        if let Some(statement) = statement {
            add(self.by_pattern.entry(statement.call.pattern.id()).or_default(), idle);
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

/// The client's work between a step and the one that it waited for. `pause` counted as such at first.
pub(crate) fn work_before(wait: &Wait, pause: Nanos) -> Nanos {
    match (wait.lead, wait.cue) {
        (Lead::Work, Cue::End(_) | Cue::Worker | Cue::Own) => wait.pause.min(pause),
        _ => 0,
    }
}
