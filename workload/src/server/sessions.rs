//! Follows each session's database, isolation level and transaction, to say what its requests lock
//! and until when.

use bitcode::{Decode, Encode};
use foldhash::HashMap;
use sqlhop_capture::record::{
    Access, Call, CallKind, Exchange, Fidelity, Isolation, Lock, LockKind, Nanos, Outcome, Reset,
};

use super::catalogue::{Catalogue, Intent, Rows, Use};
use super::journal::{Request, Touch};
use crate::loops::is_statement;
use crate::table::{Column, Few, Store};

/// A step, with the times at which the server got it and answered it.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(super) struct Moment {
    pub step: u64,
    pub asked: Nanos,
    pub answered: Nanos,
}

/// A stretch over which a session keeps some locks: a transaction's rows, or one application lock.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(super) struct Tenure {
    pub last_statement: u64,
    /// The step that ends it.
    pub end: Moment,
}

#[derive(Default)]
pub(super) struct Session {
    /// The path's round trip to the server, which is hidden in its response times.
    pub path: Nanos,
    /// The database that it logged in to, and the one that it is in.
    pub home: u32,
    pub database: u32,
    /// A reset leaves it as it is, except on Azure SQL Database.
    isolation: Isolation,
    /// It is traced, and has kept a transaction over a reset. That is a `TransactionScope`, which is
    /// SERIALIZABLE by default, and a trace does not show the level.
    has_hidden_scopes: bool,
    owner: u64,
    /// The tenure of its transaction's rows.
    transaction: Option<u32>,
    /// By key.
    application_locks: HashMap<u64, ApplicationLock>,
    last: Moment,
    last_statement: u64,
}

struct ApplicationLock {
    tenure: u32,
    /// It outlasts the transaction.
    of_session: bool,
}

/// One of a call's locks, under the level that is in force for it.
#[derive(Clone, Copy)]
struct Ask<'a> {
    call: &'a Call,
    lock: &'a Lock,
    rows: Rows,
    level: Isolation,
    /// As [`Use::presumed`].
    presumed: bool,
}

/// What all sessions add to.
pub(super) struct Registers {
    pub catalogue: Catalogue,
    pub tenures: Column<Tenure>,
}

impl Registers {
    pub fn new(scratch: &Store) -> Self {
        Self { catalogue: Catalogue::default(), tenures: Column::new(scratch) }
    }

    fn begin(&mut self) -> u32 {
        self.tenures.push(Tenure::default());
        self.tenures.len() - 1
    }
}

impl Session {
    /// Fills in the owner and the touches of `request`, which is `exchange`'s.
    pub fn run(&mut self, exchange: &Exchange, request: &mut Request, all: &mut Registers) {
        if exchange.reset != Reset::No {
            self.database = self.home;
        }
        self.has_hidden_scopes |=
            exchange.reset == Reset::KeepTransaction && exchange.fidelity.has(Fidelity::TRACED);
        if exchange.reset == Reset::Connection {
            self.interrupt(all);
        } else if !exchange.in_transaction {
            self.end_transaction(all);
        }
        if self.transaction.is_none() && self.application_locks.is_empty() {
            self.owner = request.step;
        }
        request.owner = self.owner;
        self.last =
            Moment { step: request.step, asked: request.asked, answered: request.answered() };
        let stays_open = !ends_transaction(exchange);
        if stays_open && exchange.calls.iter().any(|call| is_statement(call.kind)) {
            self.last_statement = request.step;
        }
        // One that failed, as a deadlock's victim or at a time-out, got nothing.
        let completed = exchange.outcome == Outcome::Complete;
        for call in exchange.calls.iter().filter(|call| completed && call.errors == 0) {
            self.call(call, stays_open, &mut request.touches, all);
        }
        if !stays_open {
            self.end_transaction(all);
        }
    }

    /// Gives up all that it holds, at `moment`.
    pub fn close(&mut self, moment: Moment, all: &mut Registers) {
        self.last = moment;
        self.interrupt(all);
    }

    /// The same where no step is seen to do so: with its last request.
    pub fn interrupt(&mut self, all: &mut Registers) {
        self.end_transaction(all);
        for (_, lock) in self.application_locks.drain() {
            all.tenures.get_mut(lock.tenure).end = self.last;
        }
    }

    fn end_transaction(&mut self, all: &mut Registers) {
        if let Some(tenure) = self.transaction.take() {
            *all.tenures.get_mut(tenure) =
                Tenure { last_statement: self.last_statement, end: self.last };
        }
        for (_, lock) in self.application_locks.extract_if(|_, lock| !lock.of_session) {
            all.tenures.get_mut(lock.tenure).end = self.last;
        }
    }

    fn call(
        &mut self,
        call: &Call,
        stays_open: bool,
        touches: &mut Few<Touch>,
        all: &mut Registers,
    ) {
        for lock in &call.locks {
            let level = match lock.isolation {
                Isolation::Unchanged => self.isolation,
                hinted => hinted,
            };
            let ask = Ask { call, lock, rows: rows_of(call, lock), level, presumed: false };
            touches.extend(self.touch(ask, stays_open, all));
            let is_plain_read = lock.kind == LockKind::Read && level == Isolation::Unchanged;
            if self.has_hidden_scopes && stays_open && is_plain_read {
                let ask = Ask { level: Isolation::Serializable, presumed: true, ..ask };
                touches.extend(self.touch(ask, stays_open, all));
            }
        }
        if let Some((lock, rows)) = &unlisted(call) {
            let ask = Ask { call, lock, rows: *rows, level: Isolation::Unchanged, presumed: false };
            touches.extend(self.touch(ask, stays_open, all));
        }
        if call.isolation != Isolation::Unchanged {
            self.isolation = call.isolation;
        }
        if !call.database.is_empty() {
            self.database = all.catalogue.database(&call.database);
        }
    }

    fn touch(&mut self, ask: Ask<'_>, stays_open: bool, all: &mut Registers) -> Option<Touch> {
        let Ask { call, lock, rows, level, presumed } = ask;
        if lock.kind == LockKind::Release {
            let held = self.application_locks.remove(&lock.key)?;
            all.tenures.get_mut(held.tenure).end = self.last;
            return None;
        }
        let intent = intent_of(lock.kind, level)?;
        let is_kept = lock.kind != LockKind::Read
            || matches!(level, Isolation::RepeatableRead | Isolation::Serializable);
        let tenure = match lock.kind {
            LockKind::SessionApplication => Some(self.application_tenure(lock, all)),
            _ if !stays_open || !is_kept => None,
            LockKind::Application => Some(self.application_tenure(lock, all)),
            _ => Some(*self.transaction.get_or_insert_with(|| all.begin())),
        };
        let table = all.catalogue.table_of(lock, self.database);
        let guards_gaps = level == Isolation::Serializable && intent < Intent::Write;
        let usage = Use { pattern: call.pattern.id(), table, intent, rows, guards_gaps, presumed };
        Some(Touch { usage: all.catalogue.number_use(usage), key: lock.key, tenure })
    }

    fn application_tenure(&mut self, lock: &Lock, all: &mut Registers) -> u32 {
        let of_session = lock.kind == LockKind::SessionApplication;
        let new = || ApplicationLock { tenure: all.begin(), of_session };
        self.application_locks.entry(lock.key).or_insert_with(new).tenure
    }
}

/// Whether the transaction that it ran in is over, though the driver may have begun the next.
fn ends_transaction(exchange: &Exchange) -> bool {
    let ends = |call: &Call| matches!(call.kind, CallKind::Commit | CallKind::Rollback);
    !exchange.in_transaction_after || exchange.commits > 0 || exchange.calls.iter().any(ends)
}

/// `None` if it asks for nothing.
fn intent_of(kind: LockKind, level: Isolation) -> Option<Intent> {
    Some(match (kind, level) {
        (LockKind::Read, Isolation::ReadUncommitted | Isolation::Snapshot) => return None,
        (LockKind::Read, Isolation::Unchanged | Isolation::ReadCommitted) => Intent::CommittedRead,
        (LockKind::Read, _) => Intent::LockingRead,
        (LockKind::UpdateHint, _) => Intent::UpdateHint,
        (LockKind::ExclusiveHint, _) => Intent::ExclusiveHint,
        _ => Intent::Write,
    })
}

fn rows_of(call: &Call, lock: &Lock) -> Rows {
    /// A statement that has locked this many rows of a table takes the whole table instead.
    const ESCALATION: u64 = 5000;
    let writes_alone = call.locks.len() == 1 && call.access == Access::Write;
    match lock.kind {
        _ if writes_alone && call.rows_affected >= ESCALATION => Rows::Whole,
        LockKind::Insert => Rows::Inserted,
        _ if lock.whole => Rows::Whole,
        _ if lock.key == 0 => Rows::Unknown,
        kind if kind.is_of_rows() => Rows::Keyed(lock.columns),
        _ => Rows::Application,
    }
}

/// Stands for what a call may write without saying so.
fn unlisted(call: &Call) -> Option<(Lock, Rows)> {
    let (name, rows) = match call.access {
        _ if !call.locks.is_empty() => return None,
        Access::Unknown if call.kind != CallKind::Unknown => (&call.pattern, Rows::Hidden),
        Access::Write if !call.table.is_empty() => (&call.table, Rows::Unlisted),
        _ => return None,
    };
    Some((Lock { name: name.clone(), ..Lock::default() }, rows))
}
