//! One set of conditions to run a plan under.

use foldhash::HashMap;
use sqlhop_capture::record::{LinkSettings, Text};

use crate::plan::{Step, StepKind, Wait};

/// How much the client's and the server's own times may differ from one run to the next.
const WORK_MARGIN: f64 = 0.05;
/// A machine that has waited for a reply wakes from a deeper sleep than one that has not. That has
/// been seen to cost up to this much a round trip, and a capture with no delay cannot show it.
const MAX_WAKE_UP: f64 = 1.3e6;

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
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            link: None,
            replaces_path: false,
            replaces_flush: 0.0,
            edge: Edge::Likely,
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
    pub fn at_edge(&self, edge: Edge) -> Self {
        let work = match edge {
            Edge::Low => 1.0 - WORK_MARGIN,
            Edge::Likely => 1.0,
            Edge::High => 1.0 + WORK_MARGIN,
        };
        Self {
            edge,
            server_time: self.server_time * work,
            client_time: self.client_time * work,
            ..self.clone()
        }
    }

    pub(super) fn wait<'a>(&self, step: &'a Step) -> &'a Wait {
        match (&step.doubt, self.edge) {
            (Some(doubt), Edge::Low) => &doubt.loosest,
            (Some(doubt), Edge::High) => &doubt.strictest,
            _ => &step.wait,
        }
    }

    /// What this end of the range adds to a round trip of `rtt`, given a recording made at `was`.
    pub(super) fn wake_up(&self, rtt: f64, was: f64) -> f64 {
        let allowance = |rtt: f64| (rtt / 2.0).min(MAX_WAKE_UP);
        match self.edge {
            Edge::Low => (allowance(rtt) - allowance(was)).min(0.0),
            Edge::Likely => 0.0,
            Edge::High => (allowance(rtt) - allowance(was)).max(allowance(rtt) / 4.0),
        }
    }
}

impl Relief {
    pub(super) fn is_empty(&self) -> bool {
        self.loops.is_empty() && self.logins.is_empty() && !self.mars_off
    }

    pub(super) fn of(&self, step: &Step) -> f64 {
        let relief = match step.kind {
            StepKind::Connect => self.logins.get(&step.peer.application),
            _ => step.looped.and_then(|place| self.loops.get(&place.id)),
        };
        relief.copied().unwrap_or(0.0)
    }
}
