//! Transactions, as a list of writes to undo, and the log flush that a commit waits for.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqlhop_tds::token::write;

use super::{Flow, Reply, Session};
use crate::catalog::is_private;
use crate::error::{Result, SqlError};
use crate::session::{Undo, Work};
use crate::store::lock;

const ENV_BEGIN: u8 = 8;
const ENV_COMMIT: u8 = 9;
const ENV_ROLLBACK: u8 = 10;

impl Session {
    pub(super) fn record(&mut self, undo: Undo) {
        self.work.undo.push(undo);
    }

    pub(super) fn begin(&mut self, out: &mut Reply) {
        if self.work.depth == 0 {
            self.work.descriptor = self.server.new_descriptor();
            if self.reports {
                write::env_bytes(out.tokens(), ENV_BEGIN, &self.work.descriptor.to_le_bytes(), &[]);
            }
        }
        self.work.depth += 1;
    }

    pub(super) fn begin_implicitly(&mut self, out: &mut Reply) {
        if self.options.implicit_transactions && self.work.depth == 0 {
            self.begin(out);
        }
    }

    pub(super) fn commit(&mut self, out: &mut Reply) -> Result<()> {
        match self.work.depth {
            0 => {
                return Err(SqlError::new(
                    3902,
                    "The COMMIT has no corresponding BEGIN TRANSACTION.",
                ));
            }
            1 => {
                self.harden();
                self.end(ENV_COMMIT, out);
            }
            _ => self.work.depth -= 1,
        }
        Ok(())
    }

    /// Back to the savepoint of that name, if there is one.
    pub(super) fn rollback(&mut self, name: Option<&str>, out: &mut Reply) -> Result<()> {
        if self.work.depth == 0 {
            return Err(SqlError::new(
                3903,
                "The ROLLBACK has no corresponding BEGIN TRANSACTION.",
            ));
        }
        match self.work.savepoints.iter().rposition(|(saved, _)| Some(saved.as_str()) == name) {
            Some(at) => {
                self.work.savepoints.truncate(at + 1);
                self.undo_to(self.work.savepoints[at].1);
            }
            None => {
                self.undo_to(0);
                self.end(ENV_ROLLBACK, out);
            }
        }
        Ok(())
    }

    pub(super) fn save(&mut self, name: &str) -> Result<()> {
        if self.work.depth == 0 {
            return Err(SqlError::new(628, "Cannot save when there is no active transaction."));
        }
        self.work.savepoints.push((name.into(), self.work.undo.len()));
        Ok(())
    }

    fn end(&mut self, how: u8, out: &mut Reply) {
        if self.reports {
            write::env_bytes(out.tokens(), how, &[], &self.work.descriptor.to_le_bytes());
        }
        self.work = Work::default();
        self.unlock();
    }

    /// Runs a statement that writes: all of it or none, and committed unless a transaction is open.
    pub(super) fn atomically<T>(
        &mut self,
        out: &mut Reply,
        write: impl FnOnce(&mut Self, &mut Reply) -> Flow<T>,
    ) -> Flow<T> {
        self.begin_implicitly(out);
        let mark = self.work.undo.len();
        let outcome = write(self, out);
        if outcome.is_err() {
            self.undo_to(mark);
        } else if self.work.depth == 0 {
            self.harden();
        } else if matches!(self.work.undo.last(), Some(Undo::Put(t, _) | Undo::Removed(t, ..)) if t.name.starts_with('@'))
        {
            // A rollback leaves table variables as they are.
            self.work.undo.truncate(mark);
        }
        self.unlock();
        outcome
    }

    fn harden(&mut self) {
        let logged = self.work.undo.iter().any(|undo| match undo {
            Undo::Put(table, _) | Undo::Removed(table, ..) => table.logged,
            Undo::Object(key, _) => !is_private(key),
        });
        self.work.undo.clear();
        if logged {
            lock(&self.server.counters).commits += 1;
            let latency = Duration::from_nanos(self.server.commit_latency.load(Relaxed));
            self.waited = !latency.is_zero();
            std::thread::sleep(latency);
        }
    }

    pub(super) fn undo_to(&mut self, mark: usize) {
        for undo in self.work.undo.split_off(mark).into_iter().rev() {
            // Keys are not locked, so another session may have taken a deleted row's. Its row stays.
            _ = match undo {
                Undo::Put(table, row) => lock(&self.server.store).remove(&table, row),
                Undo::Removed(table, row, old) => lock(&self.server.store).put(&table, row, &old),
                Undo::Object(key, old) => {
                    self.put_object(&key, old, true);
                    Ok(())
                }
            };
        }
    }
}
