//! How long a leg takes over one scenario's link, once it queues for nothing.

use std::borrow::Cow;

use foldhash::HashMap;
use sqlhop_capture::record::{LinkSettings, LossRate, Nanos};
use sqlhop_link::{Connection, Expected, Link};
use sqlhop_workload::executor::{Cue, Lead, Wait};
use sqlhop_workload::table::Cost;

use super::leg::{Leg, Part};
use super::relief::{Changes, Spared, Target};
use super::scenario::{Edge, Scenario, Tuning};
use super::transfer::Crossing;

/// One application under one scenario.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub scenario: &'a Scenario,
    /// The links that steps were recorded under.
    pub links: &'a [LinkSettings],
    pub changes: Option<&'a Changes>,
    pub tuning: &'a Tuning,
}

/// The link that all applications share, and its connections.
#[derive(Default)]
pub(super) struct Wires {
    link: Link,
    /// Those that have needed the whole link model.
    connections: HashMap<u64, Connection>,
    /// On a lossy link, each connection's two directions.
    lossy: HashMap<u64, [Expected; 2]>,
}

impl Wires {
    pub fn close(&mut self, connection: u64) {
        self.connections.remove(&connection);
        self.lossy.remove(&connection);
    }
}

impl Path<'_> {
    /// The link that a leg crosses.
    pub fn settings(&self, leg: &Leg) -> &LinkSettings {
        self.scenario.link.as_ref().unwrap_or(self.recorded(leg))
    }

    /// The pause before a leg.
    #[inline]
    pub fn pause(&self, leg: &Leg, wait: &Wait) -> f64 {
        let target = leg.parts[0].target;
        wait.pause as f64
            * match wait.lead {
                Lead::Think | Lead::Arrival => 1.0 / self.scenario.load,
                Lead::Idle => 1.0,
                Lead::Work if matches!(wait.cue, Cue::Due(_) | Cue::Start) => 1.0,
                // The pause before a login belongs to whatever came before it.
                Lead::Work if target == Target::Login => self.scenario.client_time,
                Lead::Work => self.scenario.client_time * (1.0 - self.spared(target).client),
            }
    }

    /// The client's work between a leg's steps.
    #[inline]
    pub fn pauses(&self, leg: &Leg) -> f64 {
        let left = |part: &Part| part.pauses * (1.0 - self.spared(part.target).client);
        leg.parts.iter().map(left).sum::<f64>() * self.scenario.client_time
    }

    /// The share of a leg's first part's round trips that the fixes leave.
    pub fn trips_left(&self, leg: &Leg) -> f64 {
        1.0 - self.spared(leg.parts[0].target).trips
    }

    /// For a leg whose messages each cross the link at once, without its pauses.
    #[inline]
    pub fn duration(&self, leg: &Leg) -> f64 {
        let mut sum = 0.0;
        for (at, part) in leg.parts.iter().enumerate() {
            sum += self.part_duration(leg, part.target, &self.cost(leg, at));
        }
        sum
    }

    #[inline]
    fn part_duration(&self, leg: &Leg, target: Target, cost: &Cost) -> f64 {
        let scenario = self.scenario;
        let path = if scenario.replaces_path { 0.0 } else { cost.path };
        let client = (cost.client + cost.request.spread) * scenario.client_time;
        let server = self.server(leg, cost) + cost.response.spread * scenario.server_time;
        let trips = cost.trips * self.settings(leg).rtt as f64;
        let time = client + server + path + trips + self.extra(leg, target, cost);
        // The client's side of the path is taken out of the step, though it lay in the pause.
        time.max(cost.client.min(0.0))
    }

    /// A leg's time at the server: on a core, and then waiting for the log.
    pub fn at_server(&self, leg: &Leg) -> [f64; 2] {
        let mut times = [0.0; 2];
        for (at, part) in leg.parts.iter().enumerate() {
            let (cost, spared) = (self.cost(leg, at), self.spared(part.target));
            let work = self.work(&cost);
            times[0] += work * (1.0 - spared.server);
            times[1] += (self.server(leg, &cost) - work) * (1.0 - spared.commits);
        }
        times
    }

    /// When the last response has arrived, and when the pause after it is taken to begin.
    #[inline]
    pub(super) fn cross(&self, wires: &mut Wires, leg: &Leg, start: f64) -> (f64, f64) {
        let is_shaped = self.scenario.is_shaped(self.recorded(leg));
        if leg.steps == 1 && (is_shaped || !leg.is_plain()) {
            let cost = self.cost(leg, 0);
            // A small exchange too keeps its connection's window from shrinking.
            if cost.request.bytes > 0 && (is_shaped || cost.is_large() || leg.windowed) {
                return self.transfer(wires, leg, *cost, start);
            }
        }
        let end = start + self.duration(leg) + self.pauses(leg);
        (end, end)
    }

    /// What is left of the recording proxy's own delay. A real hop has none, and under the proxy's
    /// link it passes within the round trip. So only a shorter link keeps any, and none keeps all.
    #[inline]
    pub fn overhead(&self, leg: &Leg, cost: &Cost) -> f64 {
        let left = cost.overhead - cost.trips * self.settings(leg).rtt as f64;
        if self.scenario.direct { 0.0 } else { left.max(0.0) }
    }

    fn recorded(&self, leg: &Leg) -> &LinkSettings {
        &self.links[leg.link as usize]
    }

    #[inline]
    fn spared(&self, target: Target) -> Spared {
        self.changes.and_then(|changes| changes.spared(target)).unwrap_or_default()
    }

    /// That of one part, with what a trace hides.
    #[inline]
    fn cost<'a>(&self, leg: &'a Leg, part: usize) -> Cow<'a, Cost> {
        let Scenario { edge, lost_share, .. } = *self.scenario;
        let cost = &leg.parts[part].cost;
        let Some(hidden) = leg.hidden else { return Cow::Borrowed(cost) };
        let hidden = if part == 0 { hidden } else { hidden.later() };
        Cow::Owned(hidden.at_edge(*cost, edge, self.settings(leg).rtt as f64, lost_share))
    }

    fn transfer(&self, wires: &mut Wires, leg: &Leg, mut cost: Cost, start: f64) -> (f64, f64) {
        let scenario = self.scenario;
        if let Some(size) = scenario.packet_size {
            cost.request.repack(size);
            cost.response.repack(size);
        }
        cost.mars.take_if(|_| self.changes.is_some_and(|changes| changes.mars_off));
        let mut settings = *self.settings(leg);
        let mut extra = self.extra(leg, leg.parts[0].target, &cost);
        extra += (cost.trips - 1.0) * settings.rtt as f64;
        if !scenario.replaces_path {
            // Slow start and windows wait for the whole way there and back.
            settings.rtt = settings.rtt.saturating_add(cost.path_rtt as Nanos);
            extra += cost.path - cost.path_rtt;
        }
        if scenario.link.is_none() {
            settings.jitter = 0;
            // What the recorded link's loss did to a small exchange is in `cost.late`.
            if !cost.is_large() {
                settings.loss = LossRate::NONE;
            }
        }
        let server = self.server(leg, &cost);
        let reading = if scenario.live { 0.0 } else { leg.reading as f64 * scenario.client_time };
        // What its window was when the recording began is not known, so the high end starts it cold.
        let warmed_by = if scenario.edge == Edge::High { 0 } else { leg.warmed_by };
        let established =
            || Connection::established(leg.connection).warmed(warmed_by, start as Nanos);
        let connection = wires.connections.entry(leg.connection).or_insert_with(established);
        let lossy = settings.loss.is_some().then(|| wires.lossy.entry(leg.connection).or_default());
        let crossing = Crossing { link: &mut wires.link, connection, lossy, scenario, settings };
        let (end, done) = crossing.run(&cost, start, server, reading);
        // The machines wake for every round of a long transfer, though only one of them has work.
        let rounds =
            ((end - start - server) / (settings.rtt as f64).max(1.0)).min(cost.mars_trips());
        extra += rounds.max(0.0) * self.per_trip(leg, &cost) / 2.0;
        // The client's side of the path is taken out of the step, though it lay in the pause.
        let earliest = start + cost.client.min(0.0);
        ((end + extra).max(earliest), (done + extra).max(earliest) - reading)
    }

    #[inline]
    fn work(&self, cost: &Cost) -> f64 {
        (cost.server - cost.commits * self.scenario.replaces_flush).max(0.0)
            * self.scenario.server_time
    }

    #[inline]
    fn server(&self, leg: &Leg, cost: &Cost) -> f64 {
        let possible = if self.scenario.edge == Edge::High { cost.possible_commits } else { 0.0 };
        self.work(cost) + (cost.commits + possible) * self.settings(leg).commit_latency as f64
    }

    /// See [`Tuning::per_trip`].
    #[inline]
    fn per_trip(&self, leg: &Leg, cost: &Cost) -> f64 {
        let replaced = if self.scenario.replaces_path { cost.path_rtt } else { 0.0 };
        let longer = self.settings(leg).rtt as f64 - self.recorded(leg).rtt as f64 - replaced;
        self.tuning.per_trip(self.scenario.edge, longer)
    }

    /// What is neither work nor the link, less what the fixes spare.
    #[inline]
    fn extra(&self, leg: &Leg, target: Target, cost: &Cost) -> f64 {
        let scenario = self.scenario;
        let mut extra = self.overhead(leg, cost) + cost.trips * self.per_trip(leg, cost);
        let recorded = self.recorded(leg);
        let was_near = recorded.rtt == 0 && !recorded.loss.is_some();
        if scenario.link.is_none() || (was_near && !scenario.replaces_path) {
            extra += cost.late;
        }
        let Some(spared) = self.changes.and_then(|changes| changes.spared(target)) else {
            return extra;
        };
        let link = self.settings(leg);
        let path = if scenario.replaces_path { 0.0 } else { cost.path };
        let flush = link.commit_latency as f64 - scenario.replaces_flush;
        extra
            - spared.trips * (extra + path + cost.trips * link.rtt as f64)
            - spared.client * (cost.client + cost.request.spread) * scenario.client_time
            - spared.server * (cost.server + cost.response.spread) * scenario.server_time
            - spared.commits * cost.commits * flush
    }
}
