//! One run: the plan's steps, started on time, on one thread that waits for every socket.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use foldhash::HashMap;
use mio::{Events, Token, Waker};
use sqlhop_capture::file::Recorder;
use sqlhop_capture::record::{ConnId, LinkChange, LinkSettings, Nanos, Record, Timekeeping};
use sqlhop_net::client::Server;
use sqlhop_net::platform::{self, Poller};
use sqlhop_workload::executor::StepId;

use super::connection::{Connection, Context};
use super::feed::{Feed, Origin, Task, Work};
use super::job::Job;
use super::keys::LiveKeys;
use super::line::Network;
use super::schedule::{Due, Schedule, Slot};
use super::tally::{Skip, Tally};
use super::{Effort, Error, Lateness, Measured, Replay};

/// Steps that may be read ahead of their time. It bounds memory, and how far one connection can
/// get ahead of another.
const WINDOW: usize = 32_768;
/// Steps handed over at a time by the thread that reads the capture.
const HANDOVER: usize = 128;
/// How often time-outs are checked and progress is told.
const TICK: Nanos = 50_000_000;
const WAKER: Token = Token(usize::MAX - 1);

type Handover = Result<Vec<(Slot, Work)>, io::Error>;

impl Replay {
    /// Sends the capture through `link`. `go_on` hears of the progress, and stops the run by
    /// returning false.
    pub fn run(
        &self,
        server: &Arc<Server>,
        records: impl Iterator<Item = Record> + Send,
        link: LinkSettings,
        recorder: Option<&Recorder>,
        go_on: impl FnMut(Effort) -> bool,
    ) -> Result<Measured, Error> {
        platform::raise_file_limit();
        let poller = Poller::new().map_err(Error::Poll)?;
        let waker = Waker::new(poller.registry(), WAKER).map_err(Error::Poll)?;
        let registry = poller.registry().try_clone().map_err(Error::Poll)?;
        let (sender, steps) = mpsc::sync_channel::<Handover>(8);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut feed =
                    Feed::new(&self.workload, records, &self.options, Some(&self.survey));
                loop {
                    let handover: Handover = feed.by_ref().take(HANDOVER).collect();
                    let last = handover.as_ref().map_or(true, |steps| steps.len() < HANDOVER);
                    if sender.send(handover).is_err() || last {
                        break;
                    }
                    let _ = waker.wake();
                }
                drop(sender);
                let _ = waker.wake();
            });
            let mut network = Network::new(server.clone(), link, registry);
            network
                .records
                .push(Record::Link(Box::new(LinkChange { link, ..LinkChange::default() })));
            let engine = Engine {
                replay: self,
                recorder,
                poller,
                steps: Some(steps),
                schedule: Schedule::new(),
                tokens: HashMap::default(),
                connections: HashMap::default(),
                opened: 0,
                timers: BinaryHeap::new(),
                efforts: HashMap::default(),
                unfinished: 0,
                done: Effort::default(),
                start: None,
                end: 0,
                lateness: Lateness::default(),
                cx: Context {
                    network,
                    tally: Tally::default(),
                    keys: LiveKeys::default(),
                    timeout: self.options.timeout,
                    pause_scale: self.options.changes.pause_scale,
                    ended: Vec::new(),
                    waited: 0,
                    first_failure: None,
                },
            };
            engine.run(go_on)
        })
    }
}

struct Engine<'a> {
    replay: &'a Replay,
    recorder: Option<&'a Recorder>,
    poller: Poller,
    /// `None` once the capture has been read.
    steps: Option<Receiver<Handover>>,
    schedule: Schedule<Work>,
    tokens: HashMap<ConnId, Token>,
    connections: HashMap<Token, Connection>,
    opened: usize,
    timers: BinaryHeap<Reverse<(Nanos, Token)>>,
    /// Of the steps that connections hold.
    efforts: HashMap<StepId, Effort>,
    /// Steps that have something to send. The run does not wait for the pauses before closes.
    unfinished: usize,
    done: Effort,
    /// When the first step began: on the network's clock, and on the plan's.
    start: Option<(Nanos, Nanos)>,
    end: Nanos,
    lateness: Lateness,
    cx: Context,
}

impl Engine<'_> {
    fn run(mut self, mut go_on: impl FnMut(Effort) -> bool) -> Result<Measured, Error> {
        let mut events = Events::with_capacity(1024);
        let (mut tick, mut interrupted) = (0, false);
        loop {
            let admitted = self.admit()?;
            let now = self.cx.network.now();
            while let Some(&Reverse((at, token))) = self.timers.peek().filter(|t| t.0.0 <= now) {
                self.timers.pop();
                let connection = self.connections.get_mut(&token);
                if connection.is_some_and(|c| c.armed.take_if(|armed| *armed == at).is_some()) {
                    self.drive(token)?;
                }
            }
            if now >= tick {
                tick = now + TICK;
                interrupted = !go_on(self.done);
                self.check_time(now)?;
            }
            self.dispatch()?;
            self.hand_over_records();
            if interrupted || self.steps.is_none() && self.unfinished == 0 {
                break;
            }

            let step = self.schedule.executor.next_event().and_then(|due| self.network_time(due));
            let due = step.into_iter().chain(self.timers.peek().map(|timer| timer.0.0)).min();
            let network = &self.cx.network;
            match due.filter(|&due| due < tick + TICK) {
                _ if admitted => self.poller.doze(&mut events, Some(Duration::ZERO)),
                Some(due) => self.poller.wait(&mut events, Some(network.instant(due))),
                None => self.poller.listen(&mut events, Some(Duration::from_nanos(TICK))),
            }
            .map_err(Error::Poll)?;
            for event in &events {
                if let Some(connection) = self.connections.get_mut(&event.token()) {
                    connection.notice(event);
                    self.drive(event.token())?;
                    self.dispatch()?;
                }
            }
        }
        Ok(self.finish(interrupted))
    }

    /// Takes more of the plan if there is room, and says whether it did.
    fn admit(&mut self) -> Result<bool, Error> {
        let Some(steps) = self.steps.as_ref().filter(|_| self.schedule.executor.open() < WINDOW)
        else {
            return Ok(false);
        };
        let handover = match steps.try_recv() {
            Ok(handover) => handover.map_err(Error::Spool)?,
            Err(TryRecvError::Empty) => return Ok(false),
            Err(TryRecvError::Disconnected) => {
                self.steps = None;
                return Ok(false);
            }
        };
        for (slot, work) in handover {
            if let Task::Send { origin, .. } = &work.task {
                self.unfinished += 1;
                // The application had it open already, so its login is no part of the run.
                if origin.already_open && self.start.is_none() {
                    let token = self.connect(origin);
                    self.drive(token)?;
                }
            }
            self.schedule.admit(slot, work);
        }
        Ok(true)
    }

    fn dispatch(&mut self) -> Result<(), Error> {
        loop {
            while let Some((id, at)) = self.cx.ended.pop() {
                self.end = self.end.max(at);
                self.unfinished -= 1;
                self.done += self.efforts.remove(&id).unwrap_or_default();
                self.schedule.executor.end(id, self.plan_time(at));
            }
            let now = self.cx.network.now();
            if self.start.is_none() {
                if let Some(due) = self.schedule.pop_untimed() {
                    self.begin(due, now)?;
                    continue;
                }
                let read = self.steps.is_none() || self.schedule.executor.open() >= WINDOW;
                if !read || self.connections.values().any(Connection::is_logging_in) {
                    return Ok(());
                }
                self.start = Some((now, self.schedule.executor.next_event().unwrap_or(0)));
            }
            let read = self.steps.is_none() || self.schedule.executor.open() >= WINDOW;
            match self.schedule.pop(self.plan_time(now)) {
                Some(due) => self.begin(due, now)?,
                None if read && self.schedule.unblock() => {}
                None => return Ok(()),
            }
        }
    }

    fn begin(&mut self, Due { id, at, work }: Due<Work>, now: Nanos) -> Result<(), Error> {
        let mut lasts = 0;
        match work.task {
            Task::Send { origin, job } => {
                self.lateness.add(self.plan_time(now).saturating_sub(at), 0);
                let token = self.connect(&origin);
                self.give(token, id, job);
                self.efforts.insert(id, work.effort);
                return self.drive(token);
            }
            Task::Pass(time) => lasts = time,
            Task::Skip(skipped) => {
                skipped.into_iter().for_each(|(part, why)| self.cx.tally.skip(&part, why));
            }
            Task::Close(conn) => {
                let token = self.tokens.remove(&conn);
                if let Some(connection) = token.and_then(|token| self.connections.remove(&token)) {
                    connection.close(&mut self.cx);
                }
            }
        }
        self.done += work.effort;
        self.schedule.executor.end(id, at.saturating_add(lasts));
        Ok(())
    }

    fn give(&mut self, token: Token, id: StepId, job: Job) {
        if let Some(connection) = self.connections.get_mut(&token) {
            connection.add(id, job);
        }
    }

    fn connect(&mut self, origin: &Origin) -> Token {
        *self.tokens.entry(origin.conn).or_insert_with(|| {
            self.opened += 1;
            let token = Token(self.opened);
            self.connections.insert(token, Connection::open(origin, token, &mut self.cx));
            token
        })
    }

    fn drive(&mut self, token: Token) -> Result<(), Error> {
        let Some(connection) = self.connections.get_mut(&token) else { return Ok(()) };
        connection.drive(&mut self.cx).map_err(Error::Spool)?;
        // A connection that is due at once goes behind the others, and behind the sockets' events.
        let network = &self.cx.network;
        if let Some(due) = connection.next_due(network).map(|due| due.max(network.now()))
            && connection.armed.is_none_or(|armed| due < armed)
        {
            connection.armed = Some(due);
            self.timers.push(Reverse((due, token)));
        }
        Ok(())
    }

    fn check_time(&mut self, now: Nanos) -> Result<(), Error> {
        let connections = self.connections.iter_mut();
        let overdue =
            connections.filter_map(|(t, c)| c.check_time(now, &mut self.cx).then_some(*t));
        overdue.collect::<Vec<_>>().into_iter().try_for_each(|token| self.drive(token))
    }

    fn plan_time(&self, at: Nanos) -> Nanos {
        let (network, plan) = self.start.unwrap_or_default();
        at.saturating_sub(network).saturating_add(plan)
    }

    fn network_time(&self, at: Nanos) -> Option<Nanos> {
        self.start.map(|(network, plan)| at.saturating_sub(plan).saturating_add(network))
    }

    fn hand_over_records(&mut self) {
        match self.recorder {
            Some(recorder) => recorder.submit(&mut self.cx.network.records),
            None => self.cx.network.records.clear(),
        }
    }

    fn finish(mut self, interrupted: bool) -> Measured {
        let now = self.cx.network.now();
        self.connections.drain().for_each(|(_, connection)| connection.close(&mut self.cx));
        let link = std::mem::take(&mut self.cx.network.lateness);
        if link.asked > 0 {
            let Lateness { count: deliveries, asked, total: late, worst: late_max, .. } = link;
            let (at, late_p99) = (self.cx.network.now(), link.p99());
            let kept =
                Timekeeping { at, deliveries, asked, late, late_max, late_p99, stalls: None };
            self.cx.network.records.push(Record::Timekeeping(Box::new(kept)));
        }
        self.hand_over_records();

        let Context { mut tally, waited, first_failure, .. } = self.cx;
        let unreached = self.replay.survey.effort.requests.saturating_sub(tally.recorded());
        if interrupted && unreached > 0 {
            *tally.skipped.entry(Skip::Interrupted).or_default() += unreached;
        }
        let end = if interrupted { now } else { self.end };
        Measured {
            span: self.start.map_or(0, |(start, _)| end.saturating_sub(start)),
            waited,
            interrupted,
            tally,
            first_failure,
            steps: self.lateness,
            link,
        }
    }
}
