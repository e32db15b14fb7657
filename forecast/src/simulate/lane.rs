//! One scenario's run: an executor for each application, against one simulated link and server.

use std::collections::VecDeque;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;
use sqlhop_workload::executor::{
    Agenda, Borrows, Cause, Cue, Entry, Executor, Start, StepId, Turn, Wait,
};
use sqlhop_workload::{Application, Pool, Reading, Workload};

use super::leg::Leg;
use super::path::{Path, Wires};
use super::scenario::{Edge, Scenario};
use super::server::{Contention, Server, Visit};
use super::shelf::{Reader, Shared, Shelf};
use super::stage::{Run, Stage, TURN, Watcher};
use super::timeouts::{Timeouts, Waiter};
use super::timing::Timing;

/// An executor is fed no further ahead than this many legs. One that waits for an earlier leg
/// still starts when it should, though the server hears of it late.
const MAX_AHEAD: u64 = 1 << 15;
/// A request's ticket at the server has its application below this bit, and its leg above.
const APPLICATION_BITS: u32 = 24;
/// A scenario that holds more legs than this is building up a queue. It keeps its turn, so that a
/// thread has one such queue in memory at a time.
const BACKLOG: usize = 1 << 13;

/// One application's side of a run.
struct Client<'a> {
    /// Its place among all of the workload's applications.
    number: usize,
    application: &'a Application,
    path: Path<'a>,
    candidate: usize,
    reading: Reading,
    unread: Reader<'a>,
    ahead: u64,
    executor: Executor,
    timeouts: Timeouts,
    /// The legs from `first` on that have been admitted.
    flights: VecDeque<Flight>,
    first: StepId,
    /// How many of them are at the server.
    visiting: usize,
    /// For live replay, numbers the connections' streams.
    streams: HashMap<(u64, u16), u32>,
    /// When it starts, if another's end decides that; and when it has last had an answer.
    begins: Option<Nanos>,
    finish: Nanos,
    /// The time for which it is in [`Lane::due`].
    due: Option<Nanos>,
}

struct Flight {
    leg: Shared,
    timing: Timing,
    cause: Cause,
    /// What it waited for a new connection to log in.
    login_time: f64,
    has_ended: bool,
}

pub(super) struct Lane<'a, W> {
    workload: &'a Workload,
    scenario: &'a Scenario,
    clients: Vec<Client<'a>>,
    due: Agenda<(Nanos, usize)>,
    server: Server<'a>,
    wires: Wires,
    watcher: &'a mut W,
}

impl<'a, W: Watcher> Lane<'a, W> {
    pub fn new(
        stage: Stage<'a>,
        shelf: &'a Shelf<'a>,
        scenario: &'a Scenario,
        watcher: &'a mut W,
    ) -> Self {
        let Stage { workload, tunings, cast, .. } = stage;
        let each = workload.applications.iter().zip(tunings);
        let may_meet = each.filter(|(it, _)| !it.model.sharing.hidden_locks.is_empty());
        let readings = may_meet.map(|(_, tuning)| tuning.under(scenario).1);
        let reading = readings.max_by_key(|&reading| reading as u8);
        let reading = reading.unwrap_or(Reading::ALL[scenario.edge as usize]);
        let mut lane = Self {
            workload,
            scenario,
            clients: cast
                .iter()
                .map(|&number| Client::new(stage, shelf, number, scenario))
                .collect(),
            due: Agenda::default(),
            server: Server::new(
                reading,
                workload.capture.server.cores(),
                &workload.capture.server.names,
            ),
            wires: Wires::default(),
            watcher,
        };
        for at in 0..lane.clients.len() {
            if lane.clients[at].application.follows.is_none() {
                lane.reschedule(at);
            }
        }
        lane
    }

    /// Sends [`TURN`] legs. False if the run ends first.
    fn advance(&mut self) -> bool {
        let mut sent = 0;
        while sent < TURN {
            let served = self.server.next_event();
            let due = self.due.peek();
            if let Some((time, at)) = due.filter(|due| served.is_none_or(|served| due.0 < served)) {
                self.due.pop();
                if self.clients[at].due.take_if(|due| *due == time).is_none() {
                    continue;
                }
                if let Some(start) = self.clients[at].executor.pop(time) {
                    self.send(at, start);
                    sent += 1;
                }
                self.reschedule(at);
            } else if let Some(time) = served {
                let Some(served) = self.server.pop(time) else { continue };
                let at = (served.ticket % (1 << APPLICATION_BITS)) as usize;
                self.answer(at, served.ticket >> APPLICATION_BITS, served.at, served.lock_wait);
                self.reschedule(at);
            } else if !self.server.unblock() {
                return false;
            }
        }
        true
    }

    /// Puts a client in line for whatever it does next.
    fn reschedule(&mut self, at: usize) {
        let client = &mut self.clients[at];
        while client.executor.next_event().is_none() && client.visiting == 0 {
            if !client.executor.unblock() && !client.admit() {
                return self.start_followers(at);
            }
        }
        if let Some(next) = client.executor.next_event().filter(|&next| client.due != Some(next)) {
            client.due = Some(next);
            self.due.push((next, at));
        }
    }

    /// The next lines of a script.
    fn start_followers(&mut self, done: usize) {
        let Client { number, finish, .. } = self.clients[done];
        for at in 0..self.clients.len() {
            let client = &mut self.clients[at];
            if let Some((_, pause)) = client.application.follows.filter(|it| it.0 == number)
                && client.begins.is_none()
            {
                client.begins = Some(finish.saturating_add(pause));
                self.reschedule(at);
            }
        }
    }

    fn send(&mut self, at: usize, start: Start) {
        let client = &mut self.clients[at];
        while client.first + (client.flights.len() as u64) <= start.id + client.ahead
            && client.admit()
        {}
        let Flight { leg, timing, cause, login_time, .. } =
            &mut client.flights[(start.id - client.first) as usize];
        let leg: &Leg = leg;
        *cause = start.cause;
        timing.start = start.ready as f64;
        timing.pool_wait = start.at.saturating_sub(start.ready) as f32;
        // Whether a pool that grows makes its caller wait for the login depends on the pool. Those
        // that close what is idle do.
        let pool = leg.checkout.map(|checkout| client.application.pools[checkout.pool as usize]);
        let grown = pool.filter(|pool| start.made.is_some_and(|made| made > pool.kept()));
        let waits = |pool: &Pool| self.scenario.edge == Edge::High || pool.idle.is_some();
        let pays = grown.filter(|pool| waits(pool) && leg.logins == 0);
        let login =
            pays.map_or(0.0, |pool| pool.login_trips * client.path.settings(leg).rtt as f64);
        let sent = start.at.saturating_add(login as Nanos);

        if leg.locking.is_none() && self.workload.capture.server.cores().is_none() {
            let (end, free) = client.path.cross(&mut self.wires, leg, sent as f64);
            return self.end(at, start.id, end, free);
        }
        // The server is shown each request as if it had taken no time to get there.
        let [work, idle] = client.path.at_server(leg);
        *login_time = login;
        client.visiting += 1;
        let visit = Visit {
            ticket: start.id << APPLICATION_BITS | at as u64,
            step: leg.number,
            application: client.number as u32,
            at: start.at,
            work: work as Nanos,
            idle: idle as Nanos,
            gives_up: client.application.candidates[client.candidate].is_open(),
        };
        self.server.arrive(visit, leg.locking.as_deref(), client.path.changes);
    }

    /// The server has answered at `time`, so the leg ends as if it had been sent that much later.
    fn answer(&mut self, at: usize, id: StepId, time: Nanos, lock_wait: Nanos) {
        let client = &mut self.clients[at];
        client.visiting -= 1;
        let Flight { leg, timing, login_time, .. } =
            &mut client.flights[(id - client.first) as usize];
        let [work, idle] = client.path.at_server(leg);
        let login = *login_time;
        timing.lock_wait = lock_wait as f32;
        let (end, free) =
            client.path.cross(&mut self.wires, leg, time as f64 - work - idle + login);
        self.end(at, id, end, free);
    }

    /// `free` is when the pause after it is taken to begin.
    fn end(&mut self, at: usize, id: StepId, end: f64, free: f64) {
        let client = &mut self.clients[at];
        let timeouts = client.timeouts(id);
        let (end, free) = (end + timeouts, free + timeouts);
        let flight = &mut client.flights[(id - client.first) as usize];
        flight.timing.end = end;
        flight.timing.pauses = client.path.pauses(&flight.leg) as f32;
        flight.has_ended = true;
        if flight.leg.shuts {
            self.wires.close(flight.leg.connection);
        } else {
            client.finish = client.finish.max(end as Nanos);
        }
        self.watcher.ended(at, &flight.leg, &flight.timing);
        client.executor.end(id, free as Nanos);
        while let Some(flight) = client.flights.front().filter(|flight| flight.has_ended) {
            self.watcher.retired(at, &flight.leg, &flight.timing, flight.cause);
            client.flights.pop_front();
            client.first += 1;
        }
    }
}

impl<W: Watcher> Run for Lane<'_, W> {
    fn take_turn(&mut self) -> bool {
        while self.advance() {
            if self.clients.iter().map(|client| client.flights.len()).sum::<usize>() <= BACKLOG {
                return true;
            }
        }
        false
    }

    fn finish(self: Box<Self>) -> Contention {
        self.server.finish()
    }
}

impl<'a> Client<'a> {
    fn new(stage: Stage<'a>, shelf: &'a Shelf<'a>, number: usize, scenario: &'a Scenario) -> Self {
        let application = &stage.workload.applications[number];
        let track = &stage.course.tracks[number];
        let path = stage.path(number, scenario);
        let (candidate, reading) = path.tuning.under(scenario);
        Self {
            number,
            application,
            path,
            candidate,
            reading,
            unread: shelf.reader(number),
            ahead: track.reach.min(MAX_AHEAD),
            executor: Executor::new(track.reach),
            timeouts: Timeouts::default(),
            flights: VecDeque::new(),
            first: 0,
            visiting: 0,
            streams: HashMap::default(),
            begins: None,
            finish: 0,
            due: None,
        }
    }

    /// Gives the executor the next leg, if there is one.
    fn admit(&mut self) -> bool {
        let Some(leg) = self.unread.next() else { return false };
        let scenario = self.path.scenario;
        let wait = Wait::under(&leg.waits, self.candidate);
        let mut pause = self.path.pause(&leg, wait);
        let timing =
            Timing { pause: if wait.follows_work() { pause } else { 0.0 }, ..Timing::default() };
        if let Some(begins) = self.begins.filter(|_| wait.cue == Cue::Start) {
            let first = self.application.during.map_or(leg.start, |[first, _]| first);
            pause = begins.saturating_add(leg.start.saturating_sub(first)) as f64;
        }
        let turn = if scenario.live { self.turn(&leg) } else { Turn::default() };
        self.executor.admit(Entry {
            turn: &turn,
            wait,
            pause: pause as Nanos,
            overtakes: !scenario.live,
            crew: 0,
            borrows: self.borrows(&leg),
            timed: true,
        });
        self.flights.push_back(Flight {
            leg,
            timing,
            cause: Cause::Clock,
            login_time: 0.0,
            has_ended: false,
        });
        true
    }

    /// What a leg waits for lost segments that only a time-out brings back.
    #[inline]
    fn timeouts(&mut self, id: StepId) -> f64 {
        let scenario = self.path.scenario;
        let Some(link) = scenario.link.as_ref().filter(|link| link.loss.is_some()) else {
            return 0.0;
        };
        let leg = &self.flights[(id - self.first) as usize].leg;
        let serves_pages = self.application.serves_pages();
        let waiter = if serves_pages { Waiter::Page } else { Waiter::Job(scenario.edge) };
        self.timeouts.wait(leg, self.path.trips_left(leg), link, waiter)
    }

    fn turn(&mut self, leg: &Leg) -> Turn {
        let next = self.streams.len() as u32;
        let stream = *self.streams.entry((leg.connection, leg.stream)).or_insert(next);
        Turn { stream, first: stream == next, ..Turn::default() }
    }

    fn borrows(&self, leg: &Leg) -> Option<Borrows> {
        let checkout = leg.checkout?;
        let pool = self.application.pools[checkout.pool as usize];
        let size = self.path.changes.and_then(|it| it.pool).or(pool.size.under(self.reading));
        let idle = pool.idle.filter(|_| self.reading != Reading::Low);
        let size = size.or(idle.map(|_| u32::MAX))?;
        Some(Borrows {
            pool: checkout.pool,
            size,
            idle: idle.unwrap_or(size),
            takes: checkout.takes,
            returns: checkout.returns,
        })
    }
}
