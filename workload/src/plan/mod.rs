//! A workload's steps in the order that they began, each joined again with its record, for live
//! replay.

mod order;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use sqlhop_capture::record::{ConnId, Exchange, Login, Nanos, Opened, Record};

use self::order::Order;
use crate::executor::{Borrows, StepId, Turn, Wait};
use crate::options::Changed;
use crate::reading::Reading;
use crate::table::{Numbers, Rewrite, Step, StepKind};
use crate::workload::Workload;

/// An executor of a plan remembers this many steps. One that waits for an earlier one goes at once.
pub const HORIZON: u64 = 1 << 18;

/// A step, with all that is needed to take it again.
pub struct Planned {
    /// Counts all applications' steps from 0.
    pub id: StepId,
    pub peer: Arc<Session>,
    /// The MARS session, or 0.
    pub stream: u16,
    pub kind: Action,
    /// When it began and ended in the recording.
    pub start: Nanos,
    pub end: Nanos,
    pub wait: Wait,
    pub turn: Turn,
    /// Numbers its application.
    pub crew: u32,
    pub borrows: Option<Borrows>,
    pub selected: bool,
    pub rewrite: Rewrite,
}

pub enum Action {
    /// It takes no time if the connection was already open.
    Connect,
    Request(Box<Exchange>),
    /// It follows the last step of every stream of its connection. Nothing waits for it.
    Close,
}

/// How a connection began.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub opened: Opened,
    pub login: Option<Login>,
}

/// Gives a workload's steps, reading its capture again as far as each needs.
pub struct Plan<'a, I> {
    workload: &'a Workload,
    applications: Vec<Cursor<'a>>,
    /// By start and number, each application's next step.
    heads: BinaryHeap<Reverse<(Nanos, u64, usize)>>,
    next_id: StepId,
    order: Order,
    records: I,
    numbers: Numbers,
    /// The number of the last record that was read, and when that was made.
    read: (u64, Nanos),
    /// What has been read and not yet given out.
    exchanges: HashMap<u64, Box<Exchange>>,
    sessions: HashMap<ConnId, Arc<Session>>,
}

struct Cursor<'a> {
    steps: Box<dyn Iterator<Item = Step> + 'a>,
    next: Option<Step>,
    /// By its own id, each step's id in the plan.
    ids: Vec<u32>,
    /// The number of its first pool among all applications'.
    first_pool: u32,
}

impl Planned {
    pub fn conn(&self) -> ConnId {
        self.peer.opened.conn
    }
}

impl<'a, I: Iterator<Item = Record>> Plan<'a, I> {
    /// `records` are those that `workload` was read from, with `live` set.
    pub fn new(workload: &'a Workload, changes: Changed, records: I) -> Self {
        let mut plan = Self {
            workload,
            applications: Vec::new(),
            heads: BinaryHeap::new(),
            next_id: 0,
            order: Order::default(),
            records,
            numbers: Numbers::default(),
            read: (0, 0),
            exchanges: HashMap::default(),
            sessions: HashMap::default(),
        };
        let mut first_pool = 0;
        for (at, application) in workload.applications.iter().enumerate() {
            let steps = Box::new(workload.blocks(at, changes).flatten());
            plan.applications.push(Cursor { steps, next: None, ids: Vec::new(), first_pool });
            plan.advance(at);
            first_pool += application.pools.len() as u32;
        }
        plan
    }

    /// Fails if the plan has ended early, because its steps could not be read back.
    pub fn check(&self) -> std::io::Result<()> {
        self.workload.check()
    }

    /// Returns the step that was the application's next.
    fn advance(&mut self, application: usize) -> Option<Step> {
        let cursor = &mut self.applications[application];
        let next = cursor.steps.next();
        self.heads
            .extend(next.as_ref().map(|step| Reverse((step.start, step.number, application))));
        std::mem::replace(&mut cursor.next, next)
    }

    /// Reads on while `wanted` holds of the last record's number and time.
    fn read_while(&mut self, wanted: impl Fn((u64, Nanos)) -> bool) {
        while wanted(self.read)
            && let Some(record) = self.records.next()
        {
            self.read = (self.numbers.of(&record), record.at());
            match record {
                Record::Opened(opened) => {
                    let session = || Arc::new(Session { opened: (*opened).clone(), login: None });
                    self.sessions.entry(opened.conn).or_insert_with(session);
                }
                Record::Login(login) => {
                    let session = self.session(login.conn, login.end);
                    Arc::make_mut(session).login.get_or_insert(*login);
                }
                Record::End(exchange) if !self.workload.capture.slow.contains_key(&self.read.0) => {
                    self.exchanges.insert(self.read.0, exchange);
                }
                _ => {}
            }
        }
    }

    fn session(&mut self, conn: ConnId, at: Nanos) -> &mut Arc<Session> {
        // Its opening may have been lost in a gap.
        let opened = || Opened { conn, at, midway: true, ..Opened::default() };
        self.sessions
            .entry(conn)
            .or_insert_with(|| Arc::new(Session { opened: opened(), login: None }))
    }

    fn action(&mut self, step: &Step) -> Option<Action> {
        // To wait for a slow request's record would be to hold all that came meanwhile.
        if let Some(exchange) = self.workload.capture.slow.get(&step.number) {
            let sent = exchange.client.request_end;
            self.read_while(|(number, at)| number < step.number && at <= sent);
            return Some(Action::Request(Box::new(exchange.clone())));
        }
        self.read_while(|(number, _)| number < step.number);
        match step.kind {
            StepKind::Login | StepKind::Appear => Some(Action::Connect),
            StepKind::Close => Some(Action::Close),
            StepKind::Request | StepKind::Listen => {
                self.exchanges.remove(&step.number).map(Action::Request)
            }
        }
    }
}

impl<I: Iterator<Item = Record>> Iterator for Plan<'_, I> {
    type Item = Planned;

    fn next(&mut self) -> Option<Planned> {
        let Reverse((_, _, at)) = self.heads.pop()?;
        let step = self.advance(at)?;
        let kind = self.action(&step)?;
        let peer = self.session(step.conn(), step.start).clone();
        if step.kind == StepKind::Close {
            self.sessions.remove(&step.conn());
        }
        let id = self.next_id;
        self.next_id += 1;
        let application = &self.workload.applications[at];
        let cursor = &mut self.applications[at];
        let mut wait = Wait::under(&step.place.waits, application.candidate_on_shares()).clone();
        wait.renumber(|own| cursor.ids.get(own as usize).map_or(0, |&id| id.into()));
        if step.kind.is_work() {
            cursor.ids.push(id as u32);
        }
        let borrows = step.place.checkout.and_then(|checkout| {
            let size = application.pools[checkout.pool as usize].size.under(Reading::Likely)?;
            let pool = cursor.first_pool + checkout.pool;
            Some(Borrows {
                pool,
                size,
                idle: size,
                takes: checkout.takes,
                returns: checkout.returns,
            })
        });
        Some(Planned {
            id,
            peer,
            stream: step.stream,
            kind,
            start: step.start,
            end: step.end(),
            wait,
            turn: self.order.place(&step, id),
            crew: at as u32,
            borrows,
            selected: step.selected,
            rewrite: step.rewrite,
        })
    }
}
