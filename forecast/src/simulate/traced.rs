//! What a trace cannot show, which the ends of the range allow for.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::Nanos;
use sqlhop_link::INITIAL_WINDOW;
use sqlhop_workload::executor::Lead;
use sqlhop_workload::table::{Cost, MAX_MESSAGE, Message, Peer, Step, StepKind};

use super::scenario::Edge;

const PACKET: u64 = 4096;
/// A begin and a commit.
const TRANSACTION_TRIPS: f64 = 2.0;
/// A trace counts rows and not their size. The range allows for a dozen ordinary columns.
const ROW_BYTES: u64 = 200;

/// What may be so of a traced step.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Hidden {
    /// The pauses within a page add up to within a tick of the truth, so only its first step has one.
    tick: Nanos,
    /// Unseen, a transaction may have held just this write, or this and all the others.
    maybe_wrapped: bool,
    /// Of its request and its response.
    sizes: Option<[u64; 2]>,
}

impl Hidden {
    pub(super) fn of(step: &Step, peer: &Peer) -> Option<Self> {
        let traced = peer.traced?;
        let request = &step.request;
        let writes = step.cost.commits + step.cost.possible_commits > 0.0;
        Some(Self {
            tick: if step.wait().lead == Lead::Work { 0 } else { traced.tick },
            maybe_wrapped: writes
                && traced.lacks_transactions
                && request.in_transaction == [false; 2],
            sizes: (step.kind == StepKind::Request)
                .then(|| [request.text_bytes, request.rows.saturating_mul(ROW_BYTES)]),
        })
    }

    /// Whether it costs what its sums say at either end of the range.
    pub(super) fn is_plain(self) -> bool {
        !self.maybe_wrapped && self.sizes.iter().flatten().all(|&bytes| bytes <= INITIAL_WINDOW)
    }

    /// The same for a part of a leg that does not have its first step.
    pub(super) fn later(self) -> Self {
        Self { tick: 0, ..self }
    }

    /// `cost` at one end of the range. `rtt` is the link's, and `lost` the share of the trace's
    /// events that is missing.
    pub(super) fn at_edge(self, mut cost: Cost, edge: Edge, rtt: f64, lost: f64) -> Cost {
        let tick = self.tick as f64;
        match edge {
            Edge::Likely => {}
            Edge::Low => {
                cost.client -= tick.min(cost.server + cost.trips * rtt);
                cost.commits = if self.maybe_wrapped { 0.0 } else { cost.commits };
            }
            Edge::High => {
                cost.client += tick;
                if let Some([request, response]) = self.sizes.filter(|_| cost.trips > 0.0) {
                    cost.trips += if self.maybe_wrapped { TRANSACTION_TRIPS } else { 0.0 };
                    cost.request = sized(request);
                    cost.response = sized(response);
                }
                cost.trips /= 1.0 - lost;
            }
        }
        cost
    }
}

fn sized(bytes: u64) -> Message {
    let bytes = bytes.clamp(1, MAX_MESSAGE);
    Message { bytes, packets: bytes.div_ceil(PACKET), ..Message::default() }
}
