//! The same rows, inserted five ways.

use std::time::{Duration, Instant};

use super::Argument::{Int, Text};
use super::{Error, Session, Table};

/// The rows in one statement of [`Method::MultiRow`].
pub const ROWS_A_STATEMENT: u32 = 100;
/// This many rows share a `parent`.
pub const ROWS_A_PARENT: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A round trip and a commit for each row.
    RowByRow,
    MultiRow,
    /// One round trip, and a commit for each row.
    ServerLoop,
    ServerLoopInTransaction,
    BulkLoad,
}

/// Inserts the ids from 0 up to `rows`, and returns how long that took.
pub fn insert(
    session: &mut Session,
    table: &Table,
    rows: u32,
    way: Method,
) -> Result<Duration, Error> {
    let start = Instant::now();
    match way {
        Method::RowByRow => (0..rows).try_for_each(|id| one(session, table, id).map(drop))?,
        Method::MultiRow => (0..rows).step_by(ROWS_A_STATEMENT as usize).try_for_each(|first| {
            values(session, table, first..rows.min(first + ROWS_A_STATEMENT)).map(drop)
        })?,
        Method::ServerLoop | Method::ServerLoopInTransaction => {
            let (begin, commit) = match way {
                Method::ServerLoop => ("", ""),
                _ => ("BEGIN TRANSACTION; ", " COMMIT TRANSACTION;"),
            };
            let sql = format!(
                "SET NOCOUNT ON; DECLARE @i int = 0; {begin}WHILE @i < {rows} BEGIN \
                 INSERT INTO {table} (id, parent, name) VALUES (@i, @i / {ROWS_A_PARENT}, N'a row'); \
                 SET @i = @i + 1; END;{commit} SET NOCOUNT OFF;"
            );
            session.call(&sql, &[])?;
        }
        Method::BulkLoad => bulk_load(session, table, rows, "a row")?,
    }
    Ok(start.elapsed())
}

/// Inserts one row in one request.
pub(crate) fn one(session: &mut Session, table: &Table, id: u32) -> Result<Duration, Error> {
    values(session, table, id..id + 1)
}

pub(super) fn bulk_load(
    session: &mut Session,
    table: &Table,
    rows: u32,
    name: &'static str,
) -> Result<(), Error> {
    let row = |id: u32| (id as i32, (id / ROWS_A_PARENT) as i32, name);
    Error::unless_rows(table.load(session, (0..rows).map(row))?, rows.into())
}

fn values(
    session: &mut Session,
    table: &Table,
    ids: std::ops::Range<u32>,
) -> Result<Duration, Error> {
    let keys: Vec<_> = ids.map(|id| (id as i32, (id / ROWS_A_PARENT) as i32)).collect();
    let parameters: Vec<_> =
        keys.iter().flat_map(|&(id, parent)| [Int(id), Int(parent), Text("a row")]).collect();
    let tuple = |n| format!("(@P{}, @P{}, @P{})", 3 * n + 1, 3 * n + 2, 3 * n + 3);
    let tuples = (0..keys.len()).map(tuple).collect::<Vec<_>>().join(", ");
    let sql = format!("INSERT INTO {table} (id, parent, name) VALUES {tuples}");
    Ok(session.call(&sql, &parameters)?.time)
}
