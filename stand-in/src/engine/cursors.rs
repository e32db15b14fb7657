//! API server cursors. Each is a read-only snapshot of its query's rows.

use bytes::BufMut;
use sqlhop_tds::put_utf16;
use sqlhop_tds::request::Proc;
use sqlhop_tds::token::id;

use super::procedures::Arguments;
use super::reply::command;
use super::{Flow, Reply, Session};
use crate::error::SqlError;
use crate::session::Cursor;
use crate::sql::ast::{Column, Statement};
use crate::value::{Type, Value};

// Scroll options, and the one concurrency option that is granted.
const FORWARD_ONLY: i32 = 0x04;
const STATIC: i32 = 0x08;
const FAST_FORWARD: i32 = 0x10;
const READ_ONLY: i32 = 0x01;

// Fetch types.
const FIRST: i32 = 0x01;
const NEXT: i32 = 0x02;
const PREVIOUS: i32 = 0x04;
const LAST: i32 = 0x08;
const ABSOLUTE: i32 = 0x10;
const RELATIVE: i32 = 0x20;
const REFRESH: i32 = 0x80;
const INFO: i32 = 0x100;

const DEFAULT_FETCH: i32 = 20;

impl Session {
    pub(super) fn call_cursor(
        &mut self,
        proc: Proc,
        mut arguments: Arguments,
        out: &mut Reply,
    ) -> Flow<i32> {
        // Where the scroll option is. The concurrency option and the row count follow it.
        let (procedure, scroll) = match proc {
            Proc::CursorOpen => (self.parse(proc, &arguments)?, 2),
            Proc::CursorExecute => (self.prepared(&arguments)?, 2),
            Proc::CursorPrepExec => (self.prepare(proc, &mut arguments)?, 4),
            _ => return self.use_cursor(proc, arguments, out).map(|()| 0),
        };
        let (layout, handle) = (proc.layout(), self.server.new_handle());
        let handle_at = layout.returns_cursor.unwrap_or(0);
        let [Statement::Select(query)] = procedure.body.as_slice() else {
            out.info(16954, "Executing SQL directly; no cursor.".into());
            arguments.set(handle_at, 0);
            return self.invoke(&procedure, arguments.from(layout.values), out);
        };
        let (mut columns, rows) = self.in_frame(|session| {
            session.bind(&procedure.parameters, arguments.from(layout.values))?;
            session.collect(query)
        })?;
        if !query.select.from.is_empty() {
            self.begin_implicitly(out);
        }
        columns.push(Column { nullable: false, ..Column::new("ROWSTAT", Type::INT) });
        describe(&columns, out);
        out.done(id::DONEINPROC, 0, command::SELECT, 0);
        let forward = arguments.int(scroll).unwrap_or(0) & (FORWARD_ONLY | FAST_FORWARD);
        arguments.set(handle_at, handle);
        arguments.set(scroll, if forward == 0 { STATIC } else { forward });
        arguments.set(scroll + 1, READ_ONLY);
        arguments.set(scroll + 2, if forward == 0 { rows.len() as i32 } else { -1 });
        self.handles.cursors.insert(handle, Cursor { columns, rows, first: 0, fetched: 0 });
        Ok(0)
    }

    fn use_cursor(&mut self, proc: Proc, mut arguments: Arguments, out: &mut Reply) -> Flow {
        if proc == Proc::PrepExecRpc {
            return Err(SqlError::lacks(proc.name()).into());
        }
        let handle = arguments.int(0).unwrap_or(0);
        let Some(cursor) = self.handles.cursors.get_mut(&handle) else {
            let message = format!("{}: the cursor identifier {handle} is not valid.", proc.name());
            return Err(SqlError::new(16909, message).into());
        };
        if proc == Proc::CursorClose {
            self.handles.cursors.remove(&handle);
            return Ok(());
        }
        if proc == Proc::CursorOption {
            return Ok(());
        }
        if proc == Proc::Cursor {
            const REFRESH_ROW: i32 = 0x08;
            const SET_POSITION: i32 = 0x20;
            let operation = arguments.int(1).unwrap_or(0) & !SET_POSITION;
            let rows = match arguments.int(2).unwrap_or(0).into() {
                0 => 0..cursor.fetched,
                row if (1..=cursor.fetched).contains(&row) => row - 1..row,
                _ => return Err(SqlError::new(16930, "The row is not in the fetch buffer.").into()),
            };
            return match operation {
                0 => Ok(()),
                REFRESH_ROW => {
                    cursor.send(rows, out).and_then(|n| self.counted(command::SELECT, n, out))
                }
                _ => Err(SqlError::new(16929, "The cursor is READ ONLY.").into()),
            };
        }
        let total = cursor.rows.len() as i64;
        let number = i64::from(arguments.int(2).unwrap_or(0));
        let wanted = i64::from(arguments.int(3).unwrap_or(DEFAULT_FETCH).max(0));
        let first = match arguments.int(1).unwrap_or(NEXT) {
            FIRST if wanted == 0 => 0,
            FIRST => 1,
            NEXT => cursor.first + cursor.fetched.max(1),
            PREVIOUS if cursor.first <= 1 => 0,
            PREVIOUS => (cursor.first - wanted).max(1),
            LAST => (total - wanted + 1).max(1),
            ABSOLUTE if number < 0 => total + 1 + number,
            ABSOLUTE => number,
            RELATIVE => cursor.first + number,
            REFRESH => cursor.first,
            INFO => {
                arguments.set(2, if cursor.first > total { -1 } else { cursor.first as i32 });
                arguments.set(3, total as i32);
                return Ok(());
            }
            other => return Err(SqlError::lacks(format!("fetch type {other}")).into()),
        };
        cursor.first = first.clamp(0, total + 1);
        cursor.fetched = if cursor.first == 0 { 0 } else { wanted.min(total + 1 - cursor.first) };
        let count = cursor.send(0..cursor.fetched, out)?;
        self.counted(command::SELECT, count, out)
    }
}

impl Cursor {
    /// Sends some of the last fetch's rows, and counts them.
    fn send(&self, rows: std::ops::Range<i64>, out: &mut Reply) -> Flow<u64> {
        describe(&self.columns, out);
        let (fetched, skipped) = (Value::Int(1), (self.first - 1).max(0) as usize);
        let rows = &self.rows[skipped..][rows.start as usize..rows.end as usize];
        rows.iter().try_for_each(|row| out.row(&self.columns, row.iter().chain([&fetched])))?;
        Ok(rows.len() as u64)
    }
}

/// The columns, then TABNAME and COLINFO to say that the last is hidden (MS-TDS 2.2.7.3).
fn describe(columns: &[Column], out: &mut Reply) {
    const HIDDEN_EXPRESSION: u8 = 0x14;
    const TABLE: &str = "cursor";
    out.columns(columns);
    let out = out.tokens();
    out.push(id::TABNAME);
    out.put_u16_le(3 + 2 * TABLE.len() as u16);
    out.extend([1, TABLE.len() as u8, 0]);
    put_utf16(out, TABLE);
    out.push(id::COLINFO);
    out.put_u16_le(3 * columns.len() as u16);
    (1..columns.len()).for_each(|number| out.extend([number as u8, 1, 0]));
    out.extend([columns.len() as u8, 0, HIDDEN_EXPRESSION]);
}
