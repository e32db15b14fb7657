//! What opens a page. Each candidate names a cue for every chain: the start before, a tick of a
//! clock, or some earlier end. `rests` scores how well the times since those cues foretell the starts.
//!
//! Every candidate gives back the recording, so only its score can choose it. Those near the best
//! make the range, and a second recording strikes out the ones that fail to predict it.

mod arrivals;
mod choice;
mod own_lines;
mod paging;
mod queue;
mod rests;
mod rounds;
mod schedule;
mod shared_lines;
mod starts;
mod threads;
mod timers;
mod work;

pub(crate) use choice::{Sources, choose};
pub(crate) use work::Work;

use crate::executor::Wait;
use crate::model::Source;

/// One way in which chains may be started, fitted to their starts.
struct Candidate {
    source: Source,
    /// How much likelier it makes their starts than random arrivals would, in nats.
    score: f64,
    /// The usual time from the end of one chain to the next that waits for it, or 0.
    rest: f64,
    /// The measurement that speaks for it, in words.
    evidence: String,
    /// Tells the executor when each chain may start. It is given `source`.
    wire: fn(&Work<'_>, Source) -> Wiring,
}

/// A candidate, as the executor needs it.
#[derive(Clone)]
pub(crate) struct Wiring {
    pub source: Source,
    /// By rising node: the waits that take the place of links, or of their absence.
    pub waits: Vec<(u32, Wait)>,
    /// By rising node: the nodes that must have ended too.
    pub joins: Vec<(u32, Vec<u32>)>,
    /// Rising: the nodes after which their worker is idle.
    pub frees: Vec<u32>,
    /// By chain, the thread that runs it.
    pub threads: Vec<u32>,
}

impl Wiring {
    /// Each chain is a thread of its own.
    fn new(source: Source, work: &Work<'_>) -> Self {
        let threads = (0..work.chains.list.len() as u32).collect();
        Self { source, waits: Vec::new(), joins: Vec::new(), frees: Vec::new(), threads }
    }
}
