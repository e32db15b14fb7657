//! Ways to read rows. Each checks the number of rows, and returns how long it took.

use std::time::{Duration, Instant};

pub use sqlhop_probe::driver::WIDE_ROW;
use sqlhop_probe::driver::wide_rows_sql;

use super::Argument::Int;
use super::inserts::{self, Method, ROWS_A_PARENT};
use super::{Error, Session, Table, Target};

/// A new table that holds the ids from 0 up to `rows`, with an index on `parent`.
pub fn filled(target: &Target, purpose: &str, rows: u32) -> Result<Table, Error> {
    let table = Table::create(target, purpose)?;
    let mut session = target.connect()?;
    inserts::insert(&mut session, &table, rows, Method::BulkLoad)?;
    session.batch(&format!("CREATE INDEX {table}_parent ON {table} (parent)"))?;
    Ok(table)
}

/// Reads one row by its key.
pub fn lookup(session: &mut Session, table: &Table, id: u32) -> Result<Duration, Error> {
    let answer =
        session.call(&format!("SELECT name FROM {table} WHERE id = @P1"), &[Int(id as i32)])?;
    Error::unless_rows(answer.rows, 1).map(|()| answer.time)
}

/// Reads the ids from 0 up to `rows`, a request for each.
pub fn lookups(session: &mut Session, table: &Table, rows: u32) -> Result<Duration, Error> {
    (0..rows).map(|id| lookup(session, table, id)).sum()
}

/// Reads the parents, and then each one's children with a query of their own.
pub fn n_plus_one(
    session: &mut Session,
    parents: &Table,
    children: &Table,
) -> Result<Duration, Error> {
    let start = Instant::now();
    let sql = format!("SELECT id, name FROM {children} WHERE parent = @P1");
    for id in session.integers(&format!("SELECT id, name FROM {parents} ORDER BY id"))? {
        Error::unless_rows(session.call(&sql, &[Int(id as i32)])?.rows, ROWS_A_PARENT.into())?;
    }
    Ok(start.elapsed())
}

/// Reads what [`n_plus_one`] does, which is `rows` children, in one query.
pub fn join(
    session: &mut Session,
    parents: &Table,
    children: &Table,
    rows: u32,
) -> Result<Duration, Error> {
    let answer = session.batch(&format!(
        "SELECT p.id, p.name, c.id, c.name FROM {parents} p \
         JOIN {children} c ON c.parent = p.id ORDER BY p.id"
    ))?;
    Error::unless_rows(answer.rows, rows.into()).map(|()| answer.time)
}

/// Reads `rows` in one request, as one result set or as one for each, and takes `per_row` over each.
pub fn result_sets(
    session: &mut Session,
    table: &Table,
    rows: u32,
    one_each: bool,
    per_row: Duration,
) -> Result<Duration, Error> {
    let select = format!("SELECT id, name FROM {table} WHERE id");
    let sql = if one_each {
        format!(
            "SET NOCOUNT ON; DECLARE @i int = 0; WHILE @i < {rows} \
             BEGIN {select} = @i; SET @i = @i + 1; END; SET NOCOUNT OFF;"
        )
    } else {
        format!("{select} < {rows}")
    };
    let answer = session.call_each(&sql, &[], dawdle(per_row))?;
    Error::unless_rows(answer.rows, rows.into()).map(|()| answer.time)
}

/// Reads at most 100,000 rows of [`WIDE_ROW`] bytes from no table, taking `per_row` over each.
pub fn wide_rows(session: &mut Session, rows: u64, per_row: Duration) -> Result<Duration, Error> {
    let answer = session.call_each(&wide_rows_sql(rows), &[], dawdle(per_row))?;
    Error::unless_rows(answer.rows, rows).map(|()| answer.time)
}

/// A client's work on each row. It sleeps in lumps, which a timer can keep, and makes up for
/// oversleeping, so that the total is the same on every run.
fn dawdle(per_row: Duration) -> impl FnMut(u64) {
    const LUMP: Duration = Duration::from_millis(2);
    let (mut due, mut slept) = (Duration::ZERO, Duration::ZERO);
    move |_| {
        due += per_row;
        if due >= slept + LUMP {
            let start = Instant::now();
            std::thread::sleep(due - slept);
            slept += start.elapsed();
        }
    }
}
