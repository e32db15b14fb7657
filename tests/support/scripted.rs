//! Captures written from a script, with exact times and any text.

use std::path::Path;

use sqlhop_capture::file::{Options, Rotation, Writer};
use sqlhop_capture::record::{
    self, Access, Begin, Call, CallKind, ConnId, Direction, Edge, Exchange, Flight, Flow,
    LinkChange, LinkSettings, Login, LoginOptions, LoginOutcome, Mark, Nanos, Opened, Record,
    RequestKind, ServerError,
};

pub const MS: Nanos = 1_000_000;
/// Markup, terminal commands and a direction override, none of which may ever take effect.
pub const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\"'\x1b[2J\u{9b}31m\u{202e}";

/// One client that does one thing at a time, seen from its own machine.
pub struct Script {
    records: Vec<Record>,
    now: Nanos,
    rtt: Nanos,
    /// What a sweep adds to each request's round trip.
    swept: Nanos,
    conn: ConnId,
    /// The requests of each connection so far.
    sent: Vec<u64>,
}

impl Script {
    pub fn new(rtt: Nanos) -> Self {
        Self { records: Vec::new(), now: 0, rtt, swept: 0, conn: ConnId(0), sent: Vec::new() }
    }

    /// Opens a connection with `name` as every name in its login.
    pub fn connect(&mut self, name: &str) -> &mut Self {
        self.connect_as(name, (name, name, 0))
    }

    /// The same with a login, a database and a process of its own.
    pub fn connect_as(
        &mut self,
        name: &str,
        (user, database, process_id): (&str, &str, u32),
    ) -> &mut Self {
        self.sent.push(0);
        self.conn = ConnId(self.sent.len() as u64);
        self.records.push(Record::Opened(Box::new(Opened {
            conn: self.conn,
            at: self.now,
            client: format!("10.0.0.1:{}", 50_000 + self.conn.0).into(),
            server: "10.0.0.2:1433".into(),
            path: record::Path { client_rtt: Some(0), server_rtt: Some(self.rtt) },
            ..Opened::default()
        })));
        let flights = [Direction::ToServer, Direction::ToClient].map(|direction| {
            self.now += self.rtt + MS;
            Flight { direction, bytes: 200, start: self.now, end: self.now, sent: self.now }
        });
        let [host, user, application, library] = [name, user, name, name].map(Into::into);
        self.records.push(Record::Login(Box::new(Login {
            conn: self.conn,
            end: self.now,
            outcome: LoginOutcome::Accepted,
            options: Some(LoginOptions {
                host,
                user,
                application,
                library,
                process_id,
                ..LoginOptions::default()
            }),
            server_program: name.into(),
            database: database.into(),
            flights: flights.into(),
            ..Login::default()
        })));
        self
    }

    /// Sends a write `times` times, each of which takes the server `work`.
    pub fn repeat(&mut self, statement: &str, times: u32, work: Nanos) -> &mut Self {
        (0..times).for_each(|_| self.exchange(statement, work, None));
        self
    }

    pub fn fail(&mut self, statement: &str, message: &str) -> &mut Self {
        self.exchange(
            statement,
            MS,
            Some(ServerError { number: 50_000, class: 16, message: message.into() }),
        );
        self
    }

    pub fn pause(&mut self, time: Nanos) -> &mut Self {
        self.now += time;
        self
    }

    /// Serves `page` to this many visitors, a few seconds apart.
    pub fn pages(&mut self, visitors: u64, page: impl Fn(&mut Self) -> &mut Self) -> &mut Self {
        for visitor in 0..visitors {
            page(self.pause((2000 + (visitor + 3).pow(3) * 7919 % 9973) * MS));
        }
        self
    }

    /// Goes back to the start, for a client that runs beside those before it.
    pub fn rewind(&mut self) -> &mut Self {
        self.now = 0;
        self
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn connection(&self) -> ConnId {
        self.conn
    }

    /// Goes on with a connection that was opened earlier.
    pub fn resume(&mut self, conn: ConnId) -> &mut Self {
        self.conn = conn;
        self
    }

    /// Begins the next step of a sweep.
    pub fn sweep_to(&mut self, rtt: Nanos) -> &mut Self {
        let link = LinkSettings { rtt, ..LinkSettings::default() };
        self.records.push(Record::Link(Box::new(LinkChange {
            source: 0,
            at: self.now,
            link,
            swept: true,
        })));
        self.swept = rtt;
        self
    }

    pub fn mark(&mut self, name: &str) -> &mut Self {
        self.records.push(Record::Mark(Mark { at: self.now, name: name.into() }));
        self
    }

    pub fn write(&mut self, path: &Path) {
        self.write_in_parts(path, Rotation::default());
    }

    /// Returns how many parts that made.
    pub fn write_in_parts(&mut self, path: &Path, rotation: Rotation) -> u32 {
        let start_unix = 1_700_000_000_000 * MS;
        let options = Options { path: path.into(), start_unix, rotation, ..Options::default() };
        let mut writer = Writer::create(&options).unwrap();
        self.records.sort_by_key(Record::at);
        self.records.drain(..).for_each(|record| writer.write(record));
        writer.finish().unwrap().parts
    }

    fn exchange(&mut self, statement: &str, work: Nanos, error: Option<ServerError>) {
        let sent = &mut self.sent[self.conn.0 as usize - 1];
        let (conn, seq, kind, at) = (self.conn, *sent, RequestKind::Batch, self.now + MS / 10);
        (*sent, self.now) = (seq + 1, at + self.rtt + work);
        let edge = Edge {
            request_start: at,
            request_end: at,
            response_start: self.now,
            response_end: self.now,
        };
        self.now += self.swept;
        let client = Edge { response_start: self.now, response_end: self.now, ..edge };
        let (flow, errors) = (Flow { bytes: 100, packets: 1 }, u32::from(error.is_some()));
        let call = Call {
            kind: CallKind::Batch,
            pattern: statement.into(),
            table: statement.split(' ').next_back().unwrap().into(),
            access: Access::Write,
            values: seq + 1,
            errors,
            error,
            ..Call::default()
        };
        self.records.push(Record::Begin(Begin { conn, seq, at, kind, ..Begin::default() }));
        self.records.push(Record::End(Box::new(Exchange {
            conn,
            seq,
            kind,
            client,
            server: edge,
            request: flow,
            response: flow,
            errors,
            calls: [call].into(),
            ..Exchange::default()
        })));
    }
}
