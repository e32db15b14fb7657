//! Applications that really run, on a virtual clock: threads, pools, sleeps and joins.
//!
//! A test records one over some link and forecasts another, then runs it over that other link.
//! The world knows its threads and the forecast does not.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use sqlhop_capture::record::*;
use sqlhop_link::{Connection, Link};

pub const US: Nanos = 1_000;
pub const MS: Nanos = 1_000_000;
pub const S: Nanos = 1_000_000_000;

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "most operations are queries")]
pub enum Op {
    /// Opens a connection under a name of the test's, and makes it this thread's current one.
    Connect(usize),
    Use(usize),
    Close,
    /// Gives the current connection to the pool, or takes one from it, opening one if need be.
    Release,
    Borrow,
    Run(Query),
    Sleep(Nanos),
    /// Until this long after the thread was started.
    Until(Nanos),
    Spawn(Vec<Op>),
    /// Takes tasks from the list that all workers share, until there are none.
    Work,
    /// Waits for all the threads that this one started.
    Join,
}

#[derive(Clone)]
pub struct Query {
    pub call: Call,
    pub server: Nanos,
    pub bytes: [u64; 2],
    pub commits: u32,
    pub in_transaction: [bool; 2],
    /// How long the client takes to read the result, with the proxy waiting.
    pub reading: Nanos,
    /// The same values every time.
    pub constant: bool,
    pub stream: u16,
}

pub fn query(pattern: &str) -> Query {
    let (kind, access) = match pattern.split(' ').next() {
        Some("SELECT") => (CallKind::ExecuteSql, Access::Read),
        Some("BEGIN") => (CallKind::Begin, Access::Read),
        Some("COMMIT") => (CallKind::Commit, Access::Read),
        _ => (CallKind::ExecuteSql, Access::Write),
    };
    let table = pattern.split(' ').next_back().unwrap_or_default().into();
    let call = Call { kind, access, table, pattern: pattern.into(), ..Call::default() };
    Query {
        call,
        server: 200 * US,
        bytes: [200, 60],
        commits: 0,
        in_transaction: [false; 2],
        reading: 0,
        constant: false,
        stream: 0,
    }
}

pub fn run(pattern: &str) -> Op {
    Op::Run(query(pattern))
}

pub fn repeat(n: usize, ops: impl FnMut(usize) -> Vec<Op>) -> Vec<Op> {
    (0..n).flat_map(ops).collect()
}

#[derive(Clone, Default)]
pub struct World {
    pub main: Vec<Op>,
    pub seed: u64,
    /// The pool hands out the connection that came back last, and not first.
    pub lifo: bool,
    /// Or it mostly hands out the oldest that is idle, as HikariCP does.
    pub has_favourites: bool,
    pub resets: bool,
    pub mars: bool,
    pub encrypted: bool,
    /// One step in this many is held up by a busy machine.
    pub stall_every: u64,
    /// The real path, and where on it a packet capture is taken: 0 at the client, 1 at the server.
    pub path: Nanos,
    pub tap: Option<u64>,
    /// What the proxy takes to pass a message on. A link's delay counts from arrival, and covers it.
    pub relay: Nanos,
    /// A thread waits for a connection once the pool has this many. 0 is no limit.
    pub pool_size: usize,
    /// The tasks of [`Op::Work`].
    pub queue: Vec<Vec<Op>>,
    /// A read waits for a row that is locked.
    pub reads_blocked: bool,
    /// The capture does not say which locks a call asks for.
    pub hides_locks: bool,
}

pub struct Recording {
    pub records: Vec<Record>,
    pub span_s: f64,
    /// The lives of the threads that ran a query, summed.
    pub visits_s: f64,
}

#[derive(Default)]
struct Thread {
    ops: VecDeque<Op>,
    born: Nanos,
    parent: usize,
    children: usize,
    joining: bool,
    current: usize,
    borrowed: bool,
    queried: bool,
    /// When it sent the query that waits for a lock.
    blocked: Option<Nanos>,
    noise: fastrand::Rng,
}

struct Running<'a> {
    world: &'a World,
    link: Link,
    connections: Vec<(Connection, u64)>,
    names: std::collections::HashMap<usize, usize>,
    pool: VecDeque<usize>,
    records: Vec<Record>,
    last: Nanos,
    /// By key: the connection that holds it, when it came free, and the threads that wait.
    locks: std::collections::HashMap<u64, (Option<usize>, Nanos, Vec<usize>)>,
    /// Threads that wait for a connection, and those that may go on at some time.
    borrowers: VecDeque<usize>,
    woken: Vec<(Nanos, usize)>,
}

impl World {
    pub fn of(main: Vec<Op>) -> Self {
        Self { main, ..Self::default() }
    }

    pub fn record(&self, link: LinkSettings) -> Recording {
        let mut running = Running {
            world: self,
            link: Link::new(LinkSettings { rtt: link.rtt + self.path, ..link }),
            connections: Vec::new(),
            names: Default::default(),
            pool: VecDeque::new(),
            records: Vec::new(),
            last: 0,
            locks: Default::default(),
            borrowers: VecDeque::new(),
            woken: Vec::new(),
        };
        if link != LinkSettings::default() {
            running
                .records
                .push(Record::Link(Box::new(LinkChange { link, ..LinkChange::default() })));
        }
        let noise = fastrand::Rng::with_seed(self.seed);
        let mut threads =
            vec![Thread { ops: self.main.clone().into(), noise, ..Thread::default() }];
        let mut due = BinaryHeap::from([Reverse((0, 0))]);
        let (mut queue, mut visits) = (self.queue.iter(), 0);
        while let Some(Reverse((now, id))) = due.pop() {
            let next = threads.len();
            let thread = &mut threads[id];
            match thread.ops.pop_front() {
                Some(Op::Spawn(ops)) => {
                    thread.children += 1;
                    let (ops, noise, current) = (ops.into(), thread.noise.fork(), thread.current);
                    threads.push(Thread {
                        ops,
                        born: now,
                        parent: id,
                        noise,
                        current,
                        ..Thread::default()
                    });
                    due.extend([Reverse((now, next)), Reverse((now + 20 * US, id))]);
                }
                Some(Op::Join) if thread.children > 0 => thread.joining = true,
                Some(Op::Work) => {
                    if let Some(task) = queue.next() {
                        task.iter()
                            .chain([&Op::Work])
                            .rev()
                            .for_each(|op| thread.ops.push_front(op.clone()));
                    }
                    due.push(Reverse((now, id)));
                }
                Some(op) if running.must_wait(&op, thread, id, now) => thread.ops.push_front(op),
                Some(op) => {
                    due.push(Reverse((running.execute(op, thread, now), id)));
                    due.extend(running.woken.drain(..).map(Reverse));
                }
                None if id > 0 => {
                    visits += if thread.queried { now - thread.born } else { 0 };
                    let at = thread.parent;
                    let parent = &mut threads[at];
                    parent.children -= 1;
                    if parent.children == 0 && std::mem::take(&mut parent.joining) {
                        due.push(Reverse((now, at)));
                    }
                }
                None => {}
            }
        }
        running.records.sort_by_key(Record::at);
        let opened = running.records.iter().find(|record| matches!(record, Record::Opened(_)));
        let span_s = seconds(running.last - opened.map_or(0, Record::at));
        Recording { records: running.records, span_s, visits_s: seconds(visits) }
    }
}

impl Running<'_> {
    /// Puts the thread in line if the pool is full or its row is locked.
    fn must_wait(&mut self, op: &Op, thread: &mut Thread, id: usize, now: Nanos) -> bool {
        match op {
            Op::Borrow
                if self.pool.is_empty()
                    && (1..=self.connections.len()).contains(&self.world.pool_size) =>
            {
                self.borrowers.push_back(id);
                true
            }
            Op::Run(query) => {
                let Some(wanted) = self.wanted(query) else { return false };
                let (holder, _, waiting) = self.locks.entry(wanted.key).or_default();
                let held = holder.is_some_and(|holder| holder != thread.current);
                if held {
                    waiting.push(id);
                    thread.blocked.get_or_insert(now);
                }
                held
            }
            _ => false,
        }
    }

    fn wanted<'q>(&self, query: &'q Query) -> Option<&'q Lock> {
        query
            .call
            .locks
            .first()
            .filter(|lock| lock.kind != LockKind::Read || self.world.reads_blocked)
    }

    /// Returns when the thread can go on.
    fn execute(&mut self, op: Op, thread: &mut Thread, now: Nanos) -> Nanos {
        match op {
            Op::Connect(name) => {
                self.names.insert(name, self.connections.len());
                return self.connect(thread, now);
            }
            Op::Use(name) => thread.current = self.names[&name],
            Op::Close => {
                let conn = ConnId(thread.current as u64);
                self.records.push(Record::Closed(Closed {
                    conn,
                    at: now + self.world.path,
                    ..Closed::default()
                }));
            }
            Op::Release => {
                self.pool.push_back(thread.current);
                self.woken.extend(self.borrowers.pop_front().map(|id| (now, id)));
            }
            Op::Borrow => {
                if self.world.has_favourites {
                    self.pool.make_contiguous().sort_unstable();
                    while self.pool.len() > 1 && thread.noise.f64() < 0.5 {
                        self.pool.rotate_left(1);
                    }
                }
                match if self.world.lifo { self.pool.pop_back() } else { self.pool.pop_front() } {
                    Some(free) => (thread.current, thread.borrowed) = (free, true),
                    None => return self.connect(thread, now),
                }
            }
            Op::Run(query) => return self.exchange(&query, thread, now),
            Op::Sleep(time) => return now + time + thread.noise.u64(50 * US..150 * US),
            Op::Until(time) => return now.max(thread.born + time + thread.noise.u64(..100 * US)),
            Op::Spawn(_) | Op::Join | Op::Work => {}
        }
        now
    }

    /// The client's own time before it sends anything.
    fn work(&self, thread: &mut Thread) -> Nanos {
        let stalls = self.world.stall_every > 0 && thread.noise.u64(..self.world.stall_every) == 0;
        thread.noise.u64(30 * US..90 * US) + if stalls { thread.noise.u64(MS..12 * MS) } else { 0 }
    }

    /// When a message's first and last bytes arrive at the recording, leave it, and are delivered.
    fn send(
        &mut self,
        at: usize,
        direction: Direction,
        bytes: u64,
        from: Nanos,
    ) -> [[Nanos; 2]; 3] {
        let delivery = self.link.send(&mut self.connections[at].0, direction, bytes, from);
        let (mut first, mut last) = (delivery.first, delivery.last);
        let rtt = self.link.settings().rtt;
        if self.world.mars && bytes > 4 * 4096 {
            last = first + bytes.div_ceil(4 * 4096) * rtt;
        }
        last = last.max(from + self.world.relay);
        first = first.max(from + self.world.relay).min(last);
        let sent = [first - rtt / 2, last - rtt / 2];
        match self.world.tap {
            Some(side) if side == direction as u64 => [sent, sent, [first, last]],
            Some(_) => [[first, last]; 3],
            None if self.world.mars => [sent, [first, last], [first, last]],
            None => [[from; 2], [first, last], [first, last]],
        }
    }

    fn connect(&mut self, thread: &mut Thread, now: Nanos) -> Nanos {
        let (at, start) = (self.connections.len(), now + self.work(thread));
        let (conn, world) = (ConnId(at as u64), self.world);
        thread.current = at;
        self.connections.push((Connection::new(conn.0), 0));
        let side = |tap| Some(if world.tap == Some(tap) { world.path } else { 0 });
        let path = Path { client_rtt: side(1), server_rtt: side(0) };
        let seen = start + path.client_rtt.unwrap_or(0) / 2;
        let opened =
            Opened { conn, at: seen, client: "10.0.0.1:1".into(), path, ..Opened::default() };
        self.records.push(Record::Opened(Box::new(opened)));

        let (mut time, mut flights) = (start, Vec::new());
        for direction in [Direction::ToServer, Direction::ToClient].repeat(4) {
            let [arrived, left, delivered] =
                self.send(at, direction, 300, time + thread.noise.u64(100 * US..400 * US));
            flights.push(Flight {
                direction,
                bytes: 300,
                start: arrived[0],
                end: arrived[1],
                sent: left[1],
            });
            time = delivered[1];
        }
        let options = LoginOptions {
            application: "test".into(),
            library: "ODBC".into(),
            ..LoginOptions::default()
        };
        let login = Login {
            conn,
            end: flights[7].sent,
            outcome: LoginOutcome::Accepted,
            options: (!world.encrypted).then_some(options),
            opaque: world.encrypted,
            mars: world.mars,
            flights,
            ..Login::default()
        };
        self.records.push(Record::Login(Box::new(login)));
        self.done(time)
    }

    fn exchange(&mut self, query: &Query, thread: &mut Thread, now: Nanos) -> Nanos {
        let (at, start) =
            (thread.current, thread.blocked.take().unwrap_or(now) + self.work(thread));
        thread.queried = true;
        let asked = self.send(at, Direction::ToServer, query.bytes[0], start);
        let server =
            query.server * thread.noise.u64(80..120) / 100 + self.link.hold(query.commits.into());
        let mut granted = asked[2][1];
        if let Some(wanted) = self.wanted(query) {
            let (holder, free, _) = self.locks.entry(wanted.key).or_default();
            granted = granted.max(*free);
            *holder = (wanted.kind != LockKind::Read).then_some(at).or(*holder);
        }
        for (holder, free, waiting) in self.locks.values_mut().filter(|_| !query.in_transaction[1])
        {
            if holder.take_if(|holder| *holder == at).is_some() {
                *free = granted + server;
                self.woken.extend(waiting.drain(..).zip(1..).map(|(id, turn)| (now + turn, id)));
            }
        }
        let mut answered = self.send(at, Direction::ToClient, query.bytes[1], granted + server);
        if self.world.tap.is_none() {
            answered[0] = answered[0].map(|time| time - self.link.hold(query.commits.into()));
        }
        let end = answered[2][1].max(answered[2][0] + query.reading);
        let blocked = end - answered[2][1];
        let edge = |request: [Nanos; 2], response: [Nanos; 2]| Edge {
            request_start: request[0],
            request_end: request[1],
            response_start: response[0],
            response_end: response[1] + blocked,
        };
        let flow = |bytes: u64| Flow { bytes, packets: bytes.div_ceil(4096) };
        let seq = self.connections[at].1;
        self.connections[at].1 += 1;
        let values = if query.constant { 1 } else { thread.noise.u64(2..) };
        let reset = std::mem::take(&mut thread.borrowed) && self.world.resets;
        let mut exchange = Exchange {
            conn: ConnId(at as u64),
            seq,
            stream: query.stream,
            kind: RequestKind::Rpc,
            reset: if reset { Reset::Connection } else { Reset::No },
            client: edge(asked[0], answered[1]),
            server: edge(asked[1], answered[0]),
            blocked,
            request: flow(query.bytes[0]),
            response: flow(query.bytes[1]),
            commits: query.commits,
            in_transaction: query.in_transaction[0],
            in_transaction_after: query.in_transaction[1],
            rows: query.call.rows,
            calls: [Call { values, ..query.call.clone() }].into(),
            ..Exchange::default()
        };
        if self.world.hides_locks {
            exchange.calls[0].locks.clear();
        }
        if self.world.encrypted {
            exchange.kind = RequestKind::Encrypted;
            exchange.calls = [Call { pattern: "<encrypted>".into(), ..Call::default() }].into();
        }
        self.records.push(Record::End(Box::new(exchange)));
        self.done(end)
    }

    fn done(&mut self, end: Nanos) -> Nanos {
        self.last = self.last.max(end);
        end
    }
}
