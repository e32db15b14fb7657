//! Runs a plan on a virtual clock, under many scenarios at once.
//!
//! Steps are taken in the plan's order, where each comes after all that it waits for, so nothing
//! is queued and one pass serves every scenario. Times are nanoseconds from the start of the run.

mod chain;
mod cost;
mod lane;
mod scenario;
mod transfer;

use foldhash::HashMap;
use sqlhop_capture::record::{ConnId, Nanos, Path};
use sqlhop_link::Connection;

pub use chain::Chain;
pub use cost::Cost;
use lane::{Lane, Wire};
pub use scenario::{Edge, Relief, Scenario};

use crate::plan::{Cue, Fate, HORIZON, Lead, Step, StepId, StepKind};

/// What is known of today's path and log, beyond the steps themselves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Today {
    /// Overrides each connection's measured round trip.
    pub rtt: Option<Nanos>,
    /// The part of a commit's server time that is the log's, or 0 if that is not known.
    pub flush: f64,
    /// The part of a request's server time that any request costs, and that a batch pays once.
    pub dispatch: f64,
    /// Whether a client is taken to read a large result while it arrives. Live replay does not.
    pub reads_ahead: bool,
}

/// A step under one scenario.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The pause before it, unless that was idle time.
    pub pause: f64,
    pub start: f64,
    pub end: f64,
}

/// What became of a step.
pub struct Outcome<'a> {
    /// By scenario.
    pub timings: &'a [Timing],
    pub cost: &'a Cost,
    /// The steps that led to it in the traced scenario.
    pub chain: &'a Chain,
    /// How much of [`Cost::overhead`] it keeps there.
    pub overhead: f64,
}

pub struct Simulator {
    lanes: Vec<Lane>,
    traced: usize,
    today: Today,
    connections: HashMap<ConnId, Session>,
    /// For awaited steps, by id modulo [`HORIZON`] and then by scenario: when due, and when ended.
    awaited: Vec<[f64; 2]>,
    awaited_chains: Vec<[Chain; 2]>,
    origin: Option<Nanos>,
    timings: Vec<Timing>,
    cost: Cost,
    chain: Chain,
}

#[derive(Default)]
struct Session {
    streams: Vec<Stream>,
    /// By scenario. It stays empty until the connection needs the whole link model.
    wires: Vec<Wire>,
    shadow: Option<Box<Connection>>,
}

struct Stream {
    id: u16,
    /// By scenario, when its last step ended.
    ends: Vec<f64>,
    chain: Chain,
    /// The requests that wait to go out in a batch.
    held: Option<Cost>,
    /// It is inside a transaction that the rewrite began.
    wrapped: bool,
}

impl Simulator {
    /// [`Outcome::chain`] is kept for the scenario at `traced`.
    pub fn new(scenarios: Vec<Scenario>, traced: usize, today: Today) -> Self {
        Self {
            timings: vec![Timing::default(); scenarios.len()],
            lanes: scenarios.into_iter().map(Lane::new).collect(),
            traced,
            today,
            connections: HashMap::default(),
            awaited: Vec::new(),
            awaited_chains: Vec::new(),
            origin: None,
            cost: Cost::default(),
            chain: Chain::default(),
        }
    }

    /// Takes every step of a plan, in order. A close takes no time and has no outcome.
    pub fn run(&mut self, step: &Step) -> Option<Outcome<'_>> {
        if matches!(step.kind, StepKind::Close) {
            self.connections.remove(&step.conn());
            return None;
        }
        let (count, today) = (self.lanes.len(), self.today);
        let origin = *self.origin.get_or_insert(step.start) as f64;
        let session = self.connections.entry(step.conn()).or_default();
        let at = session.stream(step.stream, count);
        let stream = &mut session.streams[at];
        self.cost = Cost::of(step, today.path(step), &mut session.shadow);
        let cost = stream.rewrite(step, &self.cost, today);
        let modelled = cost.is_large() || !session.wires.is_empty();

        let slot = |id: StepId| (id % HORIZON) as usize;
        if step.awaited && self.awaited_chains.len() <= slot(step.id) {
            self.awaited_chains.resize(slot(step.id) + 1, Default::default());
            self.awaited.resize(self.awaited_chains.len() * count, [0.0; 2]);
        }
        let reading = if today.reads_ahead { step.reading as f64 } else { 0.0 };
        for (i, (lane, timing)) in self.lanes.iter_mut().zip(&mut self.timings).enumerate() {
            let (scenario, own) = (&lane.scenario, stream.ends[i]);
            let wait = scenario.wait(step);
            let times = |id| self.awaited.get(slot(id) * count + i).copied().unwrap_or_default();
            let working = if step.lead == Lead::Work { 1.0 } else { 0.0 };
            let pause = wait.pause as f64;
            let scaled = pause * (1.0 + working * (scenario.client_time - 1.0));
            let due = match wait.cue {
                Cue::Own => own + scaled,
                Cue::End(id) => times(id)[1] + scaled,
                Cue::Due(id) => times(id)[0] + pause,
                Cue::Start => pause,
            };
            let due = wait.joins.iter().fold(due, |due, &id| due.max(times(id)[1] + scaled));
            let start = match wait.overtakes {
                true if own > due => due + lane.growing_the_pool(step),
                true => due,
                false => due.max(own),
            };

            let mut before = None;
            if i == self.traced {
                let chains = |id| self.awaited_chains.get(slot(id)).copied().unwrap_or_default();
                before = Some(
                    match (wait.cue, wait.joins.iter().find(|&&id| times(id)[1] + scaled == start))
                    {
                        (_, Some(&id)) => chains(id)[1],
                        (Cue::End(id), _) if start == due => chains(id)[1],
                        (Cue::Due(id), _) if start == due => chains(id)[0],
                        (Cue::Start, _) if start == due => Chain::default(),
                        _ => stream.chain,
                    },
                );
            }

            let pause = scaled * working;
            let (start, (end, free)) = if scenario.recorded {
                (step.start as f64 - origin, (step.end as f64 - origin, 0.0))
            } else if cost.request.bytes > 0 && (modelled || lane.is_shaped(step)) {
                if session.wires.is_empty() {
                    session.wires.resize_with(count, || Wire::new(step.conn()));
                }
                (start, lane.cross(step, &cost, start, reading, &mut session.wires[i]))
            } else {
                let end = start + lane.duration(step, &cost);
                (start, (end, end))
            };
            *timing = Timing { pause, start, end };
            stream.ends[i] = free;
            if step.awaited {
                self.awaited[slot(step.id) * count + i] = [due, end];
            }
            if let Some(before) = before {
                stream.chain = before;
                let request = step.exchange().is_some_and(|e| e.kind.is_request())
                    && step.rewrite.fate == Fate::Sent;
                stream.chain.extend(
                    step.conn(),
                    request,
                    step.exchange().is_none() && cost.trips > 0.0,
                );
                if step.awaited {
                    self.awaited_chains[slot(step.id)] = [before, stream.chain];
                }
            }
        }
        self.chain = stream.chain;
        self.cost.trips = cost.trips;
        let overhead = self.lanes.get(self.traced).map_or(0.0, |lane| lane.overhead(step, &cost));
        Some(Outcome { timings: &self.timings, cost: &self.cost, chain: &self.chain, overhead })
    }
}

impl Today {
    fn path(self, step: &Step) -> Path {
        let measured = step.peer.opened.path;
        match self.rtt {
            None => measured,
            // It lies on the side where the longer part was measured.
            Some(rtt) if measured.client_rtt > measured.server_rtt => {
                Path { client_rtt: Some(rtt), server_rtt: None }
            }
            Some(rtt) => Path { client_rtt: None, server_rtt: Some(rtt) },
        }
    }
}

impl Session {
    fn stream(&mut self, id: u16, lanes: usize) -> usize {
        self.streams.iter().position(|stream| stream.id == id).unwrap_or_else(|| {
            let ends = vec![0.0; lanes];
            self.streams.push(Stream {
                id,
                ends,
                chain: Chain::default(),
                held: None,
                wrapped: false,
            });
            self.streams.len() - 1
        })
    }
}

impl Stream {
    /// What the step costs once batching has had its way.
    fn rewrite(&mut self, step: &Step, recorded: &Cost, today: Today) -> Cost {
        let rewrite = step.rewrite;
        let mut cost = *recorded;
        if rewrite == Default::default() && self.held.is_none() && !self.wrapped {
            return cost;
        }
        self.wrapped |= rewrite.begin_before;
        if self.wrapped {
            cost.server = (cost.server - cost.commits * today.flush).max(0.0);
            cost.commits = 0.0;
        }
        let own_trips = f64::from(u8::from(rewrite.begin_before) + u8::from(rewrite.commit_after));
        let mut paid = match rewrite.fate {
            Fate::Dropped => Cost::default(),
            Fate::Held => {
                cost.server = (cost.server - today.dispatch).max(0.0);
                cost.client = cost.client.max(0.0);
                self.held.get_or_insert_default().carry(&cost);
                Cost::default()
            }
            Fate::Sent => {
                self.held.take().inspect(|held| cost.carry(held));
                cost
            }
        };
        paid.trips += own_trips;
        paid.path += own_trips * recorded.path_rtt;
        paid.server += own_trips * today.dispatch;
        if rewrite.commit_after {
            self.wrapped = false;
            paid.server += today.flush;
            paid.commits += 1.0;
        }
        paid
    }
}
