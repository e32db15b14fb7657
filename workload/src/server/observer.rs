//! Takes a capture's records as they are read.

use foldhash::HashMap;
use sqlhop_capture::record::{ConnId, Exchange, Login, Nanos, Record, Text};
use sqlhop_sql::{Lexer, linked_servers};

use super::claims::Claims;
use super::cores;
use super::evidence::Evidence;
use super::findings::{Findings, Notes, Sharing, name_once};
use super::holds::Holds;
use super::journal::{Journal, Request};
use super::sessions::{Moment, Registers, Session};
use crate::table::Store;

/// Azure SQL Database and Babelfish give this version, and both read from snapshots by default.
/// SQL Server 2014 is 12.0 too, but has had a later build since its first update.
const SNAPSHOT_VERSION: &str = " 12.0.2000";
/// Patterns that are remembered. Any more are read each time, and count as one statement.
const MAX_PATTERNS: usize = 1 << 16;

/// What the user says of the server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Given {
    /// Whether a read under READ COMMITTED will wait for a row that another transaction has written.
    pub reads_blocked: Option<bool>,
    pub cores: Option<u32>,
}

/// Gathers what a recording shows of its server, for all applications together.
pub struct Observer {
    sessions: HashMap<ConnId, Session>,
    registers: Registers,
    journal: Journal,
    scratch: Store,
    patterns: HashMap<u64, Pattern>,
    peers: Vec<Peer>,
    /// The coarsest step of any trace's clock.
    tick: Nanos,
    /// Whether every login that gave a version gave [`SNAPSHOT_VERSION`].
    snapshots: Option<bool>,
}

#[derive(Clone)]
struct Pattern {
    /// As [`Request::pattern`].
    number: Option<u32>,
    linked_servers: Vec<Text>,
}

#[derive(Clone, Default)]
struct Peer {
    requests: u64,
    /// That of its last request.
    database: u32,
    linked_servers: Vec<Text>,
}

impl Observer {
    /// What it must remember of every request goes to `scratch`.
    pub fn new(scratch: &Store) -> Self {
        Self {
            sessions: HashMap::default(),
            registers: Registers::new(scratch),
            journal: Journal::new(scratch),
            scratch: scratch.clone(),
            patterns: HashMap::default(),
            peers: Vec::new(),
            tick: 0,
            snapshots: None,
        }
    }

    /// Takes every record, in the capture's order. For an exchange or a close, `step` is the number
    /// of its step, and `peer` that of its connection's identity. Steps' numbers are even, and rise.
    pub fn add(&mut self, record: &Record, step: u64, peer: u32) {
        match record {
            Record::Opened(opened) => {
                self.tick = self.tick.max(opened.traced.map_or(0, |traced| traced.tick));
                let session = self.sessions.entry(opened.conn).or_default();
                session.path = opened.path.server_rtt.unwrap_or(0);
            }
            Record::Login(login) => self.login(login),
            Record::End(exchange) => self.exchange(exchange, step, peer),
            Record::Closed(closed) => {
                if let Some(mut session) = self.sessions.remove(&closed.conn) {
                    let moment = Moment { step, asked: closed.at, answered: closed.at };
                    session.close(moment, &mut self.registers);
                }
            }
            // Any transaction may have ended in it.
            Record::Gap(gap) => {
                let broken = self.sessions.iter_mut().filter(|(id, _)| id.source() == gap.source);
                for (_, session) in broken {
                    session.interrupt(&mut self.registers);
                }
            }
            _ => {}
        }
    }

    fn login(&mut self, login: &Login) {
        let session = self.sessions.entry(login.conn).or_default();
        session.home = self.registers.catalogue.database(&login.database);
        session.database = session.home;
        if !login.server_program.is_empty() {
            let snapshots = login.server_program.ends_with(SNAPSHOT_VERSION);
            self.snapshots = Some(snapshots && self.snapshots != Some(false));
        }
    }

    fn exchange(&mut self, exchange: &Exchange, step: u64, peer: u32) {
        let session = self.sessions.entry(exchange.conn).or_default();
        let asked = exchange.server.request_end;
        let duration =
            exchange.server.response_start.saturating_sub(session.path).saturating_sub(asked);
        let mut request = Request { step, peer, asked, duration, ..Request::default() };
        session.run(exchange, &mut request, &mut self.registers);

        if self.peers.len() <= peer as usize {
            self.peers.resize(peer as usize + 1, Peer::default());
        }
        let peer = &mut self.peers[peer as usize];
        peer.requests += 1;
        peer.database = session.database;
        // The first call is taken last, and so names the request.
        for call in exchange.calls.iter().rev() {
            let known = self.patterns.len();
            let pattern = (self.patterns.entry(call.pattern.id()))
                .or_insert_with(|| Pattern::of(&call.pattern, known as u32));
            request.pattern = pattern.number;
            for server in &pattern.linked_servers {
                name_once(&mut peer.linked_servers, server);
            }
            if self.patterns.len() > MAX_PATTERNS {
                self.patterns.remove(&call.pattern.id());
            }
        }
        self.journal.push(request);
    }

    /// `application_of` gives each peer's application. What is found of each step goes to `store`.
    pub fn finish(mut self, given: Given, application_of: &[u32], store: &Store) -> Findings {
        for session in self.sessions.values_mut() {
            session.interrupt(&mut self.registers);
        }
        self.registers.catalogue.resolve_unknown_databases();
        let holds = Holds::gather(&self.journal, &self.registers, self.tick, &self.scratch);
        let snapshots = self.snapshots == Some(true);
        let evidence = Evidence::weigh(&self.journal, &holds, given.reads_blocked, snapshots);

        let mut notes = Notes::new(application_of, &self.scratch);
        let mut busiest_last: Vec<(&Peer, u32)> = self.peers.iter().zip(0..).collect();
        busiest_last.sort_by_key(|(peer, _)| peer.requests);
        for (peer, number) in busiest_last {
            let sharing: &mut Sharing = notes.sharing_of_peer(number);
            (sharing.reads_blocked, sharing.reads_blocked_known) = evidence.reads(peer.database);
            for server in &peer.linked_servers {
                name_once(&mut sharing.linked_servers, server);
            }
        }
        Claims::new(&holds, &evidence, &mut notes.findings.names).make(&self.journal, &mut notes);
        cores::find(&self.journal, given.cores, &mut notes);
        notes.finish(store)
    }
}

impl Pattern {
    fn of(pattern: &str, number: u32) -> Self {
        let waits = Lexer::new(pattern).any(|word| word.is("WAITFOR"));
        let linked_servers = linked_servers(pattern).into_iter().map(Text::from).collect();
        Self { number: (!waits).then_some(number), linked_servers }
    }
}
