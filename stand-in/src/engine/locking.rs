//! Waiting for rows and for application locks.

use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use super::procedures::Arguments;
use super::{Flow, Halt, Reply, Session};
use crate::Server;
use crate::compile::Compiler;
use crate::error::{Result, SqlError};
use crate::locks::{Asked, Claim, Mode, Resource};
use crate::sql::ast::Query;
use crate::store::{Program, Store, Table, lock};
use crate::value::Value;

/// How often a session that waits looks for an attention.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// `sp_getapplock`'s return values.
const GRANTED: i32 = 0;
const GRANTED_AFTER_WAIT: i32 = 1;
const TIMED_OUT: i32 = -1;
const DEADLOCKED: i32 = -3;
const BAD_CALL: i32 = -999;

impl Session {
    /// Locks the rows that `program` finds, whose ids are the first of every `width` values, and
    /// gives those values. The store stays locked, so they are still true.
    pub(super) fn lock_rows<'s>(
        &mut self,
        server: &'s Server,
        (table, program, width): (&Table, &Program, usize),
        out: &mut Reply,
    ) -> Flow<(MutexGuard<'s, Store>, Vec<Value>)> {
        loop {
            let store = lock(&server.store);
            let values = store.query(program)?;
            if !table.logged {
                return Ok((store, values));
            }
            // Another transaction may yet roll back, so a row that matched before it counts too.
            let earlier = store.query_uncommitted_away(table, self.who.spid, program)?;
            let rows = values.chunks(width).chain(earlier.chunks(width));
            let mut asked =
                rows.filter_map(|row| Some(self.ask_for_row(table, row[0].int()? as i64)));
            match asked.find(|asked| *asked != Asked::Granted) {
                None => return Ok((store, values)),
                Some(Asked::Deadlock) => return Err(self.deadlock().into()),
                Some(_) => drop(store),
            }
            if !self.await_lock(self.options.lock_timeout, out)? {
                return Err(SqlError::new(1222, "Lock request time out period exceeded.").into());
            }
        }
    }

    pub(super) fn ask_for_row(&mut self, table: &Table, row: i64) -> Asked {
        self.locking = true;
        let claim = Claim { owner: self.who.spid, mode: Mode::Exclusive, for_session: false };
        self.server.locks.ask(&Resource::Row(table.id, row), claim)
    }

    /// Locks what a query reads from its tables that have `UPDLOCK` or `XLOCK`.
    pub(super) fn lock_hinted(&mut self, query: &Query, out: &mut Reply) -> Flow {
        for (at, _) in query.select.from.iter().enumerate().filter(|(_, join)| join.locks) {
            let rows = Compiler::new(self).rows_read(query, at)?;
            if let Some((table, program)) = rows.filter(|_| !self.options.format_only) {
                self.begin_implicitly(out);
                let server = self.server.clone();
                drop(self.lock_rows(&server, (&table, &program, 1), out)?);
            }
        }
        Ok(())
    }

    /// Gives back the locks of a transaction that has ended, or of a statement outside any.
    pub(super) fn unlock(&mut self) {
        if self.work.depth == 0 && std::mem::take(&mut self.locking) {
            lock(&self.server.store).forget_uncommitted(self.who.spid);
            self.server.locks.release_all(self.who.spid, true, false);
        }
    }

    /// False if the time ran out.
    fn await_lock(&mut self, timeout: Option<Duration>, out: &mut Reply) -> Flow<bool> {
        let (locks, owner, started) = (&self.server.locks, self.who.spid, Instant::now());
        loop {
            let left = timeout.map_or(LOOK_EVERY, |time| time.saturating_sub(started.elapsed()));
            if locks.wait(owner, left.min(LOOK_EVERY)) {
                return Ok(true);
            }
            if left.is_zero() {
                return Ok(!locks.withdraw(owner));
            }
            if out.pause(Duration::ZERO).is_err() {
                locks.withdraw(owner);
                return Err(Halt::Cancelled);
            }
        }
    }

    fn deadlock(&self) -> SqlError {
        let spid = self.who.spid;
        let message =
            format!("Session {spid} was chosen as a deadlock victim. Rerun the transaction.");
        SqlError::new(1205, message)
    }

    pub(super) fn get_application_lock(
        &mut self,
        arguments: Arguments,
        out: &mut Reply,
    ) -> Flow<i32> {
        let word = arguments.named("@lockmode", 1).and_then(Value::str).map(str::to_lowercase);
        let mode = match word.as_deref() {
            Some("shared" | "intentshared") => Mode::Shared,
            Some("update") => Mode::Update,
            Some("exclusive" | "intentexclusive") => Mode::Exclusive,
            _ => return Ok(BAD_CALL),
        };
        let Some((resource, for_session)) = self.application_lock(&arguments, 2) else {
            return Ok(BAD_CALL);
        };
        if !for_session {
            self.begin_implicitly(out);
            if self.work.depth == 0 {
                return Ok(BAD_CALL);
            }
            self.locking = true;
        }
        let timeout = match arguments.named("@locktimeout", 3).and_then(Value::int) {
            Some(millis) => millis.try_into().ok().map(Duration::from_millis),
            None => self.options.lock_timeout,
        };
        Ok(
            match self
                .server
                .locks
                .ask(&resource, Claim { owner: self.who.spid, mode, for_session })
            {
                Asked::Granted => GRANTED,
                Asked::Deadlock => DEADLOCKED,
                Asked::Queued if self.await_lock(timeout, out)? => GRANTED_AFTER_WAIT,
                Asked::Queued => TIMED_OUT,
            },
        )
    }

    pub(super) fn release_application_lock(&mut self, arguments: &Arguments) -> Result<i32> {
        match self.application_lock(arguments, 1) {
            None => Ok(BAD_CALL),
            Some((lock, for_session))
                if self.server.locks.release(&lock, self.who.spid, for_session) =>
            {
                Ok(0)
            }
            Some(_) => {
                Err(SqlError::new(1223, "Cannot release an application lock that is not held."))
            }
        }
    }

    /// The lock that a call names, and whether the session is its owner.
    fn application_lock(&self, arguments: &Arguments, owner_at: usize) -> Option<(Resource, bool)> {
        let name = arguments.named("@resource", 0)?.str()?;
        let owner = arguments.named("@lockowner", owner_at).and_then(Value::str);
        let resource = Resource::Application(Arc::new((self.database.to_lowercase(), name.into())));
        Some((resource, owner.is_some_and(|owner| owner.eq_ignore_ascii_case("session"))))
    }
}
