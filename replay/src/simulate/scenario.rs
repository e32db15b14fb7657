//! One set of conditions to run a plan under.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::{LinkSettings, Text};

use crate::workload::thresholds::{MAX_WAKE_UP, WAKING_MARGIN, WORK_MARGIN};
use crate::workload::{Checkout, Claim, Reading, Step, StepKind};

/// Which end of the range a scenario gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Edge {
    Low,
    #[default]
    Likely,
    High,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    /// `None` keeps the link that each step was recorded under.
    pub link: Option<LinkSettings>,
    /// The link takes the place of the real path, and is not added to it.
    pub replaces_path: bool,
    /// Today's log flush, where the link's commit latency takes its place.
    pub replaces_flush: f64,
    pub edge: Edge,
    pub reading: Reading,
    /// 2 brings users and arrivals twice as often.
    pub load: f64,
    /// What waking costs this client and server, over what the range would allow, if it is known.
    pub waking: Option<f64>,
    /// Factors on the server's and the client's own time.
    pub server_time: f64,
    pub client_time: f64,
    pub packet_size: Option<u32>,
    pub relief: Relief,
    /// None of the recording proxy's own delay is kept, however short the link.
    pub direct: bool,
    /// It stands for the recording itself, so nothing is modelled.
    pub recorded: bool,
}

/// What a set of fixes takes off each step.
#[derive(Clone, Debug, Default)]
pub struct Relief {
    /// By loop, nanoseconds off each of its requests.
    pub loops: HashMap<u32, f64>,
    /// By application, nanoseconds off each login.
    pub logins: HashMap<Text, f64>,
    pub mars_off: bool,
    /// By application, another size for its pools.
    pub pools: HashMap<Text, u32>,
    /// The applications and tables whose writes come last in their transactions.
    pub writes_last: HashSet<(Text, Text)>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            link: None,
            replaces_path: false,
            replaces_flush: 0.0,
            edge: Edge::Likely,
            reading: Reading::Likely,
            load: 1.0,
            waking: None,
            server_time: 1.0,
            client_time: 1.0,
            packet_size: None,
            relief: Relief::default(),
            direct: false,
            recorded: false,
        }
    }
}

impl Scenario {
    pub fn at_edge(&self, edge: Edge, reading: Reading) -> Self {
        let work = match edge {
            Edge::Low => 1.0 - WORK_MARGIN,
            Edge::Likely => 1.0,
            Edge::High => 1.0 + WORK_MARGIN,
        };
        Self {
            edge,
            reading,
            server_time: self.server_time * work,
            client_time: self.client_time * work,
            ..self.clone()
        }
    }

    pub(super) fn pool_size(&self, step: &Step, checkout: Checkout) -> Option<u32> {
        let fixed = self.relief.pools.get(&step.peer.application).copied();
        fixed.or(checkout.size.under(self.reading))
    }

    /// What waking adds to a round trip of `rtt`, given a recording made at `was`.
    pub(super) fn wake_up(&self, rtt: f64, was: f64) -> f64 {
        let (more, margin) =
            (Self::allowance(rtt) - Self::allowance(was), Self::allowance(rtt) * WAKING_MARGIN);
        match (self.waking, self.edge) {
            (None, Edge::Low) => more.min(0.0),
            (None, Edge::Likely) => 0.0,
            (None, Edge::High) => more.max(margin),
            (Some(known), Edge::Low) => more * known - margin,
            (Some(known), Edge::Likely) => more * known,
            (Some(known), Edge::High) => more * known + margin,
        }
    }

    /// The most that waking is taken to cost in a round trip of `rtt`.
    pub fn allowance(rtt: f64) -> f64 {
        (rtt / 2.0).min(MAX_WAKE_UP)
    }
}

impl Relief {
    pub(super) fn is_empty(&self) -> bool {
        self.loops.is_empty() && self.logins.is_empty() && !self.mars_off
    }

    pub(super) fn moves(&self, step: &Step, claim: &Claim) -> bool {
        let named = |(application, table): &(Text, Text)| {
            *application == step.peer.application && *table == claim.name
        };
        !claim.reads && self.writes_last.iter().any(named)
    }

    pub(super) fn of(&self, step: &Step) -> f64 {
        let relief = match step.kind {
            StepKind::Connect => self.logins.get(&step.peer.application),
            _ => step.looped.and_then(|place| self.loops.get(&place.id)),
        };
        relief.copied().unwrap_or(0.0)
    }
}
