//! How long a step takes under one scenario.

use sqlhop_capture::record::{ConnId, LinkSettings, Nanos};
use sqlhop_link::{Connection, INITIAL_WINDOW, Link};

use super::cost::login_trips;
use super::transfer::Crossing;
use super::{Cost, Edge, Scenario};
use crate::plan::{Lead, Step};

/// Small exchanges keep a connection's window from shrinking. The link need only hear of one
/// this often.
const KEEP_WARM: f64 = 100e6;

pub(super) struct Lane {
    pub scenario: Scenario,
    link: Link,
    relieved: bool,
}

/// A connection's state on one scenario's link.
pub(super) struct Wire {
    connection: Connection,
    used: f64,
}

impl Wire {
    pub fn new(conn: ConnId) -> Self {
        Self { connection: Connection::established(conn.0), used: 0.0 }
    }
}

impl Lane {
    pub fn new(scenario: Scenario) -> Self {
        Self { link: Link::default(), relieved: !scenario.relief.is_empty(), scenario }
    }

    fn settings<'a>(&'a self, step: &'a Step) -> &'a LinkSettings {
        self.scenario.link.as_ref().unwrap_or(&step.link)
    }

    /// Whether even a small exchange takes something other than one round trip.
    pub fn is_shaped(&self, step: &Step) -> bool {
        let link = self.settings(step);
        link.bandwidth.is_some()
            || (link.jitter > 0 && self.scenario.link.is_some())
            || link.window.is_some_and(|window| window < INITIAL_WINDOW)
            || self.scenario.packet_size.is_some()
    }

    /// An arrival that finds its connection busy may have to open another.
    pub fn growing_the_pool(&self, step: &Step) -> f64 {
        match (self.scenario.edge, step.lead) {
            (Edge::High, Lead::Arrival) => login_trips(&step.peer) * self.settings(step).rtt as f64,
            _ => 0.0,
        }
    }

    /// For a step whose messages each cross the link at once.
    #[inline]
    pub fn duration(&self, step: &Step, cost: &Cost) -> f64 {
        let scenario = &self.scenario;
        let path = if scenario.replaces_path { 0.0 } else { cost.path };
        let client = (cost.client + cost.request.spread) * scenario.client_time;
        let server = self.server(step, cost) + cost.response.spread * scenario.server_time;
        let trips = cost.trips * self.settings(step).rtt as f64;
        let time = client + server + path + trips + self.extra(step, cost);
        // The client's side of the path is taken out of the step, though it lay in the pause.
        time.max(cost.client.min(0.0))
    }

    /// When the response has arrived, and when the pause after it is taken to begin.
    pub fn cross(
        &mut self,
        step: &Step,
        cost: &Cost,
        start: f64,
        reading: f64,
        wire: &mut Wire,
    ) -> (f64, f64) {
        if !cost.is_large() && !self.is_shaped(step) && start - wire.used < KEEP_WARM {
            let end = start + self.duration(step, cost);
            return (end, end);
        }
        let mut cost = *cost;
        if let Some(size) = self.scenario.packet_size {
            cost.request.repack(size);
            cost.response.repack(size);
        }
        let mut settings = *self.settings(step);
        let mut extra = self.extra(step, &cost) + (cost.trips - 1.0) * settings.rtt as f64;
        if !self.scenario.replaces_path {
            // Slow start and windows wait for the whole way there and back.
            settings.rtt = settings.rtt.saturating_add(cost.path_rtt as Nanos);
            extra += cost.path - cost.path_rtt;
        }
        if self.scenario.link.is_none() {
            settings.jitter = 0;
        }
        let (server, reading) = (self.server(step, &cost), reading * self.scenario.client_time);
        let (link, scenario) = (&mut self.link, &self.scenario);
        let crossing = Crossing { link, connection: &mut wire.connection, scenario, settings };
        let (end, done) = crossing.run(&cost, start, server, reading);
        // The machines wake for every round of a long transfer.
        let rounds =
            ((end - start - server) / (settings.rtt as f64).max(1.0)).min(cost.mars_trips());
        extra +=
            rounds.max(0.0) * scenario.wake_up(settings.rtt as f64, step.link.rtt as f64) / 2.0;
        wire.used = end;
        (
            (end + extra).max(start + cost.client.min(0.0)),
            (done + extra - reading).max(start - reading),
        )
    }

    #[inline]
    fn server(&self, step: &Step, cost: &Cost) -> f64 {
        let scenario = &self.scenario;
        let possible = if scenario.edge == Edge::High { cost.possible_commits } else { 0.0 };
        let work = (cost.server - cost.commits * scenario.replaces_flush).max(0.0);
        work * scenario.server_time
            + (cost.commits + possible) * self.settings(step).commit_latency as f64
    }

    /// What is left of the recording proxy's own delay. A real hop has none, and under the proxy's
    /// link it passes within the round trip. So only a shorter link keeps any, and none keeps all.
    #[inline]
    pub fn overhead(&self, step: &Step, cost: &Cost) -> f64 {
        let left = cost.overhead - cost.trips * self.settings(step).rtt as f64;
        if self.scenario.direct { 0.0 } else { left.max(0.0) }
    }

    /// What is neither work nor the link.
    #[inline]
    fn extra(&self, step: &Step, cost: &Cost) -> f64 {
        let scenario = &self.scenario;
        let mut extra = self.overhead(step, cost);
        if scenario.link.is_none() || (step.link.rtt == 0 && !scenario.replaces_path) {
            extra += cost.late;
        }
        if scenario.edge != Edge::Likely {
            let path = if scenario.replaces_path { 0.0 } else { cost.path_rtt };
            let (rtt, was) =
                (self.settings(step).rtt as f64 + path, step.link.rtt as f64 + cost.path_rtt);
            extra += cost.trips * scenario.wake_up(rtt, was);
        }
        if self.relieved {
            extra -= scenario.relief.of(step);
        }
        extra
    }
}
