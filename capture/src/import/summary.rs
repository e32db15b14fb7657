//! What an import found, and what the packets lacked.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::error::FileFault;
use super::limits::MAX_SERVERS;
use super::merge::Tally;
use super::tcp::Event;
use crate::record::{Fidelity, Nanos, Record};

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// All that were read, TDS or not.
    pub packets: u64,
    /// Packets whose data had been seen before: retransmitted, or logged at several layers.
    pub repeated: u64,
    /// With their connections.
    pub servers: BTreeMap<SocketAddr, u64>,
    pub connections: u64,
    pub requests: u64,
    /// When the last exchange ended.
    pub span: Nanos,
    /// The least and the greatest round trip of the connections whose path was measured.
    pub rtt: Option<(Nanos, Nanos)>,
    pub caveats: Vec<Caveat>,
    pub(super) out_of_order: u64,
    cut_packets: u64,
    missing_bytes: u64,
    inferred: u64,
    midway: u64,
    one_way: u64,
    rtt_bounded: u64,
    rtt_unknown: u64,
}

/// A way in which the capture falls short of the traffic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// A file was read only up to this fault.
    File(String, FileFault),
    /// Packets of a link type that cannot be read.
    UnknownLink { link: i32, packets: u64 },
    /// Packets of which only the start was kept.
    CutPackets(u64),
    /// Bytes that were sent, going by sequence numbers, and are in no packet.
    MissingBytes(u64),
    /// Packets too far out of order to be sorted, whose times were moved.
    OutOfOrder(u64),
    /// Requests that have times and sizes only.
    Inferred(u64),
    /// Connections that were open before the capture began.
    Midway(u64),
    /// Connections seen in one direction only.
    OneWay(u64),
    /// Connections whose round trip comes from data and may include work at the far end.
    RttUpperBound(u64),
    /// Connections whose round trip could not be measured on both sides.
    RttUnknown(u64),
    /// Open connections that were closed early to bound memory.
    Evicted(u64),
}

impl Summary {
    pub(super) fn count_event(&mut self, event: &Event) {
        match event {
            Event::Opened { server, midway, .. } => {
                self.connections += 1;
                self.midway += u64::from(*midway);
                if self.servers.len() < MAX_SERVERS || self.servers.contains_key(server) {
                    *self.servers.entry(*server).or_default() += 1;
                }
            }
            Event::Data { cut, .. } => self.cut_packets += u64::from(*cut > 0),
            Event::Closed { path, one_way, missing, rtt_is_upper_bound, .. } => {
                self.missing_bytes += missing;
                self.one_way += u64::from(*one_way);
                if path.client_rtt.is_some() && path.server_rtt.is_some() {
                    let rtt = path.rtt();
                    let (least, most) = self.rtt.unwrap_or((rtt, rtt));
                    self.rtt = Some((least.min(rtt), most.max(rtt)));
                    self.rtt_bounded += u64::from(*rtt_is_upper_bound);
                } else {
                    self.rtt_unknown += 1;
                }
            }
            Event::Missing(..) | Event::Blocked(_) | Event::Gap(_) => {}
        }
    }

    pub(super) fn count_record(&mut self, record: &Record) {
        if let Record::End(exchange) = record {
            self.span = self.span.max(record.at());
            if exchange.kind.is_request() {
                self.requests += 1;
                self.inferred += u64::from(exchange.fidelity.has(Fidelity::INFERRED));
            }
        }
    }

    pub(super) fn finish(&mut self, tally: Tally, repeated: u64, evicted: u64) {
        (self.packets, self.repeated) = (tally.packets, repeated);
        self.caveats =
            tally.faults.into_iter().map(|(name, fault)| Caveat::File(name, fault)).collect();
        let link = tally.unknown_link;
        let counted: [(u64, &dyn Fn(u64) -> Caveat); 10] = [
            (tally.unknown_links, &|packets| Caveat::UnknownLink { link, packets }),
            (self.cut_packets, &Caveat::CutPackets),
            (self.missing_bytes, &Caveat::MissingBytes),
            (self.out_of_order, &Caveat::OutOfOrder),
            (self.inferred, &Caveat::Inferred),
            (self.midway, &Caveat::Midway),
            (self.one_way, &Caveat::OneWay),
            (self.rtt_bounded, &Caveat::RttUpperBound),
            (self.rtt_unknown, &Caveat::RttUnknown),
            (evicted, &Caveat::Evicted),
        ];
        self.caveats.extend(counted.iter().filter(|(n, _)| *n > 0).map(|(n, caveat)| caveat(*n)));
    }
}
