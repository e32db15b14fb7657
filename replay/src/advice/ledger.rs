//! Sums what each loop, and each habit of a driver, costs.

use foldhash::HashMap;
use sqlhop_capture::loops::{is_statement, main_call};
use sqlhop_capture::record::{Call, CallKind, ConnId, Exchange, Text};

use super::driver::Driver;
use crate::plan::{Cue, Lead, Step};
use crate::simulate::{Cost, Timing};

/// A connection that closes after no more statements than this was opened for one piece of work.
const SHORT_LIVED: u32 = 20;
const MAX_APPLICATIONS: usize = 64;

/// Steps and their times, in nanoseconds. The times include the client's work before each step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub steps: f64,
    pub trips: f64,
    pub recorded: f64,
    pub predicted: f64,
    pub client: f64,
    pub server: f64,
    /// What the forecast keeps of the recording proxy's own delay.
    pub overhead: f64,
    /// Each step's share of the clock, where threads run side by side.
    pub weight: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct LoopSums {
    pub all: Sums,
    pub phases: Vec<Phase>,
    pub runs: u64,
    pub commits: u64,
    pub possible_commits: u64,
    /// Commits that are round trips of their own, with the begins after them.
    pub transaction_trips: u64,
    pub repeats: Sums,
    /// Requests that were the first statement on their connection, or came from another one.
    pub fresh: u64,
    pub handovers: u64,
    pub application: Text,
    pub driver: Driver,
}

/// One request of an iteration.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Phase {
    pub count: u64,
    /// The statements in those requests.
    pub calls: u64,
    pub rows: u64,
    pub rows_affected: u64,
    pub outputs: u64,
    pub repeats: u64,
}

/// Round trips that a driver makes by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Habit {
    Prepare,
    Describe,
    PoolCheck,
    Settings,
    Attention,
}

pub(super) const HABITS: [Habit; 5] =
    [Habit::Prepare, Habit::Describe, Habit::PoolCheck, Habit::Settings, Habit::Attention];

#[derive(Default)]
struct Session {
    /// Its login, and what the driver sent before the first statement.
    opening: Sums,
    statements: u32,
    driver: Driver,
}

/// The connections of one application that were each opened for little.
#[derive(Clone, Debug, Default)]
pub(super) struct Churn {
    pub connections: u64,
    pub logins: Sums,
    pub driver: Driver,
}

#[derive(Default)]
pub struct Ledger {
    pub(super) loops: Vec<LoopSums>,
    pub(super) habits: [Sums; HABITS.len()],
    pub(super) churn: HashMap<Text, Churn>,
    /// `trips` are those that MARS's window adds.
    pub(super) mars: Sums,
    sessions: HashMap<ConnId, Session>,
    /// A connection that is known to be past [`SHORT_LIVED`].
    settled: Option<ConnId>,
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.trips += other.trips;
        self.recorded += other.recorded;
        self.predicted += other.predicted;
        self.client += other.client;
        self.server += other.server;
        self.overhead += other.overhead;
        self.weight += other.weight;
    }
}

impl Ledger {
    /// `timings` are as recorded and as forecast, and `overhead` is as forecast.
    pub fn add(&mut self, step: &Step, cost: &Cost, overhead: f64, timings: [Timing; 2]) {
        // The pause before a login belongs to whatever came before it.
        let pause = |timing: &Timing| if step.exchange().is_some() { timing.pause } else { 0.0 };
        let [recorded, predicted] = timings.each_ref().map(|t| t.end - t.start + pause(t));
        let sums = Sums {
            steps: 1.0,
            trips: cost.trips,
            recorded,
            predicted,
            client: pause(&timings[1]) + cost.client + cost.request.spread,
            server: cost.server + cost.response.spread,
            overhead,
            weight: 1.0 / f64::from(step.parallel.max(1)),
        };
        let Some((exchange, call)) = step.exchange().and_then(|e| Some((e, main_call(e)?))) else {
            if cost.trips > 0.0 {
                self.sessions.insert(step.conn(), Session { opening: sums, ..Session::default() });
            }
            return;
        };
        let fresh = self.session(step, call, sums);
        if cost.mars_trips() > 0.0 {
            self.mars += Sums { trips: cost.mars_trips(), ..sums };
        }
        if let Some(habit) = habit(step, call) {
            self.habits[habit as usize] += sums;
        }
        self.in_loop(step, exchange, call, sums, fresh);
    }

    /// Returns whether this is the first statement of its connection.
    fn session(&mut self, step: &Step, call: &Call, sums: Sums) -> bool {
        if self.settled == Some(step.conn()) {
            return false;
        }
        let Some(session) = self.sessions.get_mut(&step.conn()) else { return false };
        if !is_statement(call.kind) {
            if session.statements == 0 && step.looped.is_none() {
                session.opening += Sums { steps: 0.0, weight: 0.0, ..sums };
            }
            return false;
        }
        session.statements += 1;
        let first = session.statements == 1;
        if first {
            session.driver = Driver::of(&step.peer, call);
        }
        if session.statements > SHORT_LIVED {
            self.sessions.remove(&step.conn());
            self.settled = Some(step.conn());
        }
        first
    }

    fn in_loop(&mut self, step: &Step, exchange: &Exchange, call: &Call, sums: Sums, fresh: bool) {
        let Some(place) = step.looped else { return };
        if self.loops.len() <= place.id as usize {
            self.loops.resize_with(place.id as usize + 1, LoopSums::default);
        }
        let tally = &mut self.loops[place.id as usize];
        if tally.phases.is_empty() {
            (tally.application, tally.driver) =
                (step.peer.application.clone(), Driver::of(&step.peer, call));
        }
        if tally.phases.len() <= usize::from(place.phase) {
            tally.phases.resize(usize::from(place.phase) + 1, Phase::default());
        }
        let phase = &mut tally.phases[usize::from(place.phase)];
        phase.count += 1;
        phase.calls += exchange.calls.iter().filter(|call| is_statement(call.kind)).count() as u64;
        phase.rows = phase.rows.saturating_add(exchange.rows);
        phase.rows_affected = phase.rows_affected.saturating_add(exchange.rows_affected);
        phase.outputs += u64::from(call.outputs > 0);
        phase.repeats += u64::from(place.repeat);
        tally.all += sums;
        if place.repeat && is_statement(call.kind) {
            tally.repeats += sums;
        }
        tally.runs += u64::from(place.first);
        tally.commits += u64::from(exchange.commits);
        tally.possible_commits += u64::from(exchange.possible_commits);
        tally.transaction_trips +=
            u64::from(matches!(call.kind, CallKind::Begin | CallKind::Commit));
        tally.fresh += u64::from(fresh);
        tally.handovers +=
            u64::from(step.lead == Lead::Work && matches!(step.wait.cue, Cue::End(_)));
    }

    pub fn close(&mut self, step: &Step) {
        let Some(session) = self.sessions.remove(&step.conn()).filter(|s| s.statements > 0) else {
            return;
        };
        let application = &step.peer.application;
        if self.churn.len() < MAX_APPLICATIONS || self.churn.contains_key(application) {
            let new = || Churn { driver: session.driver, ..Churn::default() };
            let churn = self.churn.entry(application.clone()).or_insert_with(new);
            churn.connections += 1;
            churn.logins += session.opening;
        }
    }
}

fn habit(step: &Step, call: &Call) -> Option<Habit> {
    match call.kind {
        CallKind::Prepare | CallKind::Unprepare => Some(Habit::Prepare),
        CallKind::Metadata => Some(Habit::Describe),
        CallKind::Settings => Some(Habit::Settings),
        CallKind::Attention => Some(Habit::Attention),
        // Unless it is all that a loop does, a bare `SELECT 1` is a pool testing its connection.
        _ if call.pattern.len() <= 9 && is_pool_check(&call.pattern) => {
            step.looped.is_none_or(|place| place.phase > 0).then_some(Habit::PoolCheck)
        }
        _ => None,
    }
}

fn is_pool_check(pattern: &str) -> bool {
    pattern.trim_end_matches(';').eq_ignore_ascii_case("SELECT ?")
}
