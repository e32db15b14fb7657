//! Builds the requests of sqlhop's own statements, which carry values.

use super::Proc;
use super::write::{COLLATION, call, headers, text_param};
use crate::table::Column;
use crate::token::{self, Done};
use crate::types::id;
use crate::utf16::put_b_varchar;
use crate::{Dialect, Error, put_utf16};

/// The most characters in an `nvarchar` that is not `(max)`.
const MAX_NVARCHAR: u16 = 4000;

/// A value that sqlhop's own statements send.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Int(i32),
    /// At most 4,000 characters.
    Text(&'a str),
}

/// `sp_executesql`, as drivers send a statement with the parameters `@P1` and up.
pub fn execute_sql(
    dialect: Dialect,
    descriptor: u64,
    sql: &str,
    arguments: &[Argument<'_>],
) -> Result<Vec<u8>, Error> {
    let mut out = headers(dialect, descriptor);
    call(&mut out, dialect, Proc::ExecuteSql);
    text_param(&mut out, sql);
    let named = || arguments.iter().zip(1..).map(|(&argument, n)| (format!("@P{n}"), argument));
    let declare = |(name, argument)| match argument {
        Argument::Int(_) => format!("{name} int"),
        Argument::Text(_) => format!("{name} nvarchar({MAX_NVARCHAR})"),
    };
    if !arguments.is_empty() {
        text_param(&mut out, &named().map(declare).collect::<Vec<_>>().join(","));
    }
    for (name, argument) in named() {
        put_b_varchar(&mut out, &name);
        out.push(0);
        let (id, max_len) = match argument {
            Argument::Int(_) => (id::INTN, 4),
            Argument::Text(_) => (id::NVARCHAR, 2 * MAX_NVARCHAR),
        };
        put_type(&mut out, id, max_len, COLLATION);
        put_value(&mut out, id, argument)?;
    }
    Ok(out)
}

/// The body of a bulk load. A server wants the columns back as it described them.
pub fn bulk<'a>(
    dialect: Dialect,
    columns: &[Column<'_>],
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Argument<'a>>>,
) -> Result<Vec<u8>, Error> {
    let mut out = vec![token::id::COLMETADATA];
    out.extend((columns.len() as u16).to_le_bytes());
    for Column { name, flags, info } in columns {
        out.extend(&[0; 4][..if dialect.version.is_wide() { 4 } else { 2 }]);
        out.extend(flags.to_le_bytes());
        put_type(&mut out, info.id, info.max_len as u16, info.collation);
        put_b_varchar(&mut out, &name.to_string());
    }
    for row in rows {
        out.push(token::id::ROW);
        for (column, argument) in columns.iter().zip(row) {
            put_value(&mut out, column.info.id, argument)?;
        }
    }
    let done = Done { token: token::id::DONE, status: 0, command: 0, count: 0 };
    token::write::done(&mut out, dialect.version, done);
    Ok(out)
}

fn put_type(out: &mut Vec<u8>, id: u8, max_len: u16, collation: [u8; 5]) {
    out.push(id);
    match id {
        id::INTN => out.push(4),
        id::NVARCHAR => out.extend(max_len.to_le_bytes().into_iter().chain(collation)),
        _ => {}
    }
}

fn put_value(out: &mut Vec<u8>, id: u8, argument: Argument<'_>) -> Result<(), Error> {
    match (id, argument) {
        (id::INT4, Argument::Int(n)) => out.extend(n.to_le_bytes()),
        (id::INTN, Argument::Int(n)) => out.extend([4].into_iter().chain(n.to_le_bytes())),
        (id::NVARCHAR, Argument::Text(text)) => {
            let limit = MAX_NVARCHAR.into();
            let length = Some(text.encode_utf16().count()).filter(|&length| length <= limit);
            let length = length.ok_or(Error::TooLarge { what: "an argument", limit })?;
            out.extend((2 * length as u16).to_le_bytes());
            put_utf16(out, text);
        }
        _ => return Err(Error::UnknownType { id, offset: out.len() }),
    }
    Ok(())
}
