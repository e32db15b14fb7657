//! Parses one token other than a row, from a slice that may not yet hold all of it.

use super::row::Columns;
use super::{Done, EnvChange, LoginAck, Message, Token, id};
use crate::cursor::Cursor;
use crate::table::{Column, Context, ENCRYPTED, parse_columns};
use crate::types::{Place, TypeInfo, Value, skip_cipher};
use crate::{Dialect, Error, Version, feature};

/// What a token means for the bytes after it.
pub(super) enum Parsed<'a> {
    Token(Token<'a>),
    /// They were left in the caller's scratch.
    Columns,
    AltColumns {
        id: u16,
    },
    AltRow {
        id: u16,
    },
    Features(Vec<(u8, &'a [u8])>),
    /// A return value that is to be skipped as it streams.
    LargeValue {
        ordinal: u16,
        info: TypeInfo,
    },
    /// A token whose body is to be skipped as it streams.
    Skip {
        token: u8,
        len: u32,
    },
}

pub(super) fn token<'a>(
    c: &mut Cursor<'a>,
    dialect: Dialect,
    context: Context,
    offset: u64,
    columns: usize,
    scratch: &mut Columns,
) -> Result<Parsed<'a>, Error> {
    let token = c.u8()?;
    let wide = dialect.version.is_wide();
    Ok(Parsed::Token(match token {
        id::DONE | id::DONEPROC | id::DONEINPROC => {
            let (status, command) = (c.u16()?, c.u16()?);
            let count = if wide { c.u64()? } else { c.u32()?.into() };
            Token::Done(Done { token, status, command, count })
        }
        id::COLMETADATA => {
            scratch.framings.clear();
            if parse_columns(c, dialect, context, |column| scratch.push(&column.info))? {
                return Ok(Parsed::Columns);
            }
            Token::Columns { described: false }
        }
        id::RETURNSTATUS => Token::ReturnStatus(c.u32()? as i32),
        id::RETURNVALUE => return return_value(c, dialect),
        id::ENVCHANGE => Token::EnvChange(EnvChange::parse(c)?, offset..offset + c.at() as u64),
        id::ERROR => Token::Error(sized(c, "ERROR", message)?),
        id::INFO => Token::Info(sized(c, "INFO", message)?),
        id::LOGINACK => Token::LoginAck(sized(c, "LOGINACK", login_ack)?),
        id::FEATUREEXTACK => return features(c).map(Parsed::Features),
        id::DATACLASSIFICATION => {
            skip_classification(c, dialect, columns)?;
            Token::Other(token)
        }
        id::ALTMETADATA => return alt_columns(c, dialect, scratch),
        id::ALTROW => return Ok(Parsed::AltRow { id: c.u16()? }),
        id::OFFSET => return Ok(Parsed::Skip { token, len: 4 }),
        id::TABNAME | id::COLINFO | id::ORDER | id::SSPI => {
            return Ok(Parsed::Skip { token, len: c.u16()?.into() });
        }
        id::SESSIONSTATE | id::FEDAUTHINFO => return Ok(Parsed::Skip { token, len: c.u32()? }),
        _ => return Err(Error::UnknownToken { token, offset }),
    }))
}

/// A token that gives its length. Running out inside that length is an error, not a wait.
fn sized<'a, T>(
    c: &mut Cursor<'a>,
    what: &'static str,
    parse: fn(&mut Cursor<'a>) -> Result<T, Error>,
) -> Result<T, Error> {
    parse(&mut Cursor::new(c.us_varbyte()?)).map_err(|_| c.invalid(what))
}

fn message<'a>(c: &mut Cursor<'a>) -> Result<Message<'a>, Error> {
    Ok(Message { number: c.u32()? as i32, state: c.u8()?, class: c.u8()?, text: c.us_varchar()? })
}

fn login_ack<'a>(c: &mut Cursor<'a>) -> Result<LoginAck<'a>, Error> {
    let _interface = c.u8()?;
    let version = Version(u32::from_be_bytes(c.array()?));
    Ok(LoginAck { version, program: c.b_varchar()?, program_version: c.array()? })
}

fn features<'a>(c: &mut Cursor<'a>) -> Result<Vec<(u8, &'a [u8])>, Error> {
    let mut features = Vec::new();
    loop {
        match c.u8()? {
            feature::TERMINATOR => return Ok(features),
            id => features.push((id, c.l_varbyte()?)),
        }
    }
}

fn return_value<'a>(c: &mut Cursor<'a>, dialect: Dialect) -> Result<Parsed<'a>, Error> {
    let (ordinal, _name, _status) = (c.u16()?, c.b_varchar()?, c.u8()?);
    c.take(if dialect.version.is_wide() { 4 } else { 2 })?;
    let flags = c.u16()?;
    let info = TypeInfo::parse(c, Place::Row)?;
    if dialect.may_encrypt() && flags & ENCRYPTED != 0 {
        c.u32()?;
        skip_cipher(c, Place::Row)?;
        c.u8()?;
    }
    if !info.is_integer() {
        return Ok(Parsed::LargeValue { ordinal, info });
    }
    Ok(Parsed::Token(Token::ReturnValue { ordinal, integer: Value::parse(c, &info)?.integer() }))
}

fn alt_columns<'a>(
    c: &mut Cursor<'a>,
    dialect: Dialect,
    scratch: &mut Columns,
) -> Result<Parsed<'a>, Error> {
    let (count, id, by_columns) = (c.u16()?, c.u16()?, c.u8()?);
    c.take(usize::from(by_columns) * 2)?;
    scratch.framings.clear();
    for _ in 0..count {
        let (_operator, _operand) = (c.u8()?, c.u16()?);
        scratch.push(&Column::parse(c, dialect, Context::Result)?.info);
    }
    Ok(Parsed::AltColumns { id })
}

/// `columns` is how many the result set has.
fn skip_classification(c: &mut Cursor<'_>, dialect: Dialect, columns: usize) -> Result<(), Error> {
    for _labels_then_types in 0..2 {
        for _ in 0..c.u16()? {
            c.b_varchar()?;
            c.b_varchar()?;
        }
    }
    // Version 2 puts a rank, from -1 to 40, before the count of columns.
    let mut ahead = c.clone();
    let ranked = dialect.data_classification >= 2
        || dialect.version == Version::UNSEEN
            && matches!(ahead.u32()? as i32, -1 | 0 | 10 | 20 | 30 | 40)
            && usize::from(ahead.u16()?) == columns;
    let rank = if ranked { 4 } else { 0 };
    c.take(rank)?;
    for _ in 0..c.u16()? {
        let properties = c.u16()?;
        c.take(usize::from(properties) * (4 + rank))?;
    }
    Ok(())
}
