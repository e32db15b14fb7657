//! What is still in force, and so must be restated when a new file or part begins.

use std::collections::BTreeMap;

use crate::record::{
    CallKind, ConnId, Exchange, Handles, LinkChange, Login, Nanos, OpenHandle, Opened, Record, Text,
};
use crate::tracker::MAX_HANDLES;

#[derive(Clone, Default)]
pub(super) struct Standing {
    link: Option<LinkChange>,
    connections: BTreeMap<ConnId, Connection>,
}

#[derive(Clone)]
struct Connection {
    opened: Opened,
    login: Option<Login>,
    /// By prepared handle and cursor handle, one of which is 0.
    handles: BTreeMap<(i32, i32), Text>,
}

impl Standing {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Link(link) => self.link = Some(link.clone()),
            Record::Opened(opened) => {
                let opened = Opened { midway: true, restated: true, ..(**opened).clone() };
                self.connections.insert(
                    opened.conn,
                    Connection { opened, login: None, handles: BTreeMap::new() },
                );
            }
            Record::Login(login) => {
                if let Some(connection) = self.connections.get_mut(&login.conn) {
                    let flights = Vec::new();
                    connection.login = Some(Login {
                        restated: true,
                        flights,
                        errors: 0,
                        error: None,
                        ..(**login).clone()
                    });
                }
            }
            Record::End(exchange) => self.note_handles(exchange),
            Record::Closed(closed) => drop(self.connections.remove(&closed.conn)),
            _ => {}
        }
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
            let Some(Connection { handles, .. }) = self.connections.get_mut(&exchange.conn) else {
                return;
            };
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
        records.extend(self.link.clone().map(|link| Record::Link(LinkChange { at, ..link })));
        for (&conn, Connection { opened, login, handles }) in &self.connections {
            records.push(Record::Opened(Box::new(Opened { at, ..opened.clone() })));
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
