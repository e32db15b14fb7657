//! A window of steps, reduced to what the inference looks at.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use sqlhop_capture::loops::main_call;
use sqlhop_capture::patterns::reading_time;
use sqlhop_capture::record::{Access, CallKind, ConnId, Nanos, Reset};
use sqlhop_link::INITIAL_WINDOW;

use super::stats::median;
use crate::plan::{Step, StepId, StepKind};

/// A long pause is this many times its line's usual one.
const UNUSUAL: f64 = 8.0;

/// A connection, or one MARS session of it: it carries one step at a time.
pub(super) type LineKey = (ConnId, u16);

/// The last step of each open line in the windows before.
#[derive(Default)]
pub(super) struct Lines(HashMap<ConnId, Vec<(u16, Earlier)>>);

/// The previous step of a line.
#[derive(Clone, Copy, Debug)]
pub(super) struct Earlier {
    pub id: StepId,
    pub end: Nanos,
    pub connect: bool,
    /// How much of the pause after it may be spent reading its result.
    pub reading: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Connect,
    Request,
    Close,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub start: Nanos,
    pub end: Nanos,
    pub own: Option<Earlier>,
    /// The next step of its line, as a place in the window. A close is not one.
    pub next: Option<u32>,
    /// Indexes [`Scene::lines`].
    pub line: u32,
    /// The first line of its connection, which stands for the connection.
    pub conn: u32,
    pub client: u32,
    pub host: u32,
    pub kind: Kind,
    pub pattern: u64,
    /// 0 if they are not known, which is not the same as having none.
    pub values: u64,
    pub reads: bool,
    pub reset: bool,
    pub in_transaction: bool,
}

pub(super) struct Line {
    pub key: LineKey,
    /// Places in the window, closes aside.
    pub nodes: Vec<u32>,
    /// The place of its close.
    pub closed: Option<u32>,
    last: Option<Earlier>,
    long_pause: OnceCell<f64>,
}

pub(super) struct Scene {
    pub first_id: StepId,
    /// How many of the steps are settled now. The rest come again in the next window.
    pub ready: usize,
    pub nodes: Vec<Node>,
    pub lines: Vec<Line>,
    /// The places of each application's steps, closes aside.
    pub clients: Vec<Vec<u32>>,
}

impl Node {
    /// The time since the previous step of its line ended.
    pub fn pause(&self) -> Option<Nanos> {
        self.own.map(|own| self.start.saturating_sub(own.end))
    }

    pub fn duration(&self) -> Nanos {
        self.end - self.start
    }
}

impl Earlier {
    fn of(step: &Step) -> Self {
        let bytes = step.exchange().map_or(0, |exchange| exchange.response.bytes);
        let reading = if bytes > INITIAL_WINDOW { reading_time(bytes) } else { 0 };
        Self {
            id: step.id,
            end: step.end,
            connect: matches!(step.kind, StepKind::Connect),
            reading,
        }
    }
}

impl Lines {
    fn last(&self, (conn, stream): LineKey) -> Option<Earlier> {
        self.0.get(&conn)?.iter().find(|line| line.0 == stream).map(|line| line.1)
    }

    /// Moves past `settled`, the first steps of `scene`.
    pub fn advance(&mut self, scene: &Scene, settled: &[Step]) {
        for (step, node) in settled.iter().zip(&scene.nodes) {
            if node.kind == Kind::Close {
                self.0.remove(&step.conn());
            } else if node.next.is_none_or(|next| next as usize >= settled.len()) {
                let streams = self.0.entry(step.conn()).or_default();
                streams.retain(|line| line.0 != step.stream);
                streams.push((step.stream, Earlier::of(step)));
            }
        }
    }
}

impl Scene {
    pub fn new(before: &Lines, steps: &[Step], ready: usize) -> Self {
        let first_id = steps.first().map_or(0, |step| step.id);
        let nodes = Vec::with_capacity(steps.len());
        let mut scene = Self { first_id, ready, nodes, lines: Vec::new(), clients: Vec::new() };
        let mut lines: HashMap<LineKey, usize> = HashMap::default();
        let mut clients: HashMap<u32, usize> = HashMap::default();
        let mut conns: HashMap<ConnId, u32> = HashMap::default();
        let mut owners = Vec::new();
        for (step, at) in steps.iter().zip(0..) {
            let key = (step.conn(), step.stream);
            let index = *lines.entry(key).or_insert_with(|| {
                scene.lines.push(Line {
                    key,
                    nodes: Vec::new(),
                    closed: None,
                    last: before.last(key),
                    long_pause: OnceCell::new(),
                });
                let client = *clients.entry(step.peer.client).or_insert_with(|| {
                    scene.clients.push(Vec::new());
                    scene.clients.len() - 1
                });
                owners.push((*conns.entry(key.0).or_insert(scene.lines.len() as u32 - 1), client));
                scene.lines.len() - 1
            });
            let line = &mut scene.lines[index];
            let (conn, client) = owners[index];
            let node = node(step, index as u32, conn, line.last);
            if node.kind != Kind::Close {
                if let Some(&previous) = line.nodes.last() {
                    scene.nodes[previous as usize].next = Some(at);
                }
                line.nodes.push(at);
                line.last = Some(Earlier::of(step));
                scene.clients[client].push(at);
            } else {
                line.closed = Some(at);
            }
            scene.nodes.push(node);
        }
        scene
    }

    pub fn node(&self, at: u32) -> &Node {
        &self.nodes[at as usize]
    }

    /// The place of a step, if it is in this window.
    pub fn place(&self, id: StepId) -> Option<u32> {
        id.checked_sub(self.first_id).map(|at| at as u32)
    }

    /// The statements that several connections run, by a sample of each one's steps.
    pub fn common_patterns(&self) -> HashSet<u64> {
        let mut first_on = HashMap::default();
        let samples =
            self.lines.iter().flat_map(|line| line.nodes.iter().step_by(line.nodes.len() / 64 + 1));
        let nodes = samples.map(|&at| self.node(at));
        let shared =
            nodes.filter(|node| *first_on.entry(node.pattern).or_insert(node.conn) != node.conn);
        shared.map(|node| node.pattern).collect()
    }

    /// Where a line's pauses become long, by the median of its first ones.
    pub fn long_pause(&self, line: u32) -> f64 {
        let line = &self.lines[line as usize];
        *line.long_pause.get_or_init(|| {
            let pauses = line.nodes.iter().take(64).filter_map(|&at| self.node(at).pause());
            UNUSUAL * median(&mut pauses.map(|pause| pause as f64).collect::<Vec<_>>())
        })
    }

    /// The pause after a large result, if the client may have spent it reading that result.
    pub fn reading(&self, at: usize) -> Nanos {
        let next = self.nodes[at].next.map(|next| self.node(next));
        let pause = next.and_then(|next| next.pause().zip(next.own));
        pause.map_or(0, |(pause, own)| if pause <= own.reading { pause } else { 0 })
    }
}

fn node(step: &Step, line: u32, conn: u32, own: Option<Earlier>) -> Node {
    let exchange = step.exchange();
    let call = exchange.and_then(main_call);
    Node {
        start: step.start,
        end: step.end,
        own,
        next: None,
        line,
        conn,
        client: step.peer.client,
        host: step.peer.host,
        kind: match step.kind {
            StepKind::Connect => Kind::Connect,
            StepKind::Request(_) => Kind::Request,
            StepKind::Close => Kind::Close,
        },
        pattern: call.map_or(0, |call| call.pattern.id()),
        values: call.map_or(0, |call| match call.values {
            0 => u64::from(
                call.kind == CallKind::Batch && !call.pattern.as_str().contains(['?', '<']),
            ),
            values => values,
        }),
        reads: call.is_some_and(|call| call.access == Access::Read),
        reset: exchange.is_some_and(|exchange| exchange.reset != Reset::No),
        in_transaction: exchange.is_some_and(|exchange| exchange.in_transaction),
    }
}
