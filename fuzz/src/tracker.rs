//! A whole connection through the tracker, and so through framing, MARS and the decoder.
//!
//! The first byte holds options. Steps follow, each an operation, a two-byte length and that many
//! bytes. An operation's low bit is the direction.

use std::collections::HashSet;

use sqlhop_capture::record::{CloseCause, Direction, Opened, Record};
use sqlhop_capture::tracker::Tracker;
use sqlhop_tds::packet::{PacketType, write_message};
use sqlhop_tds::smp;

pub fn run(data: &[u8]) {
    let Some((&options, mut steps)) = data.split_first() else { return };
    let mut records = Vec::new();
    let out = &mut records;
    let opened = Opened { midway: options & 1 != 0, ..Opened::default() };
    let mut tracker =
        if options & 2 == 0 { Tracker::relay(opened, out) } else { Tracker::tap(opened, out) };
    let (mut now, mut held) = (0, [0; 2]);

    while let Some((&[operation, low, high], rest)) = steps.split_first_chunk() {
        let claimed = u16::from_le_bytes([low, high]);
        let bytes;
        (bytes, steps) = rest.split_at(rest.len().min(claimed.into()));
        let side = usize::from(operation & 1);
        let direction = [Direction::ToServer, Direction::ToClient][side];
        let mut length = bytes.len() as u64;
        now += 1000;
        match (operation >> 1) & 7 {
            0 => _ = tracker.arrived(direction, bytes, now, out),
            // Framed here, so that a mutation of the payload keeps the lengths right.
            form @ 1..=4 => {
                let session = (form > 2).then_some(u16::from(form));
                let framed = frame(bytes, session);
                length = framed.len() as u64;
                tracker.arrived(direction, &framed, now, out);
            }
            5 => tracker.missing(direction, length, now, out),
            6 => tracker.opaque(direction, length, now, out),
            _ => tracker.blocked(std::mem::take(&mut length)),
        }
        held[side] += length;
        let stays_in_the_link = operation & 0x10 != 0;
        if !stays_in_the_link {
            tracker.sent(direction, std::mem::take(&mut held[side]), now + 500, out);
        }
    }
    tracker.closed(CloseCause::Client, now + 1000, out);
    check(&records);
}

/// A packet type and a payload, as one message.
fn frame(bytes: &[u8], session: Option<u16>) -> Vec<u8> {
    let mut message = Vec::new();
    if let Some((&kind, payload)) = bytes.split_first() {
        write_message(&mut message, PacketType(kind), 0, payload, 512);
    }
    let Some(sid) = session else { return message };
    let length = (smp::HEADER_LEN + message.len()) as u32;
    let header = smp::Header { flags: smp::flags::DATA, sid, length, seqnum: 1, window: 4 };
    [&header.encode()[..], &message].concat()
}

/// What every reader of records relies on.
pub fn check(records: &[Record]) {
    let mut open = HashSet::new();
    for record in records {
        match record {
            Record::Begin(begin) => assert!(open.insert((begin.conn, begin.seq)), "{begin:?}"),
            Record::Fragment(piece) => {
                assert!(open.contains(&(piece.conn, piece.seq)), "{piece:?}")
            }
            Record::End(exchange) => {
                assert!(open.remove(&(exchange.conn, exchange.seq)), "{exchange:?}");
                assert!(!exchange.calls.is_empty(), "{exchange:?}");
                for edge in [exchange.client, exchange.server] {
                    assert!(
                        edge.request_start <= edge.request_end.min(edge.response_start),
                        "{exchange:?}"
                    );
                    assert!(edge.response_start <= edge.response_end, "{exchange:?}");
                }
            }
            _ => {}
        }
    }
    assert!(open.is_empty(), "exchanges began and never ended: {open:?}");
}
