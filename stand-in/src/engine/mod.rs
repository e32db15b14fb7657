//! One client's session: its requests in, and their tokens out. It owns no socket.

mod cursors;
mod locking;
mod metadata;
mod objects;
mod procedures;
mod reply;
mod requests;
mod rows;
mod statements;
mod transaction;

pub(super) use reply::{Client, Reply};

use super::compile::Compiler;
use super::error::{Result, SqlError};
pub(super) use super::session::{Session, Who};
use super::sql::ast::Expr;
use super::value::{Type, Value, cast};

/// Why statements stop following one another.
enum Halt {
    /// Not yet reported to the client.
    Error(SqlError),
    /// An error was reported, and it ends the batch.
    Aborted,
    /// By an attention, or because the client left.
    Cancelled,
    Break,
    Continue,
    Return(i32),
}

impl From<SqlError> for Halt {
    fn from(error: SqlError) -> Self {
        Self::Error(error)
    }
}

type Flow<T = ()> = Result<T, Halt>;

impl Session {
    fn evaluate(&self, expr: &Expr) -> Result<(Value, Type)> {
        Compiler::new(self).evaluate(expr)
    }

    fn evaluate_as(&self, expr: &Expr, ty: Type) -> Result<Value> {
        self.evaluate(expr).and_then(|(value, from)| cast(&value, from, ty))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.undo_to(0);
        self.work.depth = 0;
        self.unlock();
        self.server.locks.release_all(self.who.spid, false, true);
    }
}
