//! What is still in force, and so must be restated when a new file or part begins.

use std::collections::BTreeMap;

use bytes::Bytes;
use smallvec::SmallVec;
use sqlhop_tds::Dialect;

use crate::record::{
    CallKind, ConnId, Exchange, Handles, LinkChange, Login, Nanos, OpenHandle, Opened, Record,
    RequestKind, Text,
};
use crate::settings::{self, Settings};
use crate::tracker::{MAX_HANDLES, MAX_REQUEST_LEN};

/// Requests of one connection that are kept until they end. More than one is under way only with
/// MARS, or where an end was lost.
const MAX_REQUESTS: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Standing {
    link: Option<LinkChange>,
    connections: BTreeMap<ConnId, Box<Connection>>,
}

#[derive(Clone, Default)]
struct Connection {
    opened: Opened,
    login: Option<Login>,
    /// By prepared handle and cursor handle, one of which is 0.
    handles: BTreeMap<(i32, i32), Text>,
    settings: Settings,
    /// The batches and RPCs that are under way, by `seq`.
    requests: SmallVec<[(u64, Bytes); 1]>,
}

impl Connection {
    fn request(&self, seq: u64) -> Option<(Bytes, Dialect)> {
        let (_, body) = self.requests.iter().find(|(at, body)| *at == seq && !body.is_empty())?;
        Some((body.clone(), Login::dialect(self.login.as_ref(), body)))
    }
}

impl Standing {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Link(link) => self.link = Some((**link).clone()),
            Record::Opened(opened) => {
                let opened = Opened { midway: true, restated: true, ..(**opened).clone() };
                let settings = Settings::parse(&opened.settings);
                let connection = Connection { opened, settings, ..Connection::default() };
                self.connections.insert(connection.opened.conn, Box::new(connection));
            }
            Record::Login(login) => {
                if let Some(connection) = self.connections.get_mut(&login.conn) {
                    let flights = Vec::new();
                    connection.login = Some(Login {
                        restated: true,
                        flights,
                        errors: 0,
                        error: None,
                        undelivered: None,
                        unanswered: None,
                        ..(**login).clone()
                    });
                }
            }
            Record::Begin(begin) if matches!(begin.kind, RequestKind::Batch | RequestKind::Rpc) => {
                if let Some(connection) = self.connections.get_mut(&begin.conn) {
                    let requests = &mut connection.requests;
                    requests.drain(..requests.len().saturating_sub(MAX_REQUESTS - 1));
                    requests.push((begin.seq, Bytes::new()));
                }
            }
            Record::Fragment(piece) => {
                let connection = self.connections.get_mut(&piece.conn);
                let mut requests = connection.into_iter().flat_map(|c| &mut c.requests);
                match requests.find(|request| request.0 == piece.seq) {
                    Some((_, body)) if body.is_empty() => *body = piece.data.clone(),
                    Some((_, body)) if body.len() < MAX_REQUEST_LEN => {
                        let mut whole = Vec::from(std::mem::take(body));
                        whole.extend(&piece.data);
                        *body = whole.into();
                    }
                    _ => {}
                }
            }
            Record::End(exchange) => {
                self.note_settings(exchange);
                self.note_handles(exchange);
            }
            Record::Closed(closed) => drop(self.connections.remove(&closed.conn)),
            _ => {}
        }
    }

    /// The body of a batch or an RPC whose end has not been noted yet, and how it parses.
    pub fn request(&self, conn: ConnId, seq: u64) -> Option<(Bytes, Dialect)> {
        self.connections.get(&conn)?.request(seq)
    }

    fn note_settings(&mut self, exchange: &Exchange) {
        let Some(connection) = self.connections.get_mut(&exchange.conn) else { return };
        let changes = settings::changes(exchange, || connection.request(exchange.seq));
        changes.iter().for_each(|change| connection.settings.apply(change));
        connection.requests.retain(|request| request.0 != exchange.seq);
    }

    fn note_handles(&mut self, exchange: &Exchange) {
        let keys = |handles: Handles| {
            [(handles.prepared, 0), (0, handles.cursor)].into_iter().filter(|key| *key != (0, 0))
        };
        for call in &exchange.calls {
            let released = call.released().unwrap_or_default();
            if (released, call.issued) == Default::default() {
                continue;
            }
            let Some(connection) = self.connections.get_mut(&exchange.conn) else { return };
            let handles = &mut connection.handles;
            keys(released).for_each(|key| drop(handles.remove(&key)));
            let pattern =
                if call.kind == CallKind::Prepare { &call.subject } else { &call.pattern };
            if handles.len() < MAX_HANDLES {
                handles.extend(keys(call.issued).map(|key| (key, pattern.clone())));
            }
        }
    }

    pub fn restate(&self, at: Nanos) -> Vec<Record> {
        let mut records = Vec::new();
        records.extend(
            self.link.clone().map(|link| Record::Link(Box::new(LinkChange { at, ..link }))),
        );
        for (&conn, connection) in &self.connections {
            let Connection { opened, login, handles, settings, .. } = &**connection;
            let settings = settings.to_string().into();
            records.push(Record::Opened(Box::new(Opened { at, settings, ..opened.clone() })));
            records.extend(
                login.clone().map(|login| Record::Login(Box::new(Login { end: at, ..login }))),
            );
            records.extend(handles.iter().map(|(&(prepared, cursor), pattern)| {
                Record::OpenHandle(OpenHandle {
                    conn,
                    at,
                    handles: Handles { prepared, cursor },
                    pattern: pattern.clone(),
                })
            }));
        }
        records
    }
}
