//! What a client's session holds. `engine` changes it, and `compile` reads it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::Server;
use crate::catalog::{Key, Object, is_private};
use crate::error::{Result, SqlError};
use crate::sql::ast::{Column, Name, Procedure};
use crate::store::{Table, lock};
use crate::value::{Type, Value, cast};

/// What was settled at login.
#[derive(Clone, Default)]
pub struct Who {
    pub spid: u16,
    pub user: String,
    pub application: String,
    pub host: String,
    pub database: String,
    pub scheme: &'static str,
    pub packet_size: u16,
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub format_only: bool,
    pub no_count: bool,
    pub implicit_transactions: bool,
    pub abort_on_error: bool,
    pub identity_insert: bool,
    pub lock_timeout: Option<Duration>,
}

pub struct Slot {
    pub name: String,
    pub ty: Type,
    pub value: Value,
}

/// The variables of a batch or a procedure.
#[derive(Default)]
pub struct Frame {
    pub variables: Vec<Slot>,
    pub tables: Vec<Arc<Table>>,
    /// `SCOPE_IDENTITY()`.
    pub identity: Option<Value>,
}

impl Frame {
    pub fn position(&self, name: &str) -> Result<usize> {
        let found = self.variables.iter().position(|slot| slot.name == name);
        found.ok_or_else(|| {
            SqlError::new(137, format!("Must declare the scalar variable \"{name}\"."))
        })
    }

    pub fn variable(&self, name: &str) -> Result<&Slot> {
        Ok(&self.variables[self.position(name)?])
    }

    pub fn assign(&mut self, name: &str, value: &Value, from: Type) -> Result<()> {
        let at = self.position(name)?;
        self.variables[at].value = cast(value, from, self.variables[at].ty)?;
        Ok(())
    }
}

pub struct Session {
    pub server: Arc<Server>,
    pub who: Who,
    pub database: String,
    pub options: Settings,
    pub frame: Frame,
    /// `#temp` tables, by their names in lower case.
    pub temporary: HashMap<String, Arc<Table>>,
    pub row_count: u64,
    pub error_number: u32,
    /// `@@IDENTITY`, and what `SCOPE_IDENTITY()` was at the end of the last batch.
    pub identity: Value,
    pub batch_identity: Option<Value>,
    /// The users and application roles that it has switched to, the current one last.
    pub users: Vec<String>,
    /// Whether it may hold a lock that ends with its transaction.
    pub locking: bool,
    /// Whether the request in hand tells the client of transactions.
    pub reports: bool,
    /// The error that a `CATCH` block is handling.
    pub caught: Option<SqlError>,
    /// How many `TRY` blocks are open.
    pub guards: u32,
    /// How many procedures are running.
    pub nesting: u32,
    /// Whether a commit has waited for the log since a loop last looked for an attention.
    pub waited: bool,
    pub work: Work,
    pub handles: Handles,
    /// The table and columns that `INSERT BULK` named, until the rows come.
    pub bulk: Option<(Arc<Table>, Vec<String>)>,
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
            batch_identity: None,
            users: Vec::new(),
            locking: false,
            reports: true,
            caught: None,
            guards: 0,
            nesting: 0,
            waited: false,
            work: Work::default(),
            handles: Handles::default(),
            bulk: None,
        }
    }

    pub fn transaction_depth(&self) -> u32 {
        self.work.depth
    }

    pub fn key(&self, name: &Name) -> Key {
        (
            name.database.as_ref().unwrap_or(&self.database).to_lowercase(),
            name.object.to_lowercase(),
        )
    }

    pub fn object(&self, name: &Name) -> Option<Object> {
        let key = self.key(name);
        let table = match key.1.as_bytes() {
            [b'@', ..] => self.frame.tables.iter().find(|table| table.name == key.1),
            _ if is_private(&key) => self.temporary.get(&key.1),
            _ => return lock(&self.server.catalog).0.get(&key).cloned(),
        };
        table.cloned().map(Object::Table)
    }

    pub fn table(&self, name: &Name) -> Result<Arc<Table>> {
        match self.object(name) {
            Some(Object::Table(table)) => Ok(table),
            _ => Err(SqlError::new(208, format!("Invalid object name '{}'.", name.object))),
        }
    }
}

pub enum Undo {
    Put(Arc<Table>, i64),
    Removed(Arc<Table>, i64, Vec<Value>),
    /// What the name stood for before.
    Object(Key, Option<Object>),
}

#[derive(Default)]
pub struct Work {
    /// 0 outside a transaction.
    pub descriptor: u64,
    pub depth: u32,
    pub undo: Vec<Undo>,
    pub savepoints: Vec<(String, usize)>,
}

#[derive(Default)]
pub struct Handles {
    pub prepared: HashMap<i32, Arc<Procedure>>,
    pub cursors: HashMap<i32, Cursor>,
    /// By declaration and text.
    pub parsed: HashMap<(Arc<str>, Arc<str>), Arc<Procedure>>,
}

pub struct Cursor {
    /// The query's, then the row status that drivers expect and hide.
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Value>>,
    /// The number of the last fetch's first row: 0 before the rows, and one too many after them.
    pub first: i64,
    pub fetched: i64,
}
