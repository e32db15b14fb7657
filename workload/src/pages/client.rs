//! What holds for all of an application's steps: its connections, processes and statements.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use sqlhop_capture::record::Nanos;
use sqlhop_link::INITIAL_WINDOW;

use super::node::Node;
use crate::chance::SEVERAL;
use crate::table::{Column, Step, StepKind, Store, Tables, visit_piped};

/// Two events on a quiet machine are not timed more closely than this.
pub(crate) const FINEST: Nanos = 20_000;
/// Of the requests that overlap on one MARS connection, this many are remembered.
const SESSIONS: usize = 8;

/// An application, as the server's client.
#[derive(Default)]
pub(crate) struct Client {
    /// In the order that they were first seen.
    pub lines: Vec<Line>,
    pub processes: usize,
    /// By symbol, one of its statements.
    pub symbols: Vec<u32>,
    /// The step of a trace's clock, or 0.
    pub tick: Nanos,
    /// When the last of its nodes ended.
    pub last_end: Option<Nanos>,
    /// How many of its nodes are its own statements, reset their connection, and end a transaction.
    pub statements: usize,
    pub resets: usize,
    pub transactions: usize,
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
    large: [u64; 2],
}

/// A connection's nodes that have started, and that no other follows yet.
type Recent = SmallVec<[(u32, Node); 1]>;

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

    /// See [`crate::table::Place::warmed_by`].
    pub fn warmed_by(&self) -> u64 {
        let [count, bytes] = self.large;
        if self.logged_in || count < SEVERAL as u64 { 0 } else { bytes }
    }
}

impl Client {
    /// `blocks` have its steps in order of start. Also returns its nodes.
    pub fn read(
        blocks: impl Iterator<Item = Vec<Step>>,
        tables: &Tables,
        store: &Store,
    ) -> (Self, Column<Node>) {
        let mut client = Self { symbols: vec![0], ..Self::default() };
        let mut nodes = Column::new(store);
        let mut open: HashMap<u64, (u32, Recent)> = HashMap::default();
        let mut processes = HashMap::default();
        let mut symbols = HashMap::default();
        let mut read = |step: &Step| {
            let (line, recent) = open
                .entry(step.connection)
                .or_insert_with(|| (client.connect(step, tables, &mut processes), Recent::new()));
            client.lines[*line as usize].note(step);
            if step.kind.is_work() {
                let statement = tables.statement(step);
                let mut node = Node::of(step, statement);
                node.line = *line;
                if step.statement != 0 {
                    node.symbol = *symbols.entry(statement.symbol()).or_insert_with(|| {
                        client.symbols.push(step.statement);
                        client.symbols.len() as u32 - 1
                    });
                }
                follow(recent, nodes.len(), &mut node);
                client.last_end = client.last_end.max(Some(node.end));
                client.statements += usize::from(node.is_own);
                client.resets += usize::from(node.resets);
                client.transactions += usize::from(node.concludes);
                nodes.push(node);
            } else if step.kind == StepKind::Close {
                open.remove(&step.connection);
            }
        };
        visit_piped(blocks, &mut read);
        client.processes = processes.len();
        (client, nodes)
    }

    /// Pauses are known no more closely than this.
    pub fn blur(&self) -> Nanos {
        FINEST.max(self.tick / 2)
    }

    /// Whether its clock's tick may hide what waited for what.
    pub fn is_coarse(&self) -> bool {
        self.tick > FINEST
    }

    /// The time between two events, as far as the clock can tell.
    pub fn pause(&self, from: Nanos, to: Nanos) -> f64 {
        to.saturating_sub(from).saturating_add(self.blur()) as f64
    }

    pub fn line(&self, node: &Node) -> &Line {
        &self.lines[node.line as usize]
    }

    /// The machines that its connections come from.
    pub fn hosts(&self) -> u32 {
        self.lines.iter().map(|line| line.host).collect::<HashSet<_>>().len() as u32
    }

    /// Adds the line whose first step this is. `processes` numbers them within the application.
    fn connect(&mut self, step: &Step, tables: &Tables, processes: &mut HashMap<u32, u32>) -> u32 {
        let peer = tables.peer(step);
        let next = processes.len() as u32;
        self.tick = self.tick.max(peer.traced.map_or(0, |traced| traced.tick));
        self.lines.push(Line {
            peer: step.peer,
            host: peer.host,
            process: *processes.entry(peer.process).or_insert(next),
            open: [step.start, Nanos::MAX],
            logged_in: false,
            large: [0; 2],
        });
        self.lines.len() as u32 - 1
    }
}

/// Drivers let one thread use a connection at a time, so under MARS too a request follows
/// whichever ended last, on any session.
fn follow(recent: &mut Recent, at: u32, node: &mut Node) {
    let ended = recent.iter().filter(|(_, other)| other.end <= node.start);
    if let Some((own, before)) = ended.max_by_key(|(_, other)| other.end) {
        node.own = Some(*own);
        if !node.is_own && !node.checks_out {
            node.context = if before.is_own { before.symbol } else { before.context };
        }
        node.is_bound = before.leaves_written;
        node.leaves_written |= node.leaves_open && node.is_bound;
    }
    recent.retain(|(_, other)| other.end > node.start);
    recent.truncate(SESSIONS);
    recent.push((at, *node));
}
