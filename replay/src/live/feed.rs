//! The plan's steps, each joined with its request's bytes and the guard's verdict on them.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::{ConnId, Exchange, LoginOutcome, Nanos, Record, RequestKind};
use sqlhop_net::client::default_login;
use sqlhop_tds::login7::Login7;
use sqlhop_tds::request::Headers;
use sqlhop_tds::{Dialect, Version, feature};

use super::bodies::{Bodies, Body};
use super::guard::Guard;
use super::job::Job;
use super::schedule::{Slot, Turn};
use super::tally::Skip;
use super::{Effort, Options, Part, Survey};
use crate::plan::{Fate, Peer, Plan, Step, StepKind};

pub(super) struct Work {
    pub task: Task,
    pub effort: Effort,
}

pub(super) enum Task {
    /// The connection is opened first if need be, so a job with nothing in it is a login.
    Send {
        origin: Arc<Origin>,
        job: Job,
    },
    /// Nothing is sent, for this long.
    Pass(Nanos),
    Skip(Vec<(Exchange, Skip)>),
    Close(ConnId),
}

/// How to open a recorded connection again.
pub(super) struct Origin {
    pub conn: ConnId,
    /// Empty if it is not known.
    pub recorded_database: String,
    pub login: Login7,
    pub dialect: Dialect,
    pub mars: bool,
    /// Its login is not among the steps that are replayed.
    pub already_open: bool,
}

#[derive(Default)]
struct Conn {
    origin: Option<Arc<Origin>>,
    guard: Guard,
    /// Requests that wait for the one that they go out with. The next on any stream takes them,
    /// so that a commit on another cannot overtake them.
    held: Option<Job>,
}

/// What the plan's reading of the records leaves on the side.
#[derive(Default)]
struct Tee {
    bodies: Bodies,
    /// Bulk loads whose data is not wanted.
    unwanted: HashSet<(ConnId, u64)>,
    failure: Option<io::Error>,
}

pub(super) struct Feed<'a> {
    plan: Plan<Box<dyn Iterator<Item = Record> + 'a>>,
    options: &'a Options,
    tee: Rc<RefCell<Tee>>,
    conns: HashMap<ConnId, Conn>,
    /// What has come out so far.
    pub survey: Survey,
}

impl<'a> Feed<'a> {
    /// Without `bulk_data`, the steps are good for a survey only.
    pub fn new(
        records: impl Iterator<Item = Record> + 'a,
        options: &'a Options,
        bulk_data: bool,
    ) -> Self {
        let tee = Rc::new(RefCell::new(Tee::default()));
        let side = tee.clone();
        let records = records.filter(move |record| {
            let side = &mut *side.borrow_mut();
            match record {
                Record::Begin(begin) if begin.kind == RequestKind::Bulk && !bulk_data => {
                    side.unwanted.insert((begin.conn, begin.seq));
                }
                Record::Fragment(piece) if !side.unwanted.contains(&(piece.conn, piece.seq)) => {
                    side.failure = side.failure.take().or_else(|| side.bodies.add(piece).err());
                }
                Record::End(end) => drop(side.unwanted.remove(&(end.conn, end.seq))),
                _ => {}
            }
            !matches!(record, Record::Fragment(_))
        });
        let plan = Plan::new(Box::new(records) as Box<_>, options.plan.clone());
        Self { plan, options, tee, conns: HashMap::default(), survey: Survey::default() }
    }

    fn take(&mut self, mut step: Step) -> io::Result<(Slot, Work)> {
        let (conn, lasts) = (step.conn(), step.end.saturating_sub(step.start));
        let mut effort = Effort::default();
        let (turn, task) = match std::mem::replace(&mut step.kind, StepKind::Close) {
            StepKind::Connect => (Turn::First, self.connect(&step, lasts)),
            StepKind::Close => {
                self.conns.remove(&conn);
                (Turn::Last, Task::Close(conn))
            }
            StepKind::Request(recorded) => {
                effort.requests = u64::from(step.selected && recorded.kind.is_request());
                (Turn::Stream(step.stream), self.request(&step, *recorded, lasts)?)
            }
        };
        let sends = matches!(task, Task::Send { .. });
        if step.selected && turn != Turn::Last {
            (effort.trips, effort.time) = (sends.into(), lasts.saturating_add(step.wait.pause));
        }
        self.survey.effort += effort;
        let timed = sends || turn == Turn::Last && step.selected;
        let (recorded, Step { id, wait, awaited, .. }) = (step.start..step.end, step);
        let slot = Slot { id, conn, turn, recorded, wait, awaited, timed };
        Ok((slot, Work { task, effort }))
    }

    /// A login that was refused or redirected is not made again: the replay has its own
    /// credentials, and follows its own redirects.
    fn connect(&mut self, step: &Step, lasts: Nanos) -> Task {
        let login = step.peer.login.as_ref().filter(|login| {
            login.outcome == LoginOutcome::Accepted && login.tds_version != 0 && !login.opaque
        });
        if login.is_none() || step.peer.opened.midway || !step.selected {
            return Task::Pass(lasts);
        }
        let origin = origin(&step.peer, dialect(&step.peer, &[]), false, self.options);
        self.survey.databases.insert(origin.recorded_database.clone());
        self.conns.entry(step.conn()).or_default().origin = Some(origin.clone());
        Task::Send { origin, job: Job::default() }
    }

    fn request(&mut self, step: &Step, recorded: Exchange, lasts: Nanos) -> io::Result<Task> {
        let mut body = {
            let mut tee = self.tee.borrow_mut();
            // A body with a hole in it would be another request.
            if let Some(failure) = tee.failure.take() {
                return Err(failure);
            }
            tee.bodies.take(recorded.conn, recorded.seq)
        };
        if !step.selected || recorded.kind == RequestKind::ResponseOnly {
            return Ok(Task::Pass(lasts));
        }
        if step.rewrite.fate == Fate::Dropped {
            return Ok(Task::Skip(vec![(recorded, Skip::CommitGrouped)]));
        }
        let conn = self.conns.entry(recorded.conn).or_default();
        let dialect = match &conn.origin {
            Some(origin) => origin.dialect,
            None => dialect(&step.peer, &head(&body)?),
        };
        let verdict = conn.guard.judge(&recorded, &mut body, dialect, self.options)?;
        self.survey.add(&recorded, &verdict, step.rewrite.cut);

        let idle = recorded.kind == RequestKind::Attention;
        let origin = match (&conn.origin, verdict.skip) {
            (Some(origin), _) => origin.clone(),
            (None, Some(reason)) if !verdict.switches_database => {
                return Ok(Task::Skip(vec![(recorded, reason)]));
            }
            (None, None) if idle => return Ok(Task::Pass(0)),
            (None, _) => {
                let origin = origin(&step.peer, dialect, true, self.options);
                self.survey.databases.insert(origin.recorded_database.clone());
                conn.origin.insert(origin).clone()
            }
        };
        let mut job = conn.held.take().unwrap_or_default();
        if job.parts.is_empty() {
            job.parts.reserve_exact(1);
        }
        job.stream = step.stream;
        job.begin_before |= step.rewrite.begin_before;
        job.commit_after |= step.rewrite.commit_after;
        job.parts.push_back(Part { recorded, body, verdict });
        if step.rewrite.fate == Fate::Held {
            conn.held = Some(job);
            return Ok(Task::Pass(0));
        }
        Ok(Task::Send { origin, job })
    }
}

impl Iterator for Feed<'_> {
    type Item = io::Result<(Slot, Work)>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = self.plan.next()?;
        Some(self.take(step))
    }
}

fn head(body: &Body) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    body.read(0, 1 << 16, &mut head).map(|()| head)
}

/// Where the login was not seen, a request's first bytes tell.
fn dialect(peer: &Peer, request: &[u8]) -> Dialect {
    match peer.login.as_ref().filter(|login| login.tds_version != 0) {
        Some(login) => Dialect {
            version: Version(login.tds_version),
            column_encryption: login.column_encryption,
            data_classification: login.data_classification,
        },
        None if Headers::are_present(request) => Dialect::default(),
        None => Dialect::of(Version::V7_1),
    }
}

fn origin(peer: &Peer, dialect: Dialect, already_open: bool, options: &Options) -> Arc<Origin> {
    let recorded = peer.login.clone().unwrap_or_default();
    let asked = recorded.options.as_ref().map(|options| options.database.as_str());
    let database = Some(recorded.database.as_str()).filter(|name| !name.is_empty()).or(asked);
    let recorded_database = database.unwrap_or_default().to_owned();

    let mut login = default_login(options.mapping.target(&recorded_database));
    if let Some(asked) = &recorded.options {
        login.host = asked.host.to_string();
        login.application = asked.application.to_string();
        login.library = asked.library.to_string();
        login.language = asked.language.to_string();
        (login.flags, login.lcid) = (asked.flags, asked.lcid);
    }
    login.version = match dialect.version {
        // Strict encryption is the connection string's to choose, and 8.0 is otherwise 7.4.
        Version::V8_0 => Version::V7_4,
        version if version.is_wide() => version,
        _ => Version::V7_1,
    };
    let granted = Some(recorded.packet_size).filter(|&size| size != 0);
    login.packet_size = options.packet_size.or(granted).unwrap_or(login.packet_size);
    // Only those that change what requests and responses hold.
    login.features = (recorded.features.iter())
        .filter_map(|&id| match id {
            feature::COLUMN_ENCRYPTION => Some((id, vec![dialect.column_encryption])),
            feature::DATA_CLASSIFICATION => Some((id, vec![dialect.data_classification])),
            feature::JSON | feature::VECTOR => Some((id, vec![1])),
            feature::UTF8 | feature::ENHANCED_ROUTING => Some((id, Vec::new())),
            _ => None,
        })
        .collect();
    let (conn, mars) = (peer.opened.conn, recorded.mars);
    Arc::new(Origin { conn, recorded_database, login, dialect, mars, already_open })
}
