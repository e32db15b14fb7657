//! What opens a page. Each candidate names a cue for every chain: the start before, a tick of a
//! clock, or some earlier end. `rests` scores how well the times since those cues foretell the starts.
//!
//! Every candidate gives back the recording, so only its score can choose it. Those near the best
//! make the range, and a second recording strikes out the ones that fail to predict it.

mod arrivals;
mod choice;
mod own_lines;
mod paging;
mod picks;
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
use crate::table::Column;

/// One way in which chains may be started, fitted to their starts.
struct Candidate {
    source: Source,
    /// How much likelier it makes their starts than random arrivals would, in nats.
    score: f64,
    /// The usual time from the end of one chain to the next that waits for it. A schedule has its
    /// period here, and arrivals have 0.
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
    /// By node: the wait that takes the place of its link, or of the lack of one.
    pub waits: Column<Option<Wait>>,
    /// By node: the nodes that must have ended too.
    pub joins: Column<Vec<u32>>,
    /// By node: its worker is idle after it.
    pub frees: Column<bool>,
    /// By chain: the first chain of its thread, if that is another.
    threads: Column<Option<u32>>,
}

impl Wiring {
    /// Each chain is a thread of its own.
    fn new(source: Source, work: &Work<'_>) -> Self {
        let nodes = work.nodes;
        let (waits, joins, frees) = (nodes.column(), nodes.column(), nodes.column());
        Self { source, waits, joins, frees, threads: nodes.column() }
    }

    /// The thread that runs a chain.
    pub fn thread(&self, chain: u32) -> u32 {
        self.threads.get(chain).unwrap_or(chain)
    }

    fn start(&mut self, node: u32, wait: Wait) {
        self.waits.set(node, Some(wait));
    }
}
