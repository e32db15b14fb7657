//! The one reading of a capture: records become steps, and all else that is wanted of them is summed.

use foldhash::HashMap;
use sqlhop_capture::record::{
    CallKind, ConnId, Exchange, Fidelity, Gap, Handles, LinkChange, LinkSettings, Login, Mark,
    Nanos, Opened, Outcome, Record, RequestKind, Reset, Text, Timekeeping,
};

use super::cost::Pricer;
use super::part::Parts;
use super::peer::Peers;
use super::statement::Statements;
use super::step::{Request, Step, StepKind};
use super::store::Store;
use super::{Peer, Tables};
use crate::census::{Census, Coverage};
use crate::flush::Flushes;
use crate::loops::main_call;
use crate::options::Options;
use crate::patterns::{IDLE, Profile, Split, Splitter};
use crate::rough;
use crate::server::Observer;

/// Marks, gaps and changes of link are each listed up to this many.
pub const MAX_EVENTS: usize = 10_000;
/// Names past this many share one application.
const MAX_NAMES: usize = 1024;
/// The steps of a sweep that are kept apart. Later ones go with the last.
const MAX_RECORDINGS: usize = 32;

/// What a capture holds besides its connections.
#[derive(Clone, Debug, Default)]
pub struct Events {
    pub marks: Vec<Mark>,
    pub gaps: Vec<Gap>,
    pub links: Vec<LinkChange>,
    /// All such records, summed; the percentile and the maximum are the worst of them.
    pub timekeeping: Timekeeping,
    /// Bytes that a packet capture lacked.
    pub missing_bytes: u64,
}

/// A whole capture, or one step of a sweep.
#[derive(Default)]
pub(crate) struct Recording {
    /// What the sweep added to each round trip.
    pub swept_rtt: Nanos,
    /// When the first step that anybody waited for began.
    pub first_start: Option<Nanos>,
    pub parts: Parts,
    pub profile: Profile,
    pub census: Census,
    /// By peer: its chosen connections, and what they show and hide.
    pub peers: HashMap<u32, (u64, Coverage)>,
}

/// Numbers the records that make steps. Live replay counts again, to find each step's record.
#[derive(Default)]
pub(crate) struct Numbers(u64);

pub(crate) struct Intake<'a> {
    pub events: Events,
    pub recordings: Vec<Recording>,
    pub observer: Observer,
    pub flushes: Flushes,
    pub rough: rough::Collector,
    /// By peer.
    pub requests: Vec<u64>,
    /// For live replay: by number, the requests that took longer than [`IDLE`].
    pub slow: HashMap<u64, Exchange>,
    options: &'a Options,
    store: Store,
    numbers: Numbers,
    splitter: Splitter,
    peers: Peers,
    /// By peer, whether the filters choose it.
    chosen: Vec<bool>,
    names: foldhash::HashSet<Text>,
    statements: Statements,
    opening: HashMap<ConnId, Box<Opened>>,
    connections: HashMap<ConnId, Connection>,
    links: Vec<LinkSettings>,
    /// By capture: the link in force, since when, and the one before it.
    in_force: HashMap<usize, (u32, Nanos, u32)>,
}

struct Connection {
    opened: Box<Opened>,
    login: Option<Box<Login>>,
    peer: u32,
    pricer: Pricer,
    last_end: Nanos,
    /// The recording that has counted it.
    counted_in: Option<usize>,
}

impl Events {
    pub fn is_a_sweep(&self) -> bool {
        self.links.iter().any(|change| change.swept)
    }
}

impl Numbers {
    /// The number of the step that `record` makes. The one below is for its connection's
    /// appearance, where no login came first.
    pub fn of(&mut self, record: &Record) -> u64 {
        if matches!(record, Record::Login(_) | Record::End(_) | Record::Closed(_)) {
            self.0 += 2;
        }
        self.0
    }
}

impl<'a> Intake<'a> {
    pub fn new(options: &'a Options, store: &Store) -> Self {
        Self {
            events: Events::default(),
            recordings: vec![Recording::default()],
            observer: Observer::new(store),
            flushes: Flushes::default(),
            rough: rough::Collector::new(options.idle_timeout),
            requests: Vec::new(),
            slow: HashMap::default(),
            options,
            store: store.fresh(),
            numbers: Numbers::default(),
            splitter: Splitter::default(),
            peers: Peers::default(),
            chosen: Vec::new(),
            names: Default::default(),
            statements: Statements::default(),
            opening: HashMap::default(),
            connections: HashMap::default(),
            links: vec![LinkSettings::default()],
            in_force: HashMap::default(),
        }
    }

    /// Takes the capture's next record.
    pub fn add(&mut self, record: &Record) {
        let number = self.numbers.of(record);
        let split = self.splitter.split(record).unwrap_or_default();
        let mut peer = 0;
        match record {
            Record::End(exchange) => {
                self.connect(exchange.conn, number - 1, exchange.client.request_start, None);
                peer = self.request(exchange, number, split);
            }
            Record::Opened(opened) if !self.connections.contains_key(&opened.conn) => {
                self.opening.entry(opened.conn).or_insert_with(|| opened.clone());
            }
            Record::Login(login) => {
                self.connect(login.conn, number, login.end, Some((login, split)));
                peer = self.connections[&login.conn].peer;
            }
            Record::Closed(closed) => {
                let missing = &mut self.events.missing_bytes;
                *missing = missing.saturating_add(closed.missing_bytes);
                if self.opening.contains_key(&closed.conn) {
                    self.connect(closed.conn, number - 1, closed.at, None);
                }
                peer = self.close(closed.conn, number, closed.at);
            }
            Record::Link(change) => self.change_link(change),
            Record::Mark(mark) => keep(&mut self.events.marks, mark),
            Record::Gap(gap) => keep(&mut self.events.gaps, gap),
            Record::Timekeeping(more) => {
                let sum = &mut self.events.timekeeping;
                sum.deliveries = sum.deliveries.saturating_add(more.deliveries);
                sum.asked = sum.asked.saturating_add(more.asked);
                sum.late = sum.late.saturating_add(more.late);
                sum.late_p99 = sum.late_p99.max(more.late_p99);
                sum.late_max = sum.late_max.max(more.late_max);
            }
            _ => {}
        }
        self.observer.add(record, number, peer);
        let is_step = matches!(record, Record::Login(_) | Record::End(_) | Record::Closed(_));
        let is_chosen = is_step
            && self.chosen.get(peer as usize) == Some(&true)
            && self.options.filter.chooses_time(record.at(), &self.events.marks);
        self.rough.add(record, is_chosen.then_some(peer));
    }

    /// Connections that were opened and then said nothing still count.
    pub fn finish(&mut self) -> Tables {
        let mut silent: Vec<_> = self.opening.values().map(|it| (it.conn, it.at)).collect();
        silent.sort_unstable();
        for (conn, at) in silent {
            self.connect(conn, 0, at, None);
        }
        Tables {
            peers: std::mem::take(&mut self.peers.all),
            statements: std::mem::take(&mut self.statements.all),
            links: std::mem::take(&mut self.links),
        }
    }

    fn change_link(&mut self, change: &LinkChange) {
        let before = self.link(change.source, change.at);
        if self.links.len() <= MAX_EVENTS && !self.links.contains(&change.link) {
            self.links.push(change.link);
        }
        let now = self.links.iter().position(|link| *link == change.link).unwrap_or(0);
        self.in_force.insert(change.source, (now as u32, change.at, before));
        if change.swept && !self.options.live && self.recordings.len() < MAX_RECORDINGS {
            self.recordings.push(Recording { swept_rtt: change.link.rtt, ..Recording::default() });
        }
        keep(&mut self.events.links, change);
    }

    fn link(&self, source: usize, at: Nanos) -> u32 {
        let Some(&(now, since, before)) = self.in_force.get(&source) else { return 0 };
        if at >= since { now } else { before }
    }

    /// Makes the connection known, if it is not yet.
    fn connect(&mut self, conn: ConnId, number: u64, at: Nanos, login: Option<(&Login, Split)>) {
        if self.connections.contains_key(&conn) {
            return;
        }
        // Its opening may have been lost in a gap.
        let lost = || Box::new(Opened { conn, at, midway: true, ..Opened::default() });
        let opened = self.opening.remove(&conn).unwrap_or_else(lost);
        let (login, split) = login.unzip();
        let peer = self.peer(&opened, login);
        let pricer = Pricer::new(&opened, self.options.baseline_rtt);
        let mut step = Step { number, kind: StepKind::Appear, start: at, ..Step::default() };
        step.link = self.link(conn.source(), opened.at);
        if let Some(login) = login.filter(|login| !login.restated) {
            step.kind = StepKind::Login;
            step.start = opened.at;
            step.pause = self.splitter.latest_pause();
            step.duration = login.end.saturating_sub(opened.at);
            let link = &self.links[step.link as usize];
            step.cost = pricer.login(&opened, login, split.unwrap_or_default(), link);
        }
        let login = login.cloned().map(Box::new);
        let connection = Connection { opened, login, peer, pricer, last_end: 0, counted_in: None };
        self.connections.insert(conn, connection);
        if self.push(conn, step)
            && let Some(connection) = self.connections.get(&conn)
            && let Some((login, recording)) =
                connection.login.as_ref().zip(self.recordings.last_mut())
        {
            recording.profile.add_login(login, connection.opened.at, split.unwrap_or_default());
        }
    }

    fn peer(&mut self, opened: &Opened, login: Option<&Login>) -> u32 {
        self.peers.number(opened, login, |who| {
            let name = self.options.naming.name(who);
            self.requests.push(0);
            self.chosen.push(self.options.filter.chooses_peer(who, &name));
            if self.names.len() < MAX_NAMES {
                self.names.insert(name.clone());
            }
            if self.names.contains(&name) { name } else { "(all others)".into() }
        })
    }

    /// Returns its peer.
    fn request(&mut self, exchange: &Exchange, number: u64, split: Split) -> u32 {
        let link = self.link(exchange.conn.source(), exchange.client.request_start);
        let Some(connection) = self.connections.get_mut(&exchange.conn) else { return 0 };
        let statement = self.statements.number(exchange);
        let listens = self.statements.all[statement as usize].listens;
        let settings = &self.links[link as usize];
        let (peer, path) = (connection.peer, connection.opened.path);
        let start = exchange.client.request_start.max(connection.opened.at);
        let step = Step {
            number,
            kind: if listens { StepKind::Listen } else { StepKind::Request },
            stream: exchange.stream,
            statement,
            link,
            start,
            duration: exchange.client.response_end.saturating_sub(start),
            cost: connection.pricer.request(exchange, connection.login.as_deref(), settings),
            pause: self.splitter.latest_pause(),
            request: request(exchange),
            windowed: connection.pricer.is_windowed(),
            ..Step::default()
        };
        let rtt = settings.rtt.saturating_add(path.rtt());
        self.flushes.add(exchange, path);
        self.requests[peer as usize] += 1;
        // A trace gives a request's text only as it ends.
        if self.options.live && step.duration > IDLE && !exchange.fidelity.has(Fidelity::TRACED) {
            self.slow.insert(number, exchange.clone());
        }
        if self.push(exchange.conn, step)
            && let Some(recording) = self.recordings.last_mut()
        {
            recording.profile.add_exchange(exchange, split, rtt);
            recording.census.exchange(exchange);
            recording.peers.entry(peer).or_default().1.exchange(exchange);
        }
        peer
    }

    /// Returns its peer.
    fn close(&mut self, conn: ConnId, number: u64, at: Nanos) -> u32 {
        let Some(connection) = self.connections.get(&conn) else { return 0 };
        // A close comes last on its connection, whatever a file claims.
        let start = at.max(connection.last_end);
        let windowed = connection.pricer.is_windowed();
        self.push(conn, Step { number, kind: StepKind::Close, start, windowed, ..Step::default() });
        self.connections.remove(&conn).map_or(0, |connection| connection.peer)
    }

    /// Completes and stores a step, and says whether the filters choose it.
    fn push(&mut self, conn: ConnId, mut step: Step) -> bool {
        let current = self.recordings.len() - 1;
        let recording = &mut self.recordings[current];
        let Some(connection) = self.connections.get_mut(&conn) else { return false };
        let Peer { application, .. } = &self.peers.all[connection.peer as usize];
        if matches!(step.kind, StepKind::Listen | StepKind::Close) {
            step.rest = step.start.saturating_sub(connection.last_end);
        }
        connection.last_end = connection.last_end.max(step.end());
        step.connection = conn.0;
        step.peer = connection.peer;
        step.selected = self.chosen[connection.peer as usize]
            && self.options.filter.chooses_time(step.start, &self.events.marks);
        if step.selected && step.kind != StepKind::Close && connection.counted_in != Some(current) {
            connection.counted_in = Some(current);
            let login = connection.login.as_deref();
            recording.profile.add_connection(step.start);
            recording.census.connection(&connection.opened, login);
            let (connections, coverage) = recording.peers.entry(connection.peer).or_default();
            *connections += 1;
            coverage.connection(&connection.opened, login);
        }
        if step.kind.is_work() {
            recording.first_start = recording.first_start.into_iter().chain([step.start]).min();
        }
        let selected = step.selected;
        recording.parts.push(application, step, &self.store);
        selected
    }
}

fn request(exchange: &Exchange) -> Request {
    let calls = || exchange.calls.iter();
    let ends = |kind| matches!(kind, CallKind::Commit | CallKind::Rollback);
    let first = |handles: &mut dyn Iterator<Item = Handles>| {
        handles.fold([0, 0], |[prepared, cursor], next| {
            let or = |known: i32, next: i32| if known == 0 { next } else { known };
            [or(prepared, next.prepared), or(cursor, next.cursor)]
        })
    };
    // A handle that is only released is not needed: a batch sends that call as `sp_executesql`.
    let mut needed = calls().map(|call| match call.kind {
        CallKind::PrepareExecute | CallKind::Unprepare => Handles { prepared: 0, ..call.uses },
        _ => call.uses,
    });
    Request {
        resets: exchange.reset != Reset::No,
        keeps_transaction: exchange.reset == Reset::KeepTransaction,
        in_transaction: [exchange.in_transaction, exchange.in_transaction_after],
        ends_transaction: !exchange.in_transaction_after
            || exchange.commits > 0
            || calls().any(|call| ends(call.kind)),
        cancelled: exchange.outcome != Outcome::Complete || exchange.kind == RequestKind::Attention,
        failed: exchange.errors > 0,
        rows: exchange.rows,
        rows_affected: exchange.rows_affected,
        values: main_call(exchange).map_or(0, |call| (call.values ^ call.values >> 32) as u32),
        text_bytes: calls().map(|call| call.request_bytes).fold(0, u64::saturating_add),
        needs: first(&mut needed),
        issued: first(&mut calls().map(|call| call.issued)),
    }
}

fn keep<T: Clone>(list: &mut Vec<T>, item: &T) {
    if list.len() < MAX_EVENTS {
        list.push(item.clone());
    }
}
