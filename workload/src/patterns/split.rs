//! Whose time an exchange was: the client's, the network's or the server's.

use foldhash::HashMap;
use sqlhop_capture::record::{
    ConnId, Direction, Exchange, Flow, LinkSettings, Login, Nanos, Path, Record, Text, Undelivered,
};
use sqlhop_link::{INITIAL_WINDOW, SEGMENT};
use sqlhop_tds::smp;

use super::add;

/// A pause this long is idle time, and not the client working.
pub const IDLE: Nanos = 1_000_000_000;

/// The longest that a client may be taken to spend on a result of `bytes`: 200 kB a second.
pub fn reading_time(bytes: u64) -> Nanos {
    bytes.saturating_mul(5_000)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split {
    /// The pause before the request unless it was idle, and time spent sending or not reading.
    pub client: Nanos,
    pub network: Nanos,
    pub server: Nanos,
}

impl std::ops::AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        add(&mut self.client, other.client);
        add(&mut self.network, other.network);
        add(&mut self.server, other.server);
    }
}

/// Splits the logins and exchanges among a capture's records.
#[derive(Default)]
pub struct Splitter {
    connections: HashMap<ConnId, Connection>,
    host_index: HashMap<(usize, Text), usize>,
    hosts: Vec<Last>,
    sources: Vec<Source>,
    latest_pause: Nanos,
}

#[derive(Clone, Default)]
struct Connection {
    opened_at: Nanos,
    path: Path,
    host: Option<usize>,
    last: Option<Last>,
    /// Under MARS, the client's library, which decides how it acknowledges packets.
    mars: Option<Text>,
    /// About how many segments its exchanges have had, and how many of them were sent again.
    segments: u64,
    resent: u64,
}

impl Connection {
    /// Counts an exchange's segments, and returns the share that has been lost. A loss shrinks
    /// the window for later exchanges too.
    fn loss(&mut self, exchange: &Exchange, resent: u64) -> f64 {
        let segments =
            [exchange.request, exchange.response].map(|flow| flow.bytes.div_ceil(SEGMENT));
        let segments = segments[0] + segments[1];
        add(&mut self.segments, segments);
        add(&mut self.resent, resent);
        let share = |resent: u64, of: u64| (resent as f64 / of.max(1) as f64).min(1.0);
        share(resent, segments).max(share(self.resent, self.segments))
    }
}

/// The latest response of a connection or a host.
#[derive(Clone, Copy, Default)]
struct Last {
    end: Nanos,
    bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Source {
    link: LinkSettings,
    gap: (Nanos, Nanos),
}

/// Past this many client hosts, pauses are judged by connection alone.
const MAX_HOSTS: usize = 1 << 16;

impl Splitter {
    /// Takes every record in order, and answers for a login or an exchange.
    pub fn split(&mut self, record: &Record) -> Option<Split> {
        match record {
            Record::End(exchange) => return Some(self.exchange(exchange)),
            Record::Login(login) => return Some(self.login(login)),
            Record::Opened(opened) => {
                let key = (opened.conn.source(), Text::from(opened.client_host()));
                let mut host = self.host_index.get(&key).copied();
                if host.is_none() && self.hosts.len() < MAX_HOSTS {
                    host = Some(self.hosts.len());
                    self.host_index.insert(key, self.hosts.len());
                    self.hosts.push(Last { end: opened.at, bytes: 0 });
                }
                let connection = Connection {
                    opened_at: opened.at,
                    path: opened.path,
                    host,
                    ..Connection::default()
                };
                self.connections.insert(opened.conn, connection);
            }
            Record::Closed(closed) => drop(self.connections.remove(&closed.conn)),
            Record::Link(change) => self.source(change.source).link = change.link,
            Record::Gap(gap) => self.source(gap.source).gap = (gap.from, gap.to),
            _ => {}
        }
        None
    }

    /// The part of the latest split's client time that lay before its login or request.
    pub fn latest_pause(&self) -> Nanos {
        self.latest_pause
    }

    pub(super) fn opened_at(&self, conn: ConnId) -> Nanos {
        self.connections.get(&conn).map_or(Nanos::MAX, |c| c.opened_at)
    }

    pub(super) fn rtt(&self, conn: ConnId) -> Nanos {
        let link = self.sources.get(conn.source()).map_or(0, |source| source.link.rtt);
        link.saturating_add(self.connections.get(&conn).map_or(0, |c| c.path.rtt()))
    }

    fn source(&mut self, source: usize) -> &mut Source {
        let source = source.min(u16::MAX.into());
        if self.sources.len() <= source {
            self.sources.resize(source + 1, Source::default());
        }
        &mut self.sources[source]
    }

    /// The client's work before `start`. Where its whole host was quiet, that counts from the
    /// host's last response: the wait of a pooled connection for its turn is nobody's work.
    fn pause(&mut self, conn: ConnId, start: Nanos, next: Last) -> (Nanos, Path) {
        let gap = self.source(conn.source()).gap;
        let connection = self.connections.entry(conn).or_default();
        let mut last = connection.last.replace(next);
        if let Some(host) = connection.host.map(|host| &mut self.hosts[host]) {
            if host.end <= start {
                last = Some(*host);
            }
            if next.end >= host.end {
                *host = next;
            }
        }
        let pause = last.map_or(0, |last| {
            let pause = start.saturating_sub(last.end);
            let unrecorded = gap.0 < start && gap.1 > last.end;
            let idle = pause >= IDLE.saturating_add(reading_time(last.bytes));
            if unrecorded || idle { 0 } else { pause }
        });
        (pause, connection.path)
    }

    fn exchange(&mut self, exchange: &Exchange) -> Split {
        let (client, server) = (exchange.client, exchange.server);
        let lost = exchange.undelivered.as_deref().copied().unwrap_or_default();
        let next = Last { end: client.response_end, bytes: exchange.response.bytes };
        let asked_at = client.request_start.saturating_sub(lost.before);
        let (pause, path) = self.pause(exchange.conn, asked_at, next);
        let link = self.source(exchange.conn.source()).link;
        let connection = self.connections.entry(exchange.conn).or_default();
        let library = connection.mars.as_ref();
        let mars = library.map(|library| smp::packets_per_round_trip(library, exchange.ack_step));
        let brakes = Brakes { link: &link, path, loss: connection.loss(exchange, lost.segments) };

        let whole = exchange.duration();
        let sending = (client.request_end.saturating_sub(client.request_start))
            .saturating_sub(brakes.held_back(exchange.request, mars.and(Some(smp::INITIAL_WINDOW))))
            .saturating_sub(lost.sending);
        let in_client = sending.saturating_add(exchange.blocked).min(whole);
        let thinking = (server.response_start.saturating_sub(server.request_end))
            .saturating_sub(path.server_rtt.unwrap_or(0));
        let streaming = (server.response_end.saturating_sub(server.response_start))
            .saturating_sub(exchange.blocked);
        let held_back = brakes.held_back(exchange.response, mars).min(streaming);
        let in_server = (thinking.saturating_add(streaming - held_back))
            .saturating_sub(lost.answering)
            .min(whole - in_client);
        let hidden = pause.min(path.client_rtt.unwrap_or(0));
        self.latest_pause = pause - hidden;
        // A held commit stands for a slow log, which is the server's.
        let rest = whole - in_client - in_server;
        let log = link.commit_latency.saturating_mul(exchange.commits.into()).min(rest);
        Split {
            client: in_client.saturating_add(pause - hidden),
            network: (rest - log).saturating_add(hidden).saturating_add(lost.before),
            server: in_server + log,
        }
    }

    fn login(&mut self, login: &Login) -> Split {
        let opened_at = self.opened_at(login.conn).min(login.end);
        let dialled_at = opened_at.saturating_sub(login.dialling_in_vain());
        let (pause, path) = self.pause(login.conn, dialled_at, Last { end: login.end, bytes: 0 });
        if let Some(connection) = self.connections.get_mut(&login.conn).filter(|_| login.mars) {
            let library = login.options.as_ref().map(|options| options.library.clone());
            connection.mars = Some(library.unwrap_or_default());
        }
        if login.restated {
            return Split::default();
        }
        let (mut split, mut since) = (Split::default(), opened_at);
        for flight in &login.flights {
            let (side, rtt) = match flight.direction {
                Direction::ToServer if since == opened_at => (&mut split.client, path.rtt()),
                Direction::ToServer => (&mut split.client, path.client_rtt.unwrap_or(0)),
                Direction::ToClient => (&mut split.server, path.server_rtt.unwrap_or(0)),
            };
            add(side, flight.end.saturating_sub(since).saturating_sub(rtt));
            since = since.max(flight.sent);
        }
        if let Some(Undelivered { sending, answering, .. }) = login.undelivered.as_deref() {
            split.client = split.client.saturating_sub(*sending);
            split.server = split.server.saturating_sub(*answering);
        }
        let whole = (login.end - opened_at).saturating_add(login.dialling_in_vain());
        split.network = whole.saturating_sub(split.client).saturating_sub(split.server);
        add(&mut split.client, pause);
        self.latest_pause = pause;
        split
    }
}

/// What may have slowed one exchange's senders.
struct Brakes<'a> {
    link: &'a LinkSettings,
    path: Path,
    /// The share of segments that the real path was seen to lose.
    loss: f64,
}

impl Brakes<'_> {
    /// How long the network may have kept a sender from sending `message`. Under MARS, its receiver
    /// lets `mars` packets through in a round trip.
    fn held_back(&self, message: Flow, mars: Option<u32>) -> Nanos {
        if message.bytes < SEGMENT && mars.is_none() {
            return 0;
        }
        let Self { link, path, .. } = *self;
        let beyond_window = message.packets.saturating_sub(smp::INITIAL_WINDOW.into());
        let mars_rounds = mars.map_or(0, |each| beyond_window.div_ceil(each.into()));
        let mars = path.rtt().saturating_add(link.rtt).saturating_mul(mars_rounds);
        let bytes = message.bytes;
        // Under a loss of p, the window is about 1/√p segments (Mathis and others, 1997).
        let lossy = |loss: f64, rtt: Nanos| {
            let rounds = (bytes / SEGMENT) as f64 * loss.sqrt();
            rtt.saturating_mul(rounds.ceil() as u64)
        };
        let loss = lossy(self.loss, path.rtt()).max(lossy(link.loss.share(), link.rtt));
        if bytes <= INITIAL_WINDOW {
            return mars.max(loss);
        }
        let slow_start = path.rtt().saturating_mul((bytes / INITIAL_WINDOW + 1).ilog2().into());
        let window = link.window.map_or(0, |window| link.rtt.saturating_mul(bytes / window.max(1)));
        let wire = link.bandwidth.map_or(0.0, |bits| bytes as f64 * 8e9 / bits.max(1) as f64);
        mars.max(loss).max(slow_start).max(window).max(wire as Nanos)
    }
}
