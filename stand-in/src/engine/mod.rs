//! One client's session: its requests in, and their tokens out. It owns no socket.

mod catalog;
mod cursors;
mod metadata;
mod procedures;
mod reply;
mod requests;
mod rows;
mod statements;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use catalog::Catalog;
pub(super) use reply::{Client, Reply};

use super::Server;
use super::compile::Compiler;
use super::error::{Result, SqlError};
use super::sql::ast::Expr;
use super::store::Table;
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

/// What was settled at login.
#[derive(Clone, Default)]
pub(super) struct Who {
    pub spid: u16,
    pub user: String,
    pub application: String,
    pub host: String,
    pub database: String,
    pub scheme: &'static str,
    pub packet_size: u16,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    pub format_only: bool,
    no_count: bool,
    implicit_transactions: bool,
    abort_on_error: bool,
    identity_insert: bool,
}

pub(super) struct Slot {
    name: String,
    pub ty: Type,
    pub value: Value,
}

/// The variables of a batch or a procedure.
#[derive(Default)]
pub(super) struct Frame {
    variables: Vec<Slot>,
    tables: Vec<Arc<Table>>,
}

impl Frame {
    fn position(&self, name: &str) -> Result<usize> {
        let found = self.variables.iter().position(|slot| slot.name == name);
        found.ok_or_else(|| {
            SqlError::new(137, format!("Must declare the scalar variable \"{name}\"."))
        })
    }

    pub fn variable(&self, name: &str) -> Result<&Slot> {
        Ok(&self.variables[self.position(name)?])
    }

    fn assign(&mut self, name: &str, value: &Value, from: Type) -> Result<()> {
        let at = self.position(name)?;
        self.variables[at].value = cast(value, from, self.variables[at].ty)?;
        Ok(())
    }
}

pub(super) struct Session {
    pub server: Arc<Server>,
    pub who: Who,
    pub database: String,
    pub options: Settings,
    pub frame: Frame,
    /// `#temp` tables, by their names in lower case.
    pub temporary: HashMap<String, Arc<Table>>,
    pub row_count: u64,
    pub error_number: u32,
    pub identity: Value,
    /// The error that a `CATCH` block is handling.
    pub caught: Option<SqlError>,
    /// How many `TRY` blocks are open.
    guards: u32,
    /// How many procedures are running.
    nesting: u32,
    /// Whether a commit has waited for the log since a loop last looked for an attention.
    waited: bool,
    work: transaction::Work,
    handles: procedures::Handles,
    /// The table and columns that `INSERT BULK` named, until the rows come.
    bulk: Option<(Arc<Table>, Vec<String>)>,
}

impl Session {
    pub fn new(server: Arc<Server>, who: Who) -> Self {
        Self {
            server,
            database: who.database.clone(),
            who,
            options: Settings::default(),
            frame: Frame::default(),
            temporary: HashMap::new(),
            row_count: 0,
            error_number: 0,
            identity: Value::Null,
            caught: None,
            guards: 0,
            nesting: 0,
            waited: false,
            work: transaction::Work::default(),
            handles: procedures::Handles::default(),
            bulk: None,
        }
    }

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
    }
}
