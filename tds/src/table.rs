//! Column descriptions (2.2.7.4), and the tables that clients send: table-valued parameters
//! (2.2.5.5.5) and bulk loads (2.2.6.1).

use crate::cursor::Cursor;
use crate::token::id::{COLMETADATA, ROW};
use crate::types::{Framing, Place, TypeInfo, Value, is_known, skip_cipher};
use crate::{Dialect, Error, Utf16, Version};

/// The column count that means "as before" in a result, and NULL in a parameter.
const NO_COLUMNS: u16 = u16::MAX;
pub(crate) const ENCRYPTED: u16 = 0x0800;
/// A table-valued parameter's rows leave such a column out.
const DEFAULT: u16 = 0x0200;
const TVP_END: u8 = 0x00;
const TVP_ROW: u8 = 0x01;
const TVP_ORDER_UNIQUE: u8 = 0x10;
const TVP_COLUMN_ORDERING: u8 = 0x11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column<'a> {
    pub name: Utf16<'a>,
    pub flags: u16,
    pub info: TypeInfo,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    Result,
    Bulk,
    Parameter,
}

impl<'a> Column<'a> {
    pub(crate) fn parse(c: &mut Cursor<'a>, dialect: Dialect, at: Context) -> Result<Self, Error> {
        let wide = dialect.version.is_wide();
        c.take(if wide { 4 } else { 2 })?;
        let flags = c.u16()?;
        let place = if at == Context::Parameter { Place::Parameter } else { Place::Row };
        let info = TypeInfo::parse(c, place)?;
        if info.framing == Framing::Pointer {
            // Bulk loads kept the one-part table name of TDS 7.1.
            let parts = if wide && at == Context::Result { c.u8()? } else { 1 };
            (0..parts).try_for_each(|_| c.us_varchar().map(drop))?;
        }
        if dialect.may_encrypt() && flags & ENCRYPTED != 0 {
            c.take(2 + 4)?;
            skip_cipher(c, place)?;
            c.u8()?;
        }
        Ok(Self { name: c.b_varchar()?, flags, info })
    }
}

/// Reads a COLMETADATA after its token byte. False if it says that the columns are as before.
pub(crate) fn parse_columns<'a>(
    c: &mut Cursor<'a>,
    dialect: Dialect,
    at: Context,
    mut each: impl FnMut(Column<'a>),
) -> Result<bool, Error> {
    let count = c.u16()?;
    if count == NO_COLUMNS {
        return Ok(false);
    }
    let has_keys = || match dialect.version == Version::UNSEEN && count > 0 {
        true => c.clone().array().map(starts_with_keys),
        false => Ok(false),
    };
    if at != Context::Parameter && (dialect.column_encryption > 0 || has_keys()?) {
        skip_keys(c)?;
    }
    for _ in 0..count {
        each(Column::parse(c, dialect, at)?);
    }
    Ok(true)
}

/// Whether the bytes after a column count are a table of keys, which is there on a connection that
/// negotiated column encryption even when it is empty. Without one, they are a user type, which
/// never fills the upper half of its four bytes, then flags, then a type. An empty table moves all
/// that up by two: the flags read as 0, and the true flags stand where the type should.
fn starts_with_keys(bytes: [u8; 9]) -> bool {
    /// The lowest type that cannot be a column's flags, since it would be identity and computed.
    const NOT_FLAGS: u8 = 0x30;
    match bytes {
        [_, _, 0, 0, 0, 0, first, second, third] => {
            !is_known(first) || first < NOT_FLAGS && second == 0 && is_known(third)
        }
        [_, _, 0, 0, ..] => false,
        _ => true,
    }
}

/// The table of column encryption keys (2.2.5.7).
fn skip_keys(c: &mut Cursor<'_>) -> Result<(), Error> {
    for _ in 0..c.u16()? {
        c.take(4 + 4 + 4 + 8)?;
        for _ in 0..c.u8()? {
            c.us_varbyte()?;
            c.b_varchar()?;
            c.us_varchar()?;
            c.b_varchar()?;
        }
    }
    Ok(())
}

/// Rows that a client sent, checked to be whole and decoded on demand.
#[derive(Clone, PartialEq, Eq)]
pub struct Table<'a> {
    /// A parameter's type name. Empty for a bulk load.
    pub type_name: Utf16<'a>,
    /// Those that the rows hold values for.
    pub columns: Vec<Column<'a>>,
    pub row_count: u64,
    rows: &'a [u8],
}

impl<'a> Table<'a> {
    /// Reads a whole bulk-load message. [`crate::token::Decoder::bulk`] counts one as it streams.
    pub fn parse_bulk(payload: &'a [u8], dialect: Dialect) -> Result<Self, Error> {
        let mut c = Cursor::new(payload);
        if c.u8()? != COLMETADATA {
            return Err(Error::Invalid { what: "the bulk load's first token", offset: 0 });
        }
        let mut columns = Vec::new();
        parse_columns(&mut c, dialect, Context::Bulk, |column| columns.push(column))?;
        Self::with_rows(&mut c, Utf16::default(), columns, ROW)
    }

    pub(crate) fn parse_parameter(c: &mut Cursor<'a>, dialect: Dialect) -> Result<Self, Error> {
        let (_database, _schema, type_name) = (c.b_varchar()?, c.b_varchar()?, c.b_varchar()?);
        let mut columns = Vec::new();
        parse_columns(c, dialect, Context::Parameter, |column| columns.push(column))?;
        loop {
            match c.u8()? {
                TVP_END => break,
                TVP_ORDER_UNIQUE => {
                    let count = c.u16()?;
                    c.take(usize::from(count) * 3)?;
                }
                TVP_COLUMN_ORDERING => columns = reordered(c, &columns)?,
                _ => return Err(c.invalid("a table-valued parameter's metadata")),
            }
        }
        // A column with no bytes at all would let a short message cost columns × rows of work.
        columns.retain(|col| col.flags & DEFAULT == 0 && col.info.framing != Framing::Fixed(0));
        let table = Self::with_rows(c, type_name, columns, TVP_ROW)?;
        match c.u8()? {
            TVP_END => Ok(table),
            _ => Err(c.invalid("a table-valued parameter's end")),
        }
    }

    fn with_rows(
        c: &mut Cursor<'a>,
        type_name: Utf16<'a>,
        columns: Vec<Column<'a>>,
        row_token: u8,
    ) -> Result<Self, Error> {
        let (start, mut row_count) = (c.at(), 0);
        while c.peek() == Some(row_token) {
            c.u8()?;
            columns.iter().try_for_each(|column| Value::parse(c, &column.info).map(drop))?;
            row_count += 1;
        }
        Ok(Self { type_name, columns, row_count, rows: c.since(start) })
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<Value<'a>>> {
        let mut c = Cursor::new(self.rows);
        std::iter::from_fn(move || {
            c.u8().ok()?;
            self.columns.iter().map(|column| Value::parse(&mut c, &column.info).ok()).collect()
        })
    }
}

impl std::fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<{} rows of {} columns>", self.row_count, self.columns.len())
    }
}

fn reordered<'a>(c: &mut Cursor<'a>, columns: &[Column<'a>]) -> Result<Vec<Column<'a>>, Error> {
    (0..c.u16()?)
        .map(|_| {
            let index = usize::from(c.u16()?).wrapping_sub(1);
            columns.get(index).copied().ok_or(c.invalid("a column's ordinal"))
        })
        .collect()
}
