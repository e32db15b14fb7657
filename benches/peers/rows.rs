//! What is measured, and what each measure has to reach.

use std::time::Duration;

use crate::client::Request::{self, Lookup, Scan};
use crate::relay::Route::{self, Direct, Haproxy, Sqlhop, Toxiproxy};
use crate::wire::Table;

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    /// The median exchange, less the asked RTT and a direct exchange on one connection.
    ExtraMicros,
    RequestsPerSecond,
    MegabytesPerSecond,
    /// The work that a crowded host's other threads get done.
    NeighbourSteps,
    IdleCpuPercent,
    ResidentMegabytes,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64, Route),
    AtLeast(f64, Route),
    Under(f64),
    /// Within 3% of this.
    Near(f64),
    /// Shown beside this peer, with nothing to reach.
    Beside(Route),
}

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub figure: Figure,
    pub target: Target,
    pub routes: &'static [Route],
    pub request: Request,
    pub connections: usize,
    pub tls: bool,
    /// Other threads want every core.
    pub crowded: bool,
    /// Set on sqlhop and on Toxiproxy.
    pub rtt: Duration,
    /// More of sqlhop's flags.
    pub flags: &'static [&'static str],
    pub rounds: usize,
    pub round: Duration,
}

const LATENCY: Row = Row {
    name: "latency",
    title: "added to a ping-pong, no link",
    figure: Figure::ExtraMicros,
    target: Target::AtMost(1.0, Haproxy),
    routes: &Route::ALL,
    request: Lookup,
    connections: 1,
    tls: false,
    crowded: false,
    rtt: Duration::ZERO,
    flags: &[],
    rounds: 25,
    round: Duration::from_millis(120),
};

const REQUESTS: Row = Row {
    name: "requests",
    title: "32 connections",
    figure: Figure::RequestsPerSecond,
    target: Target::AtLeast(1.1, Haproxy),
    connections: 32,
    rounds: 15,
    round: Duration::from_millis(250),
    ..LATENCY
};

const WIDE: Row = Row {
    name: "wide",
    title: "8 kB rows",
    figure: Figure::MegabytesPerSecond,
    target: Target::AtLeast(0.95, Haproxy),
    request: Scan(Table::WIDE_32MB),
    connections: 1,
    ..REQUESTS
};

const RTT: Row = Row {
    name: "rtt-2ms",
    title: "error at 2 ms",
    target: Target::AtMost(0.4, Toxiproxy),
    routes: &[Direct, Sqlhop, Toxiproxy],
    rtt: Duration::from_millis(2),
    rounds: 9,
    round: Duration::from_millis(350),
    ..LATENCY
};

const BANDWIDTH: Row = Row {
    name: "bandwidth",
    title: "`--bandwidth 1gbit`",
    target: Target::Near(125.0),
    routes: &[Sqlhop],
    flags: &["--bandwidth", "1gbit"],
    rounds: 3,
    round: Duration::from_secs(1),
    ..WIDE
};

const IDLE: Row = Row {
    name: "idle",
    title: "10 idle connections at 2 ms",
    figure: Figure::IdleCpuPercent,
    target: Target::Under(1.0),
    routes: &[Sqlhop, Toxiproxy],
    connections: 10,
    rounds: 1,
    round: Duration::from_secs(5),
    ..RTT
};

const NEIGHBOURS: Row = Row {
    name: "neighbours",
    title: "crowded host: others' work beside a ping-pong",
    figure: Figure::NeighbourSteps,
    target: Target::AtLeast(0.95, Haproxy),
    routes: &[Direct, Sqlhop, Haproxy],
    crowded: true,
    rounds: 9,
    round: Duration::from_millis(250),
    ..LATENCY
};

const fn with_tls(name: &'static str, title: &'static str, row: Row) -> Row {
    Row {
        name,
        title,
        target: Target::Beside(Haproxy),
        routes: &[Direct, Sqlhop, Haproxy],
        tls: true,
        ..row
    }
}

pub const ROWS: &[Row] = &[
    LATENCY,
    REQUESTS,
    WIDE,
    Row { name: "narrow", title: "4-byte rows", request: Scan(Table::NARROW_30MB), ..WIDE },
    RTT,
    Row { name: "rtt-10ms", title: "error at 10 ms", rtt: Duration::from_millis(10), ..RTT },
    Row {
        name: "rtt-250us",
        title: "error at 250 µs",
        target: Target::Under(60.0),
        routes: &[Direct, Sqlhop],
        rtt: Duration::from_micros(250),
        ..RTT
    },
    Row {
        name: "busy",
        title: "error at 2 ms, 100 busy connections",
        target: Target::AtMost(0.25, Toxiproxy),
        connections: 100,
        ..RTT
    },
    Row {
        name: "large",
        title: "256 MB at 10 ms, `--no-slow-start`",
        target: Target::AtLeast(1.0, Toxiproxy),
        routes: RTT.routes,
        request: Scan(Table::WIDE_256MB),
        rtt: Duration::from_millis(10),
        flags: &["--no-slow-start"],
        rounds: 7,
        ..WIDE
    },
    BANDWIDTH,
    Row {
        name: "shared",
        title: "`--bandwidth 100mbit`, 4 connections",
        target: Target::Near(12.5),
        request: Scan(Table::WIDE_5MB),
        connections: 4,
        flags: &["--bandwidth", "100mbit"],
        ..BANDWIDTH
    },
    Row {
        name: "window",
        title: "`--window 250kB` at 10 ms",
        target: Target::Near(25.0),
        rtt: Duration::from_millis(10),
        flags: &["--window", "250kB", "--no-slow-start"],
        ..BANDWIDTH
    },
    IDLE,
    Row {
        name: "memory",
        title: "1,000 idle connections",
        figure: Figure::ResidentMegabytes,
        target: Target::Under(64.0),
        routes: &[Sqlhop, Haproxy, Toxiproxy],
        connections: 1000,
        rtt: Duration::ZERO,
        round: Duration::from_secs(1),
        ..IDLE
    },
    Row {
        name: "crowded",
        title: "crowded host: added to a ping-pong",
        target: Target::Beside(Haproxy),
        routes: &[Direct, Sqlhop, Haproxy],
        crowded: true,
        ..LATENCY
    },
    Row { name: "crowded-2ms", title: "crowded host: error at 2 ms", crowded: true, ..RTT },
    NEIGHBOURS,
    Row {
        name: "neighbours-2ms",
        title: "crowded host: others' work, 8 connections at 2 ms",
        target: Target::AtLeast(0.97, Toxiproxy),
        routes: &[Sqlhop, Toxiproxy],
        connections: 8,
        rtt: RTT.rtt,
        ..NEIGHBOURS
    },
    with_tls("tls-latency", "added to a ping-pong, TLS", LATENCY),
    Row {
        target: Target::AtLeast(1.3, Haproxy),
        ..with_tls("tls-requests", "32 connections, TLS", REQUESTS)
    },
    with_tls("tls-wide", "8 kB rows, TLS", WIDE),
];
