//! Follows each session id through its connections: logins, pool reuse, requests and logouts.

use std::collections::VecDeque;

use foldhash::HashMap;
use sqlhop_capture::record::{
    CloseCause, ConnId, Gap, GapCause, Nanos, Opened, Record, Text, Traced,
};

use super::clock::{self, Lane, SessionClock};
use super::connection::{Connection, Request, Scratch};
use crate::event::{Client, Event, Kind};

/// Sessions, and programs, followed at once. SQL Server has 32,767 sessions at most.
const MAX_SESSIONS: usize = 32_768;
/// Calls, and their bytes, taken for one message. The next starts another.
const MAX_CALLS: usize = 16_384;
const MAX_CALLS_LEN: usize = 4 << 20;
/// A logout that no reset follows within this time was a real one.
const RESET_DUE: Nanos = 1_000_000_000;
/// A connection that sat unused for this many events after its login was opened ahead of need.
const LOGIN_REACH: u64 = 1024;

#[derive(Default)]
pub struct Sessions {
    /// The wall-clock time of the capture's zero, set before the first request.
    pub zero: Option<Nanos>,
    pub openings: Openings,
    sessions: HashMap<u64, Box<Session>>,
    processes: HashMap<u64, Lane>,
    /// Logouts that may yet turn out to be a pool's, oldest first.
    logouts: VecDeque<(Nanos, u64)>,
    events: u64,
    latest: Nanos,
    scratch: Scratch,
}

/// Numbers the connections, and says what is known of the trace so far.
#[derive(Default)]
pub struct Openings {
    pub traced: Traced,
    pub server: Text,
    count: u64,
}

impl Openings {
    fn next(&mut self, client: &Client, at: Nanos, midway: bool) -> Opened {
        self.count += 1;
        let (client, server, traced) =
            (client.host.clone(), self.server.clone(), Some(self.traced));
        Opened { conn: ConnId(self.count), at, client, server, midway, traced, ..Opened::default() }
    }
}

#[derive(Default)]
struct Session {
    client: Client,
    /// When it logged in, and at which event.
    login: Option<(Nanos, u64)>,
    implicit_transactions: Option<bool>,
    /// From its first request on.
    connection: Option<Connection>,
    clock: SessionClock,
    reset: bool,
    logged_out: Option<Nanos>,
    transaction_started: Option<Nanos>,
    /// The calls so far of a message that has more, with their size and the first one's start.
    calls: Vec<Event>,
    calls_len: usize,
    start: Nanos,
}

impl Sessions {
    /// The times of the logins that no request has followed yet.
    pub fn logins(&self) -> impl Iterator<Item = Nanos> {
        self.sessions.values().filter_map(|session| Some(session.login?.0))
    }

    /// Takes events in order of time. `crowded` says that its program runs requests side by side.
    pub fn take(&mut self, event: Event, crowded: bool, out: &mut Vec<Record>) {
        self.events += 1;
        self.expire(event.at, out);
        let key = event.session_key();
        match (event.kind, event.pooled) {
            (Kind::Gap, _) => out.extend(self.zero.map(|zero| {
                let [from, to] = [event.start(), event.at].map(|at| at.saturating_sub(zero));
                Record::Gap(Gap { from, to, cause: GapCause::EventsLost, ..Gap::default() })
            })),
            // Without session ids, one connection's logout cannot be told from another's.
            (Kind::Login | Kind::Logout | Kind::Existing, _) if event.session.is_none() => {}
            (Kind::Logout, Some(false)) => self.close(key, Some(event.at), out),
            (Kind::Logout, None) => {
                if let Some(session) = self.sessions.get_mut(&key) {
                    session.logged_out = Some(event.at);
                    self.logouts.push_back((event.at, key));
                }
            }
            (Kind::Login, pooled) => {
                let after_reset = self.sessions.get(&key).is_some_and(|session| session.reset);
                let pooled = pooled.unwrap_or(after_reset);
                if !pooled {
                    self.close(key, Some(event.at), out);
                }
                let login = (!pooled).then_some((event.at, self.events));
                let session = self.session(&event, out);
                (session.reset, session.login) = (pooled, login.or(session.login));
            }
            (Kind::Existing, _) => {
                let implicit = event.text.contains("implicit_transactions on");
                // Its options are traced only on request.
                let implicit = (!event.text.is_empty()).then_some(implicit);
                self.session(&event, out).implicit_transactions = implicit;
            }
            (Kind::Reset, _) => {
                self.sessions
                    .get_mut(&key)
                    .into_iter()
                    .for_each(|session| session.logged_out = None);
                self.session(&event, out).reset = true;
            }
            (Kind::TransactionStarting, _) => {
                self.session(&event, out).transaction_started = Some(event.at)
            }
            (kind, _) if kind.is_request() => self.request(event, crowded, out),
            _ => {}
        }
    }

    /// The event's session, which starts afresh if its id has passed to another client.
    fn session(&mut self, event: &Event, out: &mut Vec<Record>) -> &mut Session {
        let key = event.session_key();
        let is_over = |session: &Session| {
            session.logged_out.is_some()
                || event.client.as_ref().is_some_and(|client| client.differs_from(&session.client))
        };
        match self.sessions.get(&key) {
            Some(session) if is_over(session) => self.close(key, Some(event.start()), out),
            None if self.sessions.len() >= MAX_SESSIONS => self.close_all(out),
            _ => {}
        }
        let session = self.sessions.entry(key).or_default();
        if let (None, Some(client)) = (&session.connection, &event.client) {
            learn(&mut session.client, client);
        }
        session
    }

    fn request(&mut self, mut event: Event, crowded: bool, out: &mut Vec<Record>) {
        let started = self.session(&event, out).transaction_started.take();
        if let Some(started) = started.filter(|_| event.kind.is_transaction()) {
            event.duration = event.duration.max(event.at.saturating_sub(started));
        }
        let Some(session) = self.sessions.get_mut(&event.session_key()) else { return };
        if self.processes.len() >= MAX_SESSIONS {
            self.processes.clear();
        }
        let serial = clock::is_coarse(event.tick) && !crowded;
        let process = serial.then(|| self.processes.entry(event.process()).or_default());
        let (stream, end) = session.clock.place(&event, process);
        let zero = self.zero.unwrap_or(0);
        if session.calls.is_empty() {
            session.start = (end - event.duration).saturating_sub(zero);
        }
        let end = end.saturating_sub(zero).max(session.start);
        self.latest = self.latest.max(end);
        session.calls_len += event.text.len();
        let is_full = session.calls.len() >= MAX_CALLS || session.calls_len >= MAX_CALLS_LEN;
        let continued = event.continued && !is_full;
        session.calls.push(event);
        if continued {
            return;
        }
        let (client, implicit) = (&session.client, session.implicit_transactions);
        let connection = session.connection.get_or_insert_with(|| {
            let login = session.login.filter(|(_, event)| self.events - event <= LOGIN_REACH);
            let login = login.map(|(at, _)| at.saturating_sub(zero).min(session.start));
            let opened =
                self.openings.next(client, login.unwrap_or(session.start), login.is_none());
            Connection::open(opened, client, implicit, out)
        });
        let reset = std::mem::take(&mut session.reset);
        let request = Request { calls: &session.calls, start: session.start, end, stream, reset };
        connection.request(&request, &mut self.scratch, out);
        session.calls.clear();
        session.calls.shrink_to(4);
        session.calls_len = 0;
    }

    fn expire(&mut self, now: Nanos, out: &mut Vec<Record>) {
        let is_full = self.logouts.len() >= MAX_SESSIONS;
        if let Some((at, key)) =
            self.logouts.pop_front_if(|(at, _)| is_full || *at + RESET_DUE < now)
            && self.sessions.get(&key).is_some_and(|session| session.logged_out == Some(at))
        {
            self.close(key, None, out);
        }
    }

    /// `by` is when the session is known to have been over, if it is.
    fn close(&mut self, key: u64, by: Option<Nanos>, out: &mut Vec<Record>) {
        let Some(mut session) = self.sessions.remove(&key) else { return };
        let (cause, at) = match session.logged_out.or(by) {
            Some(at) => (CloseCause::Client, at.saturating_sub(self.zero.unwrap_or(0))),
            None => (CloseCause::RecordingEnded, self.latest),
        };
        // One that came and went without a request still cost its login.
        let unused = || {
            let (login, _) = session.login.filter(|_| cause == CloseCause::Client)?;
            let opened = self.openings.next(&session.client, login.checked_sub(self.zero?)?, false);
            Some(Connection::open(opened, &session.client, None, out))
        };
        if let Some(connection) = session.connection.take().or_else(unused) {
            connection.close(cause, at, out);
        }
    }

    fn close_all(&mut self, out: &mut Vec<Record>) {
        let mut keys: Vec<u64> = self.sessions.keys().copied().collect();
        keys.sort_unstable();
        keys.into_iter().for_each(|key| self.close(key, None, out));
    }

    /// Closes what is still open, and gives the end of the last request.
    pub fn finish(&mut self, out: &mut Vec<Record>) -> Nanos {
        self.close_all(out);
        self.latest
    }
}

fn learn(known: &mut Client, more: &Client) {
    for (known, more) in [
        (&mut known.application, &more.application),
        (&mut known.host, &more.host),
        (&mut known.login, &more.login),
        (&mut known.database, &more.database),
    ] {
        if known.is_empty() {
            known.clone_from(more);
        }
    }
    known.process_id = known.process_id.max(more.process_id);
}
