//! Puts the records of several relay threads in order of time before they are written.
//!
//! A key can be linked only if the response that gave it is written before the request that sends
//! it back, and another connection's thread may hand that request in first.

use foldhash::HashMap;

use crate::record::{Nanos, Record};

/// A thread hands a record in within this of its time, unless it is starved.
const LATENESS: Nanos = 20_000_000;

/// Records are large and have left the cache, so they stay where they are and only their numbers
/// are sorted.
#[derive(Default)]
pub(super) struct InOrder {
    /// The records of the last turn, whether they have been given or not.
    last: Vec<Record>,
    /// Those that have not: the time to sort each by, and its place in `last`.
    waiting: Vec<(Nanos, usize)>,
}

impl InOrder {
    /// Takes `new`, and gives `each` the records that no earlier one can still follow, or with `all`
    /// every one. None waits for more than one turn, and each connection's keep their order.
    pub fn turn(&mut self, new: &mut Vec<Record>, all: bool, mut each: impl FnMut(&mut Record)) {
        let waited = self.waiting.last().map(|(at, _)| *at);
        self.add(new);
        self.waiting.sort_by_key(|(at, _)| *at);
        let settled = self.waiting.last().and_then(|(at, _)| at.checked_sub(LATENESS));
        let ready = self.waiting.partition_point(|(at, _)| all || Some(*at) <= settled.max(waited));
        for (_, place) in self.waiting.drain(..ready) {
            match place.checked_sub(self.last.len()) {
                Some(place) => each(&mut new[place]),
                None => each(&mut self.last[place]),
            }
        }
        for (_, place) in &mut self.waiting {
            *place -= self.last.len();
        }
        self.last.clear();
        std::mem::swap(&mut self.last, new);
        if self.waiting.is_empty() {
            self.last.clear();
        }
    }

    /// Lists `new` as waiting, at the places that follow those of `last`.
    fn add(&mut self, new: &[Record]) {
        let mut latest = HashMap::default();
        for &(at, place) in &self.waiting {
            latest.insert(self.last[place].conn(), at);
        }
        for (record, place) in new.iter().zip(self.last.len()..) {
            let at = match record {
                // The client cannot have known its answer before this.
                Record::End(exchange) => exchange.server.response_end,
                record => record.at(),
            };
            let latest = latest.entry(record.conn()).or_default();
            *latest = at.max(*latest);
            self.waiting.push((*latest, place));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{ConnId, Edge, Exchange};

    fn turn(order: &mut InOrder, ends: &[(u64, u64)], all: bool) -> Vec<(u64, u64)> {
        let end = |&(conn, seq): &(u64, u64)| {
            let server = Edge { response_end: seq * 1_000_000, ..Edge::default() };
            Record::End(Box::new(Exchange {
                conn: ConnId(conn),
                seq,
                server,
                ..Exchange::default()
            }))
        };
        let mut given = Vec::new();
        order.turn(&mut ends.iter().map(end).collect(), all, |record| match record {
            Record::End(exchange) => given.push((exchange.conn.0, exchange.seq)),
            _ => unreachable!(),
        });
        given
    }

    #[test]
    fn a_late_record_takes_its_place_among_other_connections_but_not_its_own() {
        let order = &mut InOrder::default();
        assert_eq!(turn(order, &[(1, 50), (2, 10), (2, 90), (2, 5)], false), [(2, 10), (1, 50)]);
        assert_eq!(turn(order, &[(1, 89), (1, 95)], false), [(1, 89), (2, 90), (2, 5)]);
        assert_eq!(turn(order, &[], false), [(1, 95)]);
        assert_eq!(turn(order, &[(1, 99)], true), [(1, 99)]);
    }
}
