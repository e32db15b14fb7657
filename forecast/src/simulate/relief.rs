//! What a set of fixes changes in a simulation. It holds over any link.

use bitcode::{Decode, Encode};
use foldhash::HashMap;
use sqlhop_capture::record::Text;
use sqlhop_workload::server::Claim;

/// The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relief(HashMap<Text, Changes>);

/// In one application.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub loops: HashMap<u32, Spared>,
    pub logins: Spared,
    /// By pattern, of chores outside loops.
    pub requests: HashMap<u64, Spared>,
    pub mars_off: bool,
    /// Another size for its pools.
    pub pool: Option<u32>,
    /// The tables whose writes come last in their transactions.
    pub write_last: Vec<Text>,
    /// Its database has read-committed snapshot turned on.
    pub snapshot_reads: bool,
}

/// What a fix may be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Target {
    Login,
    Loop(u32),
    /// A driver's or a pool's request outside loops, by its pattern.
    Chore(u64),
    None,
}

/// The shares of a step's costs that go, each from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spared {
    pub trips: f64,
    /// The pause before the step is part of the client's time.
    pub client: f64,
    pub server: f64,
    pub commits: f64,
}

impl Spared {
    pub fn evenly(share: f64) -> Self {
        Self { trips: share, client: share, server: share, commits: share }
    }

    fn add(&mut self, more: Self) {
        self.trips = (self.trips + more.trips).min(1.0);
        self.client = (self.client + more.client).min(1.0);
        self.server = (self.server + more.server).min(1.0);
        self.commits = (self.commits + more.commits).min(1.0);
    }
}

impl Relief {
    pub(crate) fn add(&mut self, application: &Text, more: &Changes) {
        let own = self.0.entry(application.clone()).or_default();
        more.loops.iter().for_each(|(id, spared)| own.loops.entry(*id).or_default().add(*spared));
        for (pattern, spared) in &more.requests {
            own.requests.entry(*pattern).or_default().add(*spared);
        }
        own.logins.add(more.logins);
        own.mars_off |= more.mars_off;
        own.snapshot_reads |= more.snapshot_reads;
        own.pool = own.pool.max(more.pool);
        own.write_last.extend_from_slice(&more.write_last);
    }

    /// What it changes in one application, if anything.
    pub(crate) fn of(&self, application: &Text) -> Option<&Changes> {
        self.0.get(application)
    }
}

impl Changes {
    #[inline]
    pub(super) fn spared(&self, target: Target) -> Option<Spared> {
        match target {
            Target::Login => Some(self.logins),
            Target::Loop(id) => self.loops.get(&id).copied(),
            Target::Chore(pattern) => self.requests.get(&pattern).copied(),
            Target::None => None,
        }
    }

    /// Whether a write takes this lock with its transaction's last statement, and no sooner.
    pub(crate) fn writes_last(&self, claim: &Claim, names: &[Text]) -> bool {
        !claim.reads && self.write_last.contains(&names[claim.name])
    }
}
