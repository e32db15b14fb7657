//! One application's logins and requests, cut down to what pages and sources are found from.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use sqlhop_capture::record::{Access, Nanos};
use sqlhop_link::INITIAL_WINDOW;

use crate::chance::SEVERAL;
use crate::loops::Overhead;
use crate::patterns::{IDLE, reading_time};
use crate::table::{Members, Statement, Step, StepKind, Stored, Tables};

/// Two events on a quiet machine are not timed more closely than this.
pub(crate) const FINEST: Nanos = 20_000;
/// Of the requests that overlap on one MARS connection, this many are remembered.
const SESSIONS: usize = 8;

/// A step that somebody waits for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    pub start: Nanos,
    pub end: Nanos,
    /// Indexes [`Tables::statements`], and [`Nodes::lines`].
    pub statement: u32,
    pub line: u32,
    /// Numbers [`Statement::symbol`] within the application, in order of first use. 0 is a login.
    pub symbol: u32,
    /// The step that ended last on its connection before it began.
    own: u32,
    pub rows: u32,
    pub values: u32,
    /// The longest that the client may take to read its result, in milliseconds.
    reading_ms: u32,
    /// It is the application's own statement, and no login or chore.
    pub is_own: bool,
    /// It shows that its connection was just taken from a pool: by a reset, or by a ping.
    pub checks_out: bool,
    pub resets: bool,
    /// A transaction is open after it, and one that has written.
    pub leaves_open: bool,
    pub leaves_written: bool,
    /// It is an explicit commit or rollback.
    pub concludes: bool,
    /// It only finishes off what its connection did before.
    pub tidies: bool,
    pub selected: bool,
}

/// A connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub peer: u32,
    pub host: u32,
    /// Numbers its process within the application.
    pub process: u32,
    /// When it was first and last seen to be open.
    pub open: [Nanos; 2],
    pub logged_in: bool,
    /// Its large responses, and the bytes of the largest.
    pub large: [u64; 2],
}

/// What a node waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// The end of another.
    After(u32),
    /// Whatever another waited for: they were sent side by side.
    Beside(u32),
}

/// In order of start.
#[derive(Default)]
pub(crate) struct Nodes {
    pub list: Vec<Node>,
    pub lines: Vec<Line>,
    pub processes: usize,
    /// By symbol, one of its statements.
    pub symbols: Vec<u32>,
    /// The step of a trace's clock, or 0.
    pub tick: Nanos,
}

impl Line {
    fn note(&mut self, step: &Step) {
        match step.kind {
            StepKind::Close => self.open[1] = step.start,
            StepKind::Login => self.logged_in = true,
            _ if step.cost.response.bytes > INITIAL_WINDOW => {
                self.large[0] += 1;
                self.large[1] = self.large[1].max(step.cost.response.bytes);
            }
            _ => {}
        }
    }

    /// See [`Step::warmed_by`].
    pub fn warmed_by(&self) -> u64 {
        let [count, bytes] = self.large;
        if self.logged_in || count < SEVERAL as u64 { 0 } else { bytes }
    }
}

impl Link {
    pub fn from(self) -> usize {
        let (Self::After(node) | Self::Beside(node)) = self;
        node as usize
    }

    /// The same link to another node.
    pub fn to(self, node: u32) -> Self {
        match self {
            Self::After(_) => Self::After(node),
            Self::Beside(_) => Self::Beside(node),
        }
    }
}

impl Node {
    const NONE: u32 = u32::MAX;

    fn of(step: &Step, statement: &Statement, line: u32) -> Self {
        let request = &step.request;
        let leaves_open = step.kind == StepKind::Request && !request.ends_transaction;
        let concludes = statement.is(Overhead::Commit) || statement.is(Overhead::Rollback);
        let reading = if step.cost.is_large() { reading_time(step.cost.response.bytes) } else { 0 };
        Self {
            start: step.start,
            end: step.end(),
            statement: step.statement,
            line,
            symbol: 0,
            own: Self::NONE,
            rows: request.rows.try_into().unwrap_or(u32::MAX),
            values: request.values,
            reading_ms: (reading / 1_000_000).try_into().unwrap_or(u32::MAX),
            is_own: statement.is_own(),
            checks_out: request.resets || statement.is(Overhead::Ping),
            resets: request.resets,
            leaves_open,
            leaves_written: leaves_open && statement.call.access >= Access::Unknown,
            concludes,
            tidies: concludes || statement.call.released().is_some() && !statement.is_own(),
            selected: step.selected,
        }
    }

    pub fn own(&self) -> Option<usize> {
        (self.own != Self::NONE).then_some(self.own as usize)
    }

    pub fn is_login(&self) -> bool {
        self.symbol == 0
    }

    /// The longest that its result may take to read.
    pub fn reading(&self) -> Nanos {
        Nanos::from(self.reading_ms) * 1_000_000
    }

    /// A pause after it that is this long is idle time, and inside no page.
    pub fn patience(&self) -> Nanos {
        IDLE + self.reading()
    }
}

impl Nodes {
    /// Also returns all of the steps' places in `members`, in order of start.
    pub fn of(members: &Members<'_>, tables: &Tables) -> (Self, Vec<Stored>) {
        let mut nodes = Self { list: Vec::with_capacity(members.most()), ..Self::default() };
        let mut lines = HashMap::default();
        let mut processes = HashMap::default();
        let mut places = Vec::with_capacity(members.most());
        members.each(|place, step| {
            let line = *lines.entry(step.connection).or_insert_with(|| {
                let peer = tables.peer(step);
                let next = processes.len() as u32;
                let process = *processes.entry(peer.process).or_insert(next);
                nodes.tick = nodes.tick.max(peer.traced.map_or(0, |traced| traced.tick));
                let open = [step.start, Nanos::MAX];
                nodes.lines.push(Line {
                    peer: step.peer,
                    host: peer.host,
                    process,
                    open,
                    logged_in: false,
                    large: [0; 2],
                });
                nodes.lines.len() as u32 - 1
            });
            nodes.lines[line as usize].note(step);
            places.push((step.start, place));
            if step.kind.is_work() {
                nodes.list.push(Node::of(step, tables.statement(step), line));
            }
        });
        places.sort_by_key(|&(start, _)| start);
        let order = places.iter().map(|&(_, place)| place).collect();
        drop(places);
        nodes.processes = processes.len();
        nodes.list.sort_by_key(|node| node.start);
        nodes.number_symbols(tables);
        nodes.follow_connections();
        (nodes, order)
    }

    /// Pauses are known no more closely than this.
    pub fn blur(&self) -> Nanos {
        FINEST.max(self.tick / 2)
    }

    /// From `from` to the start of `node`, as far as the clock can tell.
    pub fn pause(&self, from: Nanos, node: &Node) -> f64 {
        node.start.saturating_sub(from).saturating_add(self.blur()) as f64
    }

    pub fn line(&self, node: &Node) -> &Line {
        &self.lines[node.line as usize]
    }

    /// The machines that its connections come from.
    pub fn hosts(&self) -> u32 {
        self.lines.iter().map(|line| line.host).collect::<HashSet<_>>().len() as u32
    }

    /// Whether a node must go on in the page of the one before it on its connection.
    pub fn is_bound(&self, node: &Node) -> bool {
        node.own().is_some_and(|own| self.list[own].leaves_written)
    }

    fn number_symbols(&mut self, tables: &Tables) {
        let mut numbers = HashMap::default();
        self.symbols = vec![0];
        for node in self.list.iter_mut().filter(|node| node.statement != 0) {
            let symbol = tables.statements[node.statement as usize].symbol();
            node.symbol = *numbers.entry(symbol).or_insert_with(|| {
                self.symbols.push(node.statement);
                self.symbols.len() as u32 - 1
            });
        }
    }

    /// Drivers let one thread use a connection at a time, so under MARS too a request follows
    /// whichever ended last, on any session.
    fn follow_connections(&mut self) {
        let mut recent: Vec<SmallVec<[u32; 2]>> = vec![SmallVec::new(); self.lines.len()];
        for at in 0..self.list.len() {
            let Node { start, line, .. } = self.list[at];
            let recent = &mut recent[line as usize];
            let end = |other: &u32| self.list[*other as usize].end;
            let own = recent.iter().copied().filter(|other| end(other) <= start).max_by_key(end);
            recent.retain(|other| end(other) > start);
            recent.truncate(SESSIONS);
            recent.push(at as u32);
            if let Some(own) = own {
                let wrote = self.list[own as usize].leaves_written;
                let node = &mut self.list[at];
                node.own = own;
                node.leaves_written |= node.leaves_open && wrote;
            }
        }
    }
}
