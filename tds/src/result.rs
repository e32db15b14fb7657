//! The values of a small result, for sqlhop's own queries. Others' results are only skipped.

use crate::cursor::Cursor;
use crate::table::{Column, Context, parse_columns};
use crate::token::id;
use crate::types::Value;
use crate::{Dialect, Error};

/// Columns, and the rows that follow them.
#[derive(Debug, Default)]
pub struct ResultSet<'a> {
    pub columns: Vec<Column<'a>>,
    pub rows: Vec<Vec<Value<'a>>>,
}

impl<'a> ResultSet<'a> {
    /// The first in the whole answer to a batch of plain queries. It has no columns if the response has none.
    pub fn first(payload: &'a [u8], dialect: Dialect) -> Result<Self, Error> {
        let (mut c, mut set) = (Cursor::new(payload), Self::default());
        let done_len = if dialect.version.is_wide() { 13 } else { 9 };
        while let Some(token) = c.peek() {
            match token {
                id::COLMETADATA if set.columns.is_empty() => {
                    c.u8()?;
                    parse_columns(&mut c, dialect, Context::Result, |it| set.columns.push(it))?;
                }
                id::ROW | id::NBCROW => {
                    let row = set.row(&mut c)?;
                    set.rows.push(row);
                }
                id::COLMETADATA | id::DONE | id::DONEINPROC if !set.columns.is_empty() => break,
                id::DONE | id::DONEINPROC | id::DONEPROC => drop(c.take(done_len)?),
                id::ENVCHANGE | id::INFO | id::ORDER | id::TABNAME | id::COLINFO => {
                    c.u8()?;
                    c.us_varbyte()?;
                }
                _ => return Err(Error::UnknownToken { token, offset: c.at() as u64 }),
            }
        }
        Ok(set)
    }

    fn row(&self, c: &mut Cursor<'a>) -> Result<Vec<Value<'a>>, Error> {
        let bitmap = if c.u8()? == id::NBCROW { self.columns.len().div_ceil(8) } else { 0 };
        let nulls = c.take(bitmap)?;
        let value = |(index, column): (usize, &Column<'_>)| match nulls
            .get(index / 8)
            .is_some_and(|byte| byte >> (index % 8) & 1 != 0)
        {
            true => Ok(Value::Null),
            false => Value::parse(c, &column.info),
        };
        self.columns.iter().enumerate().map(value).collect()
    }
}
