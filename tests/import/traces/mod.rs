//! `sqlhop import` on SQL Server's own traces: real ones, and ones written here in every format.

mod coarse;
mod imperfect;
mod like_the_wire;
mod range;
mod runs;
mod samples;
mod script;
mod server_side;
mod sessions;
mod transactions;
mod write;

use sqlhop_capture::record::{Record, Trace};

use self::write::Event;
use crate::Imported;

fn batch(session: u16, end: u64, text: &str) -> Event {
    Event::new("sql_batch_completed", session, end, 200, text)
}

fn rpc(session: u16, end: u64, text: &str) -> Event {
    Event::new("rpc_completed", session, end, 200, text)
}

/// A small synthetic trace of one fault.
fn case(name: &str) -> Vec<u8> {
    let cases = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/trace-cases");
    std::fs::read(cases.join(name)).unwrap()
}

/// `count` quick lookups on one session, a millisecond apart.
fn lookups(count: u64) -> Vec<Event> {
    let call = |i| {
        format!("exec sp_executesql N'SELECT name FROM item WHERE id = @id',N'@id int',@id={i}")
    };
    write::numbered((1..=count).map(|i| Event { rows: 1, ..rpc(55, i * 1000, &call(i)) }).collect())
}

impl Imported {
    fn trace(&self) -> &Trace {
        self.summary.trace.as_ref().unwrap()
    }

    fn patterns(&self) -> Vec<String> {
        self.exchanges().flat_map(|e| &e.calls).map(|call| call.pattern.to_string()).collect()
    }

    /// The text of each stored request.
    fn stored(&self) -> Vec<String> {
        let text = |record: &Record| match record {
            Record::Fragment(body) => Some(sqlhop_tds::Utf16(&body.data[22..]).decode()),
            _ => None,
        };
        self.records.iter().filter_map(text).collect()
    }
}
