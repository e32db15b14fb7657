//! Plays a traced connection's requests to a tracker, as the TDS that they must have been.

use std::collections::BTreeSet;

use foldhash::HashMap;
use sqlhop_capture::record::{
    Access, Begin, Call, CloseCause, ConnId, Direction, Edge, Exchange, Fidelity, Flight, Flow,
    Fragment, Login, LoginOptions, LoginOutcome, Nanos, Opened, Outcome, Record, RequestKind,
};
use sqlhop_capture::tracker::{MAX_REQUEST_LEN, Tracker};
use sqlhop_tds::packet::{PacketType, status, write_message};
use sqlhop_tds::request::{Proc, Rpc, TransactionOp, write};
use sqlhop_tds::token::{self, Done, id};
use sqlhop_tds::{Dialect, Version, put_utf16, types};

use super::call::{self, Literal};
use super::cut;
use crate::event::{Client, Ending, Event, Kind};

const DIALECT: Dialect =
    Dialect { version: Version::V7_4, column_encryption: 0, data_classification: 0 };
const PACKET_SIZE: usize = 32_767;
/// After TCP's handshake: PRELOGIN, two turns of TLS 1.2, and LOGIN7.
const LOGIN_TURNS: usize = 4;
/// A driver may free a handle by passing it to its next prepare, which a trace does not show. Past
/// this many that were never used again, the oldest is taken to have gone that way.
const MAX_UNUSED_HANDLES: usize = 1024;
const MAX_REMEMBERED_PATTERNS: usize = 4096;
/// Any other transaction's descriptor is its begin's number.
const EARLIER_TRANSACTION: u64 = u64::MAX;
/// How JDBC drivers commit. They send it only with implicit transactions on.
const DRIVERS_COMMIT: &str = "IF @@TRANCOUNT > 0 COMMIT TRAN";
/// Stands for every savepoint's name, which is not traced.
const SAVEPOINT: &str = "sqlhop";
/// The types of ENVCHANGE that report a transaction.
const BEGAN: u8 = 8;
const COMMITTED: u8 = 9;
const ROLLED_BACK: u8 = 10;

/// One client message.
pub struct Request<'a> {
    /// Several only where they are RPCs.
    pub calls: &'a [Event],
    pub start: Nanos,
    pub end: Nanos,
    pub stream: u16,
    pub reset: bool,
}

/// Shared by all connections, to save allocations.
#[derive(Default)]
pub struct Scratch {
    request: Vec<u8>,
    response: Vec<u8>,
    packets: Vec<u8>,
    tracked: Vec<Record>,
    returns: HashMap<u64, Returns>,
}

/// What a statement that writes gives back. A trace has one count for rows changed and returned.
#[derive(Clone, Copy)]
enum Returns {
    Nothing,
    Identity,
    ChangedRows,
}

pub struct Connection {
    conn: ConnId,
    tracker: Tracker,
    requests: u64,
    /// The open transaction's, or 0, and the start of a request that names it.
    descriptor: u64,
    headers: Vec<u8>,
    unused_handles: BTreeSet<i64>,
    /// Its last write was taken to have committed by itself.
    wrote_alone: bool,
    /// While it is not known to use implicit transactions or not: its commits that had no begin.
    stray_commits: Option<u8>,
}

impl Connection {
    /// `implicit` says whether it uses implicit transactions, if the trace has told that.
    pub fn open(
        opened: Opened,
        client: &Client,
        implicit: Option<bool>,
        out: &mut Vec<Record>,
    ) -> Self {
        let Opened { conn, at, midway, .. } = opened;
        let flight = |direction| Flight { direction, bytes: 0, start: at, end: at, sent: at };
        let turn = [Direction::ToServer, Direction::ToClient].map(flight);
        let login = Login {
            conn,
            end: at,
            outcome: LoginOutcome::Accepted,
            options: Some(LoginOptions {
                host: client.host.clone(),
                user: client.login.clone(),
                application: client.application.clone(),
                database: client.database.clone(),
                process_id: client.process_id,
                ..LoginOptions::default()
            }),
            database: client.database.clone(),
            flights: turn.repeat(if midway { 0 } else { LOGIN_TURNS }),
            restated: midway,
            ..Login::default()
        };
        let tracker = Tracker::logged_in_as(opened, DIALECT, out);
        out.push(Record::Login(Box::new(login)));
        let (headers, unused_handles) = (write::headers(DIALECT, 0), BTreeSet::new());
        let mut connection = Self {
            conn,
            tracker,
            requests: 0,
            descriptor: 0,
            headers,
            unused_handles,
            wrote_alone: false,
            stray_commits: (midway && implicit.is_none()).then_some(0),
        };
        if implicit == Some(true) {
            connection.use_implicit_transactions(at);
        }
        connection
    }

    /// Tells the tracker what was set before the trace began.
    fn use_implicit_transactions(&mut self, at: Nanos) {
        let text = "SET IMPLICIT_TRANSACTIONS ON".into();
        let calls = &[Event { kind: Kind::Batch, text, ..Event::default() }];
        let unseen = Request { calls, start: at, end: at, stream: 0, reset: false };
        self.request(&unseen, &mut Scratch::default(), &mut Vec::new());
        self.requests -= 1;
    }

    pub fn close(self, cause: CloseCause, at: Nanos, out: &mut Vec<Record>) {
        self.tracker.closed(cause, at, out);
    }

    fn set_descriptor(&mut self, descriptor: u64) {
        (self.descriptor, self.headers) = (descriptor, write::headers(DIALECT, descriptor));
    }

    pub fn request(&mut self, request: &Request<'_>, scratch: &mut Scratch, out: &mut Vec<Record>) {
        let Some(first) = request.calls.first() else { return };
        if request.reset && !first.keeps_transaction && self.descriptor != 0 {
            self.set_descriptor(0);
        }
        if first.in_transaction {
            self.set_descriptor(EARLIER_TRANSACTION);
        }
        scratch.request.clear();
        scratch.response.clear();
        scratch.request.extend(&self.headers);
        if request.calls.iter().any(|call| call.ends_transaction) {
            let descriptor = self.descriptor.to_le_bytes();
            token::write::env_bytes(&mut scratch.response, ROLLED_BACK, &[], &descriptor);
            self.set_descriptor(0);
        }
        let (kind, understood) = match first.kind {
            Kind::Rpc => (PacketType::RPC, self.rpc(request.calls, scratch)),
            Kind::Batch => (PacketType::BATCH, batch(first, scratch)),
            _ => (PacketType::TRANSACTION, self.transaction(first, scratch)),
        };
        let reset = match (request.reset, first.keeps_transaction) {
            (false, _) => 0,
            (true, false) => status::RESET,
            (true, true) => status::RESET_KEEP_TRANSACTION,
        };
        for (direction, kind, status, payload, at) in [
            (Direction::ToServer, kind, reset, &scratch.request, request.start),
            (Direction::ToClient, PacketType::RESPONSE, 0, &scratch.response, request.end),
        ] {
            scratch.packets.clear();
            write_message(&mut scratch.packets, kind, status, payload, PACKET_SIZE);
            self.tracker.arrived(direction, &scratch.packets, at, &mut scratch.tracked);
        }
        let end = scratch.tracked.pop();
        scratch.tracked.clear();
        let Some(Record::End(mut exchange)) = end else { return };
        if !understood || request.calls.iter().any(|call| call.inexact) {
            exchange.fidelity |= Fidelity::TRUNCATED;
        }
        self.wrote_alone = !exchange.in_transaction
            && !exchange.in_transaction_after
            && (self.wrote_alone || exchange.commits > 0 || exchange.possible_commits > 0);
        let is_stray_commit = self.wrote_alone && first.text.trim() == DRIVERS_COMMIT;
        self.record(exchange, request, scratch, out);
        // A Java pool sends no resets.
        let is_set = || first.text.to_ascii_lowercase().contains("implicit_transactions");
        self.stray_commits.take_if(|_| request.reset || first.kind == Kind::Batch && is_set());
        // The first may end a transaction that began before the trace.
        self.stray_commits = self.stray_commits.map(|count| count + u8::from(is_stray_commit));
        if self.stray_commits.take_if(|count| *count == 2).is_some() {
            self.use_implicit_transactions(request.end);
        }
    }

    /// Puts what the trace says in place of what was made up for the tracker.
    fn record(
        &mut self,
        mut exchange: Box<Exchange>,
        request: &Request<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<Record>,
    ) {
        let (conn, seq, &Request { start, end, stream, .. }) = (self.conn, self.requests, request);
        self.requests += 1;
        let edge = Edge {
            request_start: start,
            request_end: start,
            response_start: end,
            response_end: end,
        };
        (exchange.seq, exchange.stream, exchange.client, exchange.server) =
            (seq, stream, edge, edge);
        (exchange.request, exchange.response) = (Flow::default(), Flow::default());
        exchange.fidelity |= Fidelity::TRACED;
        let Exchange { kind, reset, .. } = *exchange;
        out.push(Record::Begin(Begin { conn, seq, stream, at: start, kind, reset }));

        let mut body = Vec::new();
        if kind == RequestKind::Rpc {
            body.reserve(request.calls.iter().map(|call| 2 * call.text.len() + 24).sum());
            body.extend(&self.headers);
        } else {
            body.extend(&scratch.request);
        }
        for (call, event) in exchange.calls.iter_mut().zip(request.calls) {
            if kind == RequestKind::Rpc {
                let before = body.len();
                put_utf16(&mut body, &call::without_outputs(&event.text));
                put_utf16(&mut body, if event.continued { "\n" } else { "" });
                call.request_bytes = (body.len() - before) as u64;
            }
            count_rows(call, event.rows, &mut scratch.returns);
            call.error = None;
            call.usage = (event.usage != Default::default()).then(|| Box::new(event.usage));
        }
        let sum = |of: fn(&Call) -> u64| exchange.calls.iter().map(of).fold(0, u64::saturating_add);
        (exchange.rows, exchange.rows_affected) = (sum(|c| c.rows), sum(|c| c.rows_affected));
        count_hidden_commits(&mut exchange);
        if request.calls.iter().any(|call| call.ending == Ending::Abort) {
            (exchange.outcome, exchange.attentions, exchange.attention_at) =
                (Outcome::Cancelled, 1, end);
        }
        if body.len() > MAX_REQUEST_LEN {
            exchange.fidelity |= Fidelity::TRUNCATED;
        }
        exchange.stored_bytes = 0;
        if exchange.fidelity.has_request() {
            exchange.stored_bytes = body.len() as u64;
            out.push(Record::Fragment(Fragment { conn, seq, at: start, data: body.into() }));
        }
        out.push(Record::End(exchange));
    }

    /// False if any call's text is cut, or is not what the server writes for a call.
    fn rpc(&mut self, calls: &[Event], Scratch { request, response, .. }: &mut Scratch) -> bool {
        let mut understood = true;
        for (index, event) in calls.iter().enumerate() {
            let call = call::parse(&event.text);
            understood &= call.whole;
            request.extend((index > 0).then_some(Rpc::separator(DIALECT)));
            let proc = Proc::from_name(call.procedure);
            match (proc, call.procedure) {
                (Some(proc), _) => write::call(request, DIALECT, proc),
                (None, "") => write::named_call(request, DIALECT, "text not traced"),
                (None, name) => write::named_call(request, DIALECT, name),
            }
            let layout = proc.map(Proc::layout).unwrap_or_default();
            for (position, argument) in call.arguments.iter().enumerate() {
                let integer = if let Literal::Integer(n) = argument.value { Some(n) } else { None };
                let is_at = |place: Option<usize>| place == Some(position);
                let passed = if is_at(layout.returns_prepared) {
                    self.unused_handles.extend(integer);
                    let has_too_many = self.unused_handles.len() > MAX_UNUSED_HANDLES;
                    let freed = has_too_many.then(|| self.unused_handles.pop_first()).flatten();
                    &freed.map_or(Literal::Null, Literal::Integer)
                } else {
                    if let Some(handle) = integer.filter(|_| is_at(layout.takes_prepared)) {
                        self.unused_handles.remove(&handle);
                    }
                    &argument.value
                };
                put_parameter(request, argument.name, passed, argument.output);
                if argument.output {
                    let value = integer.and_then(|value| value.try_into().ok());
                    token::write::return_int(response, DIALECT.version, position as u16, "", value);
                }
            }
            put_end(response, id::DONEPROC, event);
        }
        understood
    }

    fn transaction(
        &mut self,
        event: &Event,
        Scratch { request, response, .. }: &mut Scratch,
    ) -> bool {
        let (op, ended) = match event.kind {
            Kind::Begin => (TransactionOp::Begin, None),
            Kind::Commit => (TransactionOp::Commit, Some(COMMITTED)),
            Kind::Rollback if event.to_savepoint => (TransactionOp::Rollback, None),
            Kind::Rollback => (TransactionOp::Rollback, Some(ROLLED_BACK)),
            _ => (TransactionOp::Save, None),
        };
        // Its begin was too long before to be found, so the writes that it undoes stand committed.
        let undoes_unseen =
            op == TransactionOp::Rollback && self.descriptor == 0 && self.wrote_alone;
        *request = write::transaction(DIALECT, self.descriptor, op);
        if op == TransactionOp::Save || event.to_savepoint {
            // In place of the empty name and the flags. Only a rollback has flags.
            request.truncate(request.len() - 2);
            request.push(2 * SAVEPOINT.len() as u8);
            put_utf16(request, SAVEPOINT);
            request.extend(event.to_savepoint.then_some(0));
        }
        if event.ending == Ending::Error {
            put_end(response, id::DONE, event);
            return true;
        }
        if let Some(ended) = ended {
            token::write::env_bytes(response, ended, &[], &self.descriptor.to_le_bytes());
            self.set_descriptor(0);
        }
        let begins_next = ended.is_some() && event.begins_next;
        if begins_next {
            // In place of the flags: begin again, at the same isolation level and with no name.
            request.pop();
            request.extend([1, 0, 0]);
        }
        if begins_next || op == TransactionOp::Begin {
            self.set_descriptor(self.requests + 1);
            token::write::env_bytes(response, BEGAN, &self.descriptor.to_le_bytes(), &[]);
        }
        put_end(response, id::DONE, event);
        !undoes_unseen
    }
}

/// False if the text is missing or cut, or announces bulk data, which no trace holds.
fn batch(event: &Event, Scratch { request, response, .. }: &mut Scratch) -> bool {
    let text = &event.text;
    put_utf16(request, if text.is_empty() { "<text not traced>" } else { text });
    put_end(response, id::DONE, event);
    let is_bulk =
        text.trim_start().get(..11).is_some_and(|s| s.eq_ignore_ascii_case("insert bulk"));
    !(text.is_empty() || is_bulk || cut::is_cut_batch(text))
}

/// The value's own type is not traced. The tracker needs only to tell integers from text.
fn put_parameter(out: &mut Vec<u8>, name: &str, value: &Literal<'_>, output: bool) {
    // A longer name's length could pass for the byte between two calls.
    let name = &name[..name.floor_char_boundary(128)];
    out.push(name.encode_utf16().count() as u8);
    put_utf16(out, name);
    out.push(output.into());
    match value {
        Literal::Null => out.extend([types::id::INTN, 8, 0]),
        Literal::Integer(value) => {
            out.extend([types::id::INTN, 8, 8]);
            out.extend(value.to_le_bytes());
        }
        Literal::Text(text) => {
            let len = (text.len() as u32).to_le_bytes();
            out.push(types::id::TEXT);
            out.extend(len);
            out.extend([0; 5]);
            out.extend(len);
            out.extend(text.as_bytes());
        }
    }
}

/// A trace says that a request failed, but not with which error.
fn put_end(response: &mut Vec<u8>, token: u8, event: &Event) {
    const USER_ERROR: u8 = 16;
    if event.ending == Ending::Error {
        token::write::message(response, DIALECT.version, 0, USER_ERROR, "", "");
    }
    let status = if event.ending == Ending::Abort { Done::ATTENTION } else { 0 };
    token::write::done(response, DIALECT.version, Done { token, status, command: 0, count: 0 });
}

/// A procedure or a loop that dirtied a page outside a transaction committed at least once, and at
/// most once for each row that it counts.
fn count_hidden_commits(exchange: &mut Exchange) {
    /// No commit is quicker, even with its log on persistent memory.
    const QUICKEST_COMMIT: Nanos = 20_000;
    let wrote = exchange.usage().writes.is_some_and(|pages| pages > 0);
    let is_alone = !exchange.in_transaction && !exchange.in_transaction_after;
    if wrote && is_alone && exchange.commits == 0 && exchange.possible_commits > 0 {
        let rows = exchange.rows.max(exchange.rows_affected);
        let most = rows.min(exchange.duration() / QUICKEST_COMMIT).try_into().unwrap_or(u32::MAX);
        exchange.commits = 1;
        exchange.possible_commits = exchange.possible_commits.max(most) - 1;
    }
}

fn count_rows(call: &mut Call, count: u64, known: &mut HashMap<u64, Returns>) {
    if known.len() >= MAX_REMEMBERED_PATTERNS {
        known.clear();
    }
    let returns = || {
        let pattern = call.pattern.to_ascii_uppercase();
        let has = |words: [&str; 2]| words.iter().any(|word| pattern.contains(word));
        match () {
            () if has(["OUTPUT INSERTED", "OUTPUT DELETED"]) => Returns::ChangedRows,
            () if has(["SCOPE_IDENTITY", "@@IDENTITY"]) => Returns::Identity,
            () => Returns::Nothing,
        }
    };
    (call.rows, call.rows_affected) = match call.access {
        Access::Read | Access::Unknown => (count, 0),
        Access::Write | Access::TempWrite => {
            match known.entry(call.pattern.id()).or_insert_with(returns) {
                Returns::Nothing => (0, count),
                Returns::Identity => (1, count - u64::from(count > 1)),
                Returns::ChangedRows => (count, count),
            }
        }
    };
    call.result_sets = (call.rows > 0).into();
}
