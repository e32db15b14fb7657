//! Rows, in one SQLite database in memory that every connection shares.
//!
//! SQLite allows one writer, so its transactions cannot stand for the clients'. Each write here
//! is visible at once, and a client's transaction is a list of writes to undo.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::functions::FunctionFlags;
use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode};

use super::error::{Result, SqlError};
use super::sql::ast::{Column, Index, Shape};
use super::value::{Type, Value};

/// A table's rows, sorted, with each value as text.
pub type Rows = Vec<Vec<Option<String>>>;

/// The most memory that one query's rows may take while they wait to be sent.
const MAX_RESULT_BYTES: usize = 2 << 30;

/// Rows of one table whose committed values are kept while one session changes them.
const MAX_UNCOMMITTED: usize = 64;

/// T-SQL's meaning of an operator or a function, which a query reaches as `call(index, ...)`.
pub(super) type Function = Arc<dyn Fn(&[Value]) -> Result<Value> + Send + Sync>;

/// A query in SQLite's dialect.
#[derive(Default)]
pub(super) struct Program {
    pub sql: String,
    pub parameters: Vec<Value>,
    pub functions: Vec<Function>,
}

impl Program {
    pub fn all_of(table: &Table) -> Self {
        Self { sql: format!("SELECT * FROM t{}", table.id), ..Self::default() }
    }
}

/// In SQLite it is `t<id>`, with columns `c0`, `c1` and so on. It lasts as long as this value.
pub(super) struct Table {
    pub id: i64,
    pub name: String,
    pub columns: Arc<[Column]>,
    /// Whether a write to it needs the log: not so for `#temp` tables and table variables.
    pub logged: bool,
    /// How many identity values have been given out.
    pub identities: AtomicI64,
    /// Never reused, so that an undone delete finds its place free.
    last_row: AtomicI64,
    put_sql: String,
    dropped: Arc<Mutex<Vec<i64>>>,
}

impl Table {
    pub fn column(&self, name: &str) -> Result<usize> {
        let found = self.columns.iter().position(|c| c.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| SqlError::new(207, format!("Invalid column name '{name}'.")))
    }

    pub fn new_row(&self) -> i64 {
        self.last_row.fetch_add(1, Relaxed) + 1
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // The store may be locked by this very thread.
        lock(&self.dropped).push(self.id);
    }
}

#[derive(Default)]
struct Running {
    functions: Vec<Function>,
    failure: Option<SqlError>,
}

pub(super) struct Store {
    db: Connection,
    running: Arc<Mutex<Running>>,
    dropped: Arc<Mutex<Vec<i64>>>,
    last_id: i64,
    /// What rows held before an open transaction changed them: by session, table and row.
    uncommitted: HashMap<u16, HashMap<i64, HashMap<i64, Vec<Value>>>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Store {
    pub fn new() -> rusqlite::Result<Self> {
        let db = Connection::open_in_memory()?;
        db.set_prepared_statement_cache_capacity(256);
        rusqlite::vtab::series::load_module(&db)?;
        let running = Arc::new(Mutex::new(Running::default()));
        let shared = running.clone();
        db.create_scalar_function("call", -1, FunctionFlags::SQLITE_UTF8, move |call| {
            let arguments: Vec<Value> = (1..call.len()).map(|i| read(call.get_raw(i))).collect();
            let mut running = lock(&shared);
            let function = running.functions.get(call.get::<usize>(0)?);
            function.ok_or(rusqlite::Error::InvalidQuery)?(&arguments).map_err(|error| {
                running.failure = Some(error);
                rusqlite::Error::InvalidQuery
            })
        })?;
        // One endless transaction spares each write a commit.
        db.execute_batch("PRAGMA temp_store = MEMORY; BEGIN")?;
        Ok(Self { db, running, dropped: Arc::default(), last_id: 0, uncommitted: HashMap::new() })
    }

    pub fn create(&mut self, name: &str, shape: &Shape) -> Result<Arc<Table>> {
        self.sweep()?;
        self.last_id += 1;
        let id = self.last_id;
        let names: Vec<String> = (0..shape.columns.len()).map(|i| format!("c{i}")).collect();
        let columns = names.join(" COLLATE NOCASE, ");
        self.db.execute_batch(&format!("CREATE TABLE t{id} ({columns} COLLATE NOCASE)"))?;
        let (columns, marks) = (names.join(", "), ", ?".repeat(names.len()));
        let table = Table {
            id,
            name: name.into(),
            columns: shape.columns.as_slice().into(),
            logged: !name.starts_with(['#', '@']),
            identities: AtomicI64::new(0),
            last_row: AtomicI64::new(0),
            put_sql: format!("INSERT INTO t{id} (rowid, {columns}) VALUES (?{marks})"),
            dropped: self.dropped.clone(),
        };
        for (i, column) in shape.columns.iter().enumerate() {
            if table.column(&column.name)? != i || column.name.is_empty() {
                let message = format!("Each column of '{name}' needs a name of its own.");
                return Err(SqlError::new(2705, message));
            }
        }
        shape.indexes.iter().try_for_each(|index| self.index(&table, index))?;
        Ok(Arc::new(table))
    }

    /// Frees the rows of tables that nothing refers to any more.
    fn sweep(&mut self) -> Result<()> {
        let dropped = std::mem::take(&mut *lock(&self.dropped));
        Ok(dropped.iter().try_for_each(|id| self.db.execute_batch(&format!("DROP TABLE t{id}")))?)
    }

    pub fn index(&mut self, table: &Table, index: &Index) -> Result<()> {
        let columns = index.columns.iter().map(|name| Ok(format!("c{}", table.column(name)?)));
        let columns = columns.collect::<Result<Vec<_>>>()?.join(", ");
        let unique = if index.unique { "UNIQUE" } else { "" };
        self.last_id += 1;
        let name =
            index.name.as_ref().map_or(format!("k{}", self.last_id), |n| index_name(table, n));
        let sql = format!("CREATE {unique} INDEX {name} ON t{} ({columns})", table.id);
        self.db.execute_batch(&sql).map_err(|error| duplicate(error, table))
    }

    pub fn drop_index(&mut self, table: &Table, name: &str, quiet: bool) -> Result<()> {
        match self.db.execute_batch(&format!("DROP INDEX {}", index_name(table, name))) {
            Err(_) if !quiet => {
                let message = format!("Cannot drop the index '{name}', because it does not exist.");
                Err(SqlError::new(3701, message))
            }
            _ => Ok(()),
        }
    }

    pub fn put(&self, table: &Table, row: i64, values: &[Value]) -> Result<()> {
        let mut statement = self.db.prepare_cached(&table.put_sql)?;
        statement.raw_bind_parameter(1, row)?;
        for (i, value) in values.iter().enumerate() {
            statement.raw_bind_parameter(i + 2, value)?;
        }
        statement.raw_execute().map(drop).map_err(|error| duplicate(error, table))
    }

    pub fn remove(&self, table: &Table, row: i64) -> Result<()> {
        let sql = format!("DELETE FROM t{} WHERE rowid = ?", table.id);
        Ok(self.db.prepare_cached(&sql)?.execute([row]).map(drop)?)
    }

    /// Notes what a row held before `session` first changed it.
    pub fn note_uncommitted(&mut self, session: u16, table: &Table, row: i64, old: &[Value]) {
        let rows = self.uncommitted.entry(session).or_default().entry(table.id).or_default();
        if rows.len() < MAX_UNCOMMITTED {
            rows.entry(row).or_insert_with(|| old.to_vec());
        }
    }

    pub fn forget_uncommitted(&mut self, session: u16) {
        self.uncommitted.remove(&session);
    }

    /// What `program` would find if the other sessions rolled back their changes to rows of
    /// `table`. Nothing if they have made none.
    pub fn query_uncommitted_away(
        &self,
        table: &Table,
        session: u16,
        program: &Program,
    ) -> Result<Vec<Value>> {
        let others = self.uncommitted.iter().filter(|(other, _)| **other != session);
        let mut rows = others.filter_map(|(_, tables)| tables.get(&table.id)).flatten().peekable();
        if rows.peek().is_none() {
            return Ok(Vec::new());
        }
        self.db.execute_batch("SAVEPOINT earlier")?;
        // A row whose key has been taken since is left out.
        rows.for_each(|(&row, old)| {
            _ = self.remove(table, row).and_then(|()| self.put(table, row, old))
        });
        let found = self.query(program);
        self.db.execute_batch("ROLLBACK TO earlier; RELEASE earlier")?;
        Ok(found.unwrap_or_default())
    }

    /// A table's rows as text, in no order.
    pub fn dump(&self, table: &Table) -> Result<Rows> {
        let values = self.query(&Program::all_of(table))?;
        let show = |(value, column): (&Value, &Column)| match value {
            Value::Bytes(bytes) if column.ty != Type::Guid => Some(format!("0x{}", hex(bytes))),
            _ => super::value::cast(value, column.ty, Type::NVARCHAR_MAX)
                .ok()?
                .str()
                .map(String::from),
        };
        let rows = values.chunks(table.columns.len());
        Ok(rows.map(|row| row.iter().zip(&*table.columns).map(show).collect()).collect())
    }

    /// Every row's values, one after another.
    pub fn query(&self, program: &Program) -> Result<Vec<Value>> {
        lock(&self.running).functions.clone_from(&program.functions);
        let mut statement = self.db.prepare_cached(&program.sql)?;
        for (i, value) in program.parameters.iter().take(statement.parameter_count()).enumerate() {
            statement.raw_bind_parameter(i + 1, value)?;
        }
        let width = statement.column_count();
        let (mut rows, mut values, mut size) = (statement.raw_query(), Vec::new(), 0);
        let failure =
            |error: rusqlite::Error| lock(&self.running).failure.take().unwrap_or(error.into());
        while let Some(row) = rows.next().map_err(failure)? {
            for i in 0..width {
                let value = read(row.get_ref(i)?);
                size += size_of::<Value>() + value.heap_size();
                values.push(value);
            }
            if size > MAX_RESULT_BYTES {
                return Err(SqlError::lacks("a result of over 2 GiB, except from GENERATE_SERIES"));
            }
        }
        Ok(values)
    }
}

/// In hexadecimal, so that no client's text is ever part of a statement for SQLite.
fn index_name(table: &Table, name: &str) -> String {
    format!("i{}_{}", table.id, hex(name.to_lowercase().as_bytes()))
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])).collect()
}

fn duplicate(error: rusqlite::Error, table: &Table) -> SqlError {
    if error.sqlite_error_code() != Some(ErrorCode::ConstraintViolation) {
        return error.into();
    }
    SqlError::new(2627, format!("Cannot insert duplicate key in object '{}'.", table.name))
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        Self::lacks(format!("this query ({cause})"))
    }
}

/// A blob's first byte tells a number of over 64 bits from binary.
const WIDE_NUMBER: u8 = 0;
const BINARY: u8 = 1;

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let tagged = |tag: u8, bytes: &[u8]| ToSqlOutput::from([&[tag], bytes].concat());
        Ok(match self {
            Self::Null => ToSqlOutput::Borrowed(ValueRef::Null),
            Self::Int(n) => match i64::try_from(*n) {
                Ok(n) => n.into(),
                Err(_) => tagged(WIDE_NUMBER, &(n ^ i128::MIN).to_be_bytes()),
            },
            Self::Float(float) => (*float).into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Bytes(bytes) => tagged(BINARY, bytes),
        })
    }
}

fn read(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(n) => Value::Int(n.into()),
        ValueRef::Real(float) => Value::Float(float),
        ValueRef::Text(text) => str::from_utf8(text).map_or(Value::Null, Value::text),
        ValueRef::Blob([BINARY, bytes @ ..]) => Value::Bytes(bytes.into()),
        ValueRef::Blob([_, bytes @ ..]) => bytes
            .try_into()
            .map_or(Value::Null, |bytes| Value::Int(i128::from_be_bytes(bytes) ^ i128::MIN)),
        ValueRef::Null | ValueRef::Blob([]) => Value::Null,
    }
}
