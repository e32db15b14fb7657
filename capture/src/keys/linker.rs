//! Notes where a request repeats a key that an earlier one, on any connection, was given.

use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use sqlhop_tds::Dialect;

use super::places::{self, Sent, Spot};
use super::returned::returns_keys;
use super::scopes::Table;
use crate::memo::Memo;
use crate::record::{Access, Call, ConnId, Exchange, Key, KeyLink, Position, RequestKind, Text};
use crate::settings::contains;

/// How many of the latest keys are remembered.
pub const MAX_KEYS: usize = 100_000;
/// Calls that are remembered for one value. In a new database, every table has a row 1.
const MAX_ORIGINS: usize = 16;
/// Tables that are remembered to have been inserted into.
const MAX_TABLES: usize = 100_000;
/// Of one call. The file allows twice as many.
const MAX_LINKS: usize = 32_768;

#[derive(Default)]
pub(crate) struct Linker {
    /// The latest write first, and reads last.
    origins: HashMap<Key, SmallVec<[Origin; 1]>>,
    /// The keys in `origins`, oldest first, each with its call's serial number.
    order: VecDeque<(Key, u64)>,
    serial: u64,
    /// The bare names of the tables that have got rows. A read of any other gives no new key.
    grown: HashSet<Text>,
    /// Each connection's last write, for a key that is asked for in a request of its own.
    written: HashMap<ConnId, Written>,
    /// Each table's bare name, and whether each pattern inserts.
    names: Memo<Option<Text>>,
    inserts: Memo<bool>,
}

struct Written {
    table: Text,
    kind: RequestKind,
    body: Bytes,
    dialect: Dialect,
}

struct Origin {
    serial: u64,
    /// Its statement, table and column. A later origin of the same kind takes its place.
    kind: (u64, u64, u32),
    /// Only the place that takes the key is not filled in.
    link: KeyLink,
}

impl Linker {
    /// Gives the exchange its links, and takes the generated values out of it.
    pub fn link(
        &mut self,
        exchange: &mut Exchange,
        request: impl FnOnce() -> Option<(Bytes, Dialect)>,
    ) {
        let Exchange { conn, seq, kind, .. } = *exchange;
        for call in &mut exchange.calls {
            self.sift(call);
        }
        let generates = |call: &Call| call.keys.as_ref().is_some_and(|k| !k.generated.is_empty());
        let writes = exchange.calls.iter().rfind(|call| call.access == Access::Write);
        let written = writes.map(|call| call.table.clone());
        let parse = !self.order.is_empty() || exchange.calls.iter().any(generates);
        let request = if parse || written.is_some() { request() } else { None };
        if let Some((body, dialect)) = request.as_ref().filter(|_| parse) {
            let sent = places::calls(kind, body, *dialect);
            for (call, sent) in exchange.calls.iter_mut().zip(&sent) {
                let links = self.links(sent);
                if !links.is_empty() {
                    call.keys.get_or_insert_default().links = links;
                }
            }
            for ((call, sent), number) in exchange.calls.iter_mut().zip(&sent).zip(0..) {
                if generates(call) {
                    self.remember(
                        KeyLink { conn, seq, call: number, ..KeyLink::default() },
                        call,
                        sent,
                    );
                }
            }
        }
        if let Some((table, (body, dialect))) = written.zip(request) {
            self.written.insert(conn, Written { table, kind, body, dialect });
        }
    }

    pub fn close(&mut self, conn: ConnId) {
        self.written.remove(&conn);
    }

    /// Notes an insert, or drops what a read returned if it cannot be a key of this capture's.
    fn sift(&mut self, call: &mut Call) {
        let bare_name = || Table::parse(&call.table).map(|table| table.name);
        let mut name = || self.names.get(call.table.as_bytes(), bare_name);
        if call.access == Access::Read {
            let looked_at = call.keys.as_ref().is_some_and(|keys| !keys.generated.is_empty());
            let mut grown =
                || !self.grown.is_empty() && name().is_some_and(|n| self.grown.contains(&n));
            if looked_at && !grown() && !returns_keys(&call.pattern) {
                call.keys = None;
            }
        } else if self.grown.len() < MAX_TABLES
            && self.inserts.get(call.pattern.as_bytes(), || contains(&call.pattern, "INSERT"))
        {
            self.grown.extend(name());
        }
    }

    fn links(&self, sent: &Sent<'_>) -> Vec<KeyLink> {
        let mut links = Vec::new();
        for (Spot { literal, place }, key) in sent.keys() {
            let origins = self.origins.get(&key).into_iter().flatten();
            let room = MAX_LINKS - links.len();
            links.extend(origins.take(room).map(|origin| KeyLink {
                place,
                literal,
                ..origin.link
            }));
        }
        links
    }

    /// `from` names the call.
    fn remember(&mut self, from: KeyLink, call: &mut Call, sent: &Sent<'_>) {
        let reads = call.access == Access::Read;
        let looks_up = reads && !returns_keys(&call.pattern);
        let mut known: HashSet<Key> = sent.keys().map(|(_, key)| key).collect();
        let mut table = call.table.id();
        if let Some(written) = self.written.get(&from.conn).filter(|_| reads && !looks_up) {
            let calls = places::calls(written.kind, &written.body, written.dialect);
            known.extend(calls.iter().flat_map(Sent::keys).map(|(_, key)| key));
            table = written.table.id();
        }
        let Some(keys) = call.keys.as_mut() else { return };
        let generated = std::mem::take(&mut keys.generated);
        let rows = generated.iter().filter(|(position, _)| position.column == 0).count();
        keys.rows = rows.max(1) as u32;
        self.serial += 1;

        let first_column = generated.first().map(|(position, _)| position.column);
        for (position, key) in generated {
            let known_before = known.contains(&key);
            // An `OUTPUT` of whole rows gives the application's own values back too.
            let later = Some(position.column) != first_column && position.column < Position::STATUS;
            if known_before && later {
                continue;
            }
            let kind = (call.pattern.id(), table, position.column);
            let link = KeyLink { position, known_before, ..from };
            let origins = self.origins.entry(key.clone()).or_default();
            origins.retain(|old| old.kind != kind);
            let at = if looks_up { origins.len() } else { 0 };
            origins.insert(at, Origin { serial: self.serial, kind, link });
            origins.truncate(MAX_ORIGINS);
            self.order.push_back((key, self.serial));
        }
        self.forget_oldest();
    }

    fn forget_oldest(&mut self) {
        for (key, serial) in self.order.drain(..self.order.len().saturating_sub(MAX_KEYS)) {
            if let Some(origins) = self.origins.get_mut(&key) {
                origins.retain(|origin| origin.serial != serial);
                if origins.is_empty() {
                    self.origins.remove(&key);
                }
            }
        }
    }
}
