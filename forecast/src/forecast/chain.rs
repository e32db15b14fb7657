//! The chain of steps that leads to a step: each waited for the one before.

use sqlhop_workload::executor::{Cause, StepId};

use crate::simulate::{Leg, Route};

#[derive(Clone, Copy, Debug, Default)]
pub struct Chain {
    pub requests: u64,
    pub logins: u64,
    pub trips: f64,
    pub route: Route,
}

impl Chain {
    fn extend(&mut self, leg: &Leg) {
        self.requests += u64::from(leg.requests);
        self.logins += u64::from(leg.logins);
        self.trips += leg.trips();
        self.route.extend(&leg.route());
    }
}

/// The chains of one application's recent legs.
pub(super) struct Chains {
    /// By id, in a ring: up to the leg, and with it.
    recent: Vec<[Chain; 2]>,
    /// A power of two.
    size: u64,
    next: StepId,
}

impl Chains {
    /// `reach` is the furthest back that a leg waits for another.
    pub fn new(reach: u64) -> Self {
        // A worker may come to a task from further back than any other leg's cause lies.
        Self { recent: Vec::new(), size: (4 * reach).min(1 << 16).next_power_of_two(), next: 0 }
    }

    /// Takes every leg in order. Returns the chain up to it, and with it.
    pub fn extend(&mut self, leg: &Leg, cause: Cause) -> [Chain; 2] {
        let latest = self.next.saturating_sub(1);
        let of = |id: StepId| {
            let id = id.clamp(self.next.saturating_sub(self.size), latest);
            self.recent.get((id & (self.size - 1)) as usize).copied().unwrap_or_default()
        };
        let before = match cause {
            Cause::Clock => Chain::default(),
            Cause::Stream => of(latest)[1],
            Cause::Due(id) => of(id)[0],
            Cause::End(id) => of(id)[1],
        };
        let mut chain = before;
        chain.extend(leg);
        let slot = (self.next & (self.size - 1)) as usize;
        self.recent.resize(self.recent.len().max(slot + 1), Default::default());
        self.recent[slot] = [before, chain];
        self.next += 1;
        [before, chain]
    }
}
