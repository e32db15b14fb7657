//! What a step waits for before it starts.

use bitcode::{Decode, Encode};
use smallvec::SmallVec;
use sqlhop_capture::record::Nanos;

/// Counts an executor's steps from 0, in the order that they are admitted.
pub type StepId = u64;

/// A step is due `pause` after its cue and the ends of all its `joins`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Wait {
    pub cue: Cue,
    pub pause: Nanos,
    pub lead: Lead,
    pub joins: Vec<StepId>,
    /// Its worker is idle once it ends.
    pub frees: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Cue {
    /// The end of the previous step of the same connection and stream.
    #[default]
    Own,
    /// The end of another step.
    End(StepId),
    /// The moment at which another step was due, however late it ran: a timer, an independent
    /// arrival, or a sibling thread.
    Due(StepId),
    /// The start of the run.
    Start,
    /// The moment at which a worker is idle, and all steps before it have had theirs.
    Worker,
}

/// What the pause before a step is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Lead {
    /// The client's own work.
    #[default]
    Work,
    /// Time in which nobody waited for it.
    Idle,
    /// A user's thinking.
    Think,
    /// The time since the last arrival.
    Arrival,
}

/// A step's place in its connection's order.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    /// Numbers the streams that are open. A closed one's number is used again.
    pub stream: u32,
    /// It is its stream's first step.
    pub first: bool,
    /// Other steps that must have ended, whatever its [`Wait`] says.
    pub behind: SmallVec<[StepId; 2]>,
}

static AT_ONCE: Wait =
    Wait { cue: Cue::Own, pause: 0, lead: Lead::Idle, joins: Vec::new(), frees: false };

impl Lead {
    /// Whether more load brings the step sooner.
    pub fn is_demand(self) -> bool {
        matches!(self, Self::Think | Self::Arrival)
    }
}

impl Wait {
    pub fn new(cue: Cue, pause: Nanos, lead: Lead) -> Self {
        Self { cue, pause, lead, ..Self::default() }
    }

    /// The wait under a candidate, from a list with one for each candidate or one for all.
    pub fn under(waits: &[Self], candidate: usize) -> &Self {
        waits.get(candidate).or(waits.first()).unwrap_or(&AT_ONCE)
    }

    /// Whether its pause is the client's work on the step. One that is sent beside another has done
    /// no work of its own.
    pub fn follows_work(&self) -> bool {
        self.lead == Lead::Work && matches!(self.cue, Cue::End(_) | Cue::Worker)
    }

    /// The steps that it names.
    pub fn steps(&self) -> impl Iterator<Item = StepId> {
        let cue = match self.cue {
            Cue::End(id) | Cue::Due(id) => Some(id),
            Cue::Own | Cue::Start | Cue::Worker => None,
        };
        cue.into_iter().chain(self.joins.iter().copied())
    }

    /// Gives the steps that it names other ids.
    pub fn renumber(&mut self, new: impl Fn(StepId) -> StepId) {
        if let Cue::End(id) | Cue::Due(id) = &mut self.cue {
            *id = new(*id);
        }
        for id in &mut self.joins {
            *id = new(*id);
        }
    }
}
