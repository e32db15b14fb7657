//! Measures the round trip from the point of capture to one end of a connection.
//!
//! Whatever passes the point on its way to that end comes back acknowledged one round trip later
//! at the soonest. Retransmissions, queues and delayed ACKs only add, so the least time is taken.

use smallvec::SmallVec;
use sqlhop_capture::record::Nanos;

use super::stream::Offset;

/// Segments awaiting their acknowledgement.
const MAX_PROBES: usize = 16;
/// Without a handshake, fewer samples than this say more about the application than the path.
const MIN_SAMPLES: u32 = 8;
/// No system delays an ACK by less, so a shorter time was not spent in that timer.
const SHORTEST_ACK_DELAY: Nanos = 30_000_000;
/// The hop limits that systems start a packet with.
const INITIAL_TTLS: [u8; 3] = [64, 128, 255];

/// A round trip, and whether it may hold time that the far end spent working.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub rtt: Nanos,
    pub upper_bound: bool,
}

impl Estimate {
    pub fn least(self, other: Self) -> Self {
        Self { rtt: self.rtt.min(other.rtt), upper_bound: self.upper_bound && other.upper_bound }
    }
}

#[derive(Default)]
pub struct RttMeter {
    /// Where each ends, when it passed, and whether it is a SYN. Mostly there is one at most.
    probes: SmallVec<[(Offset, Nanos, bool); 1]>,
    least: Option<Nanos>,
    samples: u32,
    handshake: bool,
    /// Whether the far end's packets came through a router.
    routed: bool,
}

impl RttMeter {
    /// New data, or the first copy of a SYN, passed on its way to the far end.
    pub fn sent(&mut self, end: Offset, at: Nanos, syn: bool) {
        if self.probes.len() == MAX_PROBES {
            self.probes.remove(0);
        }
        self.probes.push((end, at, syn));
    }

    pub fn acknowledged(&mut self, to: Offset, at: Nanos, ttl: u8) {
        self.routed = !INITIAL_TTLS.contains(&ttl);
        let answered = self.probes.iter().take_while(|probe| probe.0 <= to).count();
        for (_, sent, syn) in self.probes.drain(..answered) {
            let rtt = at.saturating_sub(sent);
            self.least = Some(self.least.map_or(rtt, |least| least.min(rtt)));
            self.samples = self.samples.saturating_add(1);
            self.handshake |= syn;
        }
    }

    /// The SYN was sent again after a time-out, so its answer times nothing.
    pub fn forget_handshake(&mut self) {
        self.probes.retain(|probe| !probe.2);
    }

    pub fn estimate(&self) -> Option<Estimate> {
        let rtt = self.least?;
        // A neighbour on the same network that seems this far away is only delaying its ACKs.
        let credible = self.samples >= MIN_SAMPLES && (self.routed || rtt < SHORTEST_ACK_DELAY);
        (self.handshake || credible).then_some(Estimate { rtt, upper_bound: !self.handshake })
    }
}
