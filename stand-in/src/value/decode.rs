//! Values as a client sends them, in parameters and bulk loads (MS-TDS 2.2.5.5).

use sqlhop_tds::Utf16;
use sqlhop_tds::types::{self, TypeInfo, id};

use super::calendar::{self, TICKS_PER_DAY, TICKS_PER_MINUTE, YEAR_1900};
use super::{MAX_SHORT, Type, Value};
use crate::error::{Result, SqlError};

pub fn decode(info: &TypeInfo, value: &types::Value<'_>) -> Result<(Value, Type)> {
    let unknown = || SqlError::lacks(format!("data type 0x{:02X} in this form", info.id));
    let ty = type_of(info).ok_or_else(unknown)?;
    let Some(bytes) = value.bytes() else { return Ok((Value::Null, ty)) };
    let value = read(ty, &bytes).ok_or_else(|| SqlError::protocol(format!("a bad {ty} value")))?;
    Ok((value, ty))
}

fn type_of(info: &TypeInfo) -> Option<Type> {
    let (size, TypeInfo { precision, scale, .. }) = (info.max_len as u8, *info);
    let short = (1..=MAX_SHORT).contains(&(info.max_len as usize));
    let len = if short { info.max_len as usize } else { usize::MAX };
    Some(match info.id {
        id::NULL => Type::Null,
        id::BIT | id::BITN => Type::Bit,
        _ if info.is_integer() && matches!(size, 1 | 2 | 4 | 8) => Type::Int(size),
        id::REAL | id::FLOAT | id::FLOATN if matches!(size, 4 | 8) => Type::Float(size),
        id::SMALLMONEY | id::MONEY | id::MONEYN if matches!(size, 4 | 8) => Type::Money(size),
        id::SMALLDATETIME | id::DATETIME | id::DATETIMEN if matches!(size, 4 | 8) => {
            Type::DateTime(size)
        }
        id::DECIMAL | id::NUMERIC if scale <= precision && (1..=38).contains(&precision) => {
            Type::Decimal { precision, scale }
        }
        id::DATE => Type::Date,
        id::TIME if scale <= 7 => Type::Time(scale),
        id::DATETIME2 if scale <= 7 => Type::DateTime2(scale),
        id::DATETIMEOFFSET if scale <= 7 => Type::DateTimeOffset(scale),
        id::GUID => Type::Guid,
        id::VARIANT => Type::Variant,
        id::XML => Type::NVARCHAR_MAX,
        id::VARBINARY | id::BINARY | id::IMAGE => Type::varbinary(len),
        _ if info.is_utf16() => Type::varchar(true, len / 2),
        _ if info.is_narrow_text() => Type::varchar(false, len),
        _ => return None,
    })
}

fn read(ty: Type, bytes: &[u8]) -> Option<Value> {
    let time = |bytes: &[u8], scale: u8| {
        let ticks =
            unsigned(bytes).filter(|_| bytes.len() <= 5)? * 10i128.pow(7 - u32::from(scale));
        (ticks < TICKS_PER_DAY).then_some(ticks)
    };
    let date_and_time = |bytes: &[u8], scale| {
        let (clock, day) = bytes.split_last_chunk::<3>()?;
        Some(unsigned(day)? * TICKS_PER_DAY + time(clock, scale)?)
    };
    let fits = |len: Option<u16>, size: usize| len.is_none_or(|len| size <= len.into());
    Some(Value::Int(match (ty, bytes.len()) {
        (Type::Text { wide: true, len, .. }, size) if fits(len, size / 2) => {
            let mut text = String::with_capacity(size / 2);
            Utf16(bytes).append_to(&mut text);
            return Some(Value::text(text));
        }
        (Type::Text { len, .. }, size) if fits(len, size) => {
            return Some(Value::text(narrow(bytes)));
        }
        (Type::Binary { len, .. }, size) if fits(len, size) => {
            return Some(Value::Bytes(bytes.into()));
        }
        (Type::Variant, 2..) | (Type::Guid, 16) => return Some(Value::Bytes(bytes.into())),
        (Type::Float(_), 4) => {
            return Some(Value::Float(f32::from_le_bytes(bytes.try_into().ok()?).into()));
        }
        (Type::Float(_), 8) => {
            return Some(Value::Float(f64::from_le_bytes(bytes.try_into().ok()?)));
        }
        (Type::Bit, 1) => (bytes[0] != 0).into(),
        (Type::Int(_), 1) => bytes[0].into(),
        (Type::Int(size), len) if len <= size.into() => signed(bytes)?,
        (Type::Money(_), 4) => signed(bytes)?,
        (Type::Money(_), 8) => signed(&bytes[..4])? << 32 | unsigned(&bytes[4..])?,
        (Type::Decimal { .. }, 2..) => unsigned(&bytes[1..])? * if bytes[0] == 0 { -1 } else { 1 },
        (Type::Date, 3) => unsigned(bytes)? * TICKS_PER_DAY,
        (Type::Time(scale), _) => time(bytes, scale)?,
        (Type::DateTime2(scale), _) => date_and_time(bytes, scale)?,
        (Type::DateTimeOffset(scale), _) => {
            let (utc, minutes) = bytes.split_last_chunk::<2>()?;
            calendar::pack_offset(date_and_time(utc, scale)?, signed(minutes)?.clamp(-840, 840))
        }
        (Type::DateTime(_), 4) => {
            let (days, minutes) = (unsigned(&bytes[..2])?, unsigned(&bytes[2..])?);
            YEAR_1900 + days * TICKS_PER_DAY + minutes * TICKS_PER_MINUTE
        }
        (Type::DateTime(_), 8) => {
            let milliseconds = (unsigned(&bytes[4..])? * 10 + 1) / 3;
            YEAR_1900 + signed(&bytes[..4])? * TICKS_PER_DAY + milliseconds * 10_000
        }
        _ => return None,
    }))
}

fn unsigned(bytes: &[u8]) -> Option<i128> {
    bytes.iter().rev().try_fold(0i128, |n, &byte| n.checked_mul(256)?.checked_add(byte.into()))
}

fn signed(bytes: &[u8]) -> Option<i128> {
    let spare = 128usize.checked_sub(bytes.len() * 8).filter(|&spare| spare < 128)?;
    Some(unsigned(bytes)? << spare >> spare)
}

pub fn narrow(bytes: &[u8]) -> String {
    encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned()
}

/// What a `sql_variant` holds, if that is an integer, a float or text.
pub fn variant(bytes: &[u8]) -> Option<(Type, Value)> {
    let (&[base, properties], rest) = bytes.split_first_chunk()?;
    let ty = match base {
        id::INT1 | id::INT2 | id::INT4 | id::INT8 => Type::BIGINT,
        id::REAL | id::FLOAT => Type::Float(8),
        id::VARCHAR | id::CHAR => Type::varchar(false, MAX_SHORT),
        id::NVARCHAR | id::NCHAR => Type::varchar(true, MAX_SHORT / 2),
        _ => return None,
    };
    Some((ty, read(ty, rest.get(properties.into()..)?)?))
}
