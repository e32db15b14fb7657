//! Conversions between types.

use std::sync::Arc;

use super::calendar::{self, TICKS_PER_DAY, TICKS_PER_MINUTE, YEAR_1900, YEAR_10000};
use super::{Type, Value, decode, encode};
use crate::error::{Result, SqlError};

/// Where each byte of a GUID's text is on the wire.
const GUID_ORDER: [usize; 16] = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];

/// Converts as `CAST` does, cutting text and binary that are too long.
pub fn cast(value: &Value, from: Type, to: Type) -> Result<Value> {
    if *value == Value::Null || to == Type::Null {
        return Ok(Value::Null);
    }
    let failed = || match value {
        Value::Text(text) => {
            let text: String = text.chars().take(100).collect();
            let message = format!("Conversion failed when converting '{text}' to data type {to}.");
            SqlError::new(245, message)
        }
        _ => SqlError::new(529, format!("Conversion from {from} to {to} is not allowed.")),
    };
    match (to, value) {
        (Type::Variant, _) if from == to => Ok(value.clone()),
        (Type::Variant, _) => encode::variant(value, from).ok_or_else(failed),
        (_, Value::Bytes(bytes)) if from == Type::Variant => {
            let (from, value) = decode::variant(bytes).ok_or_else(failed)?;
            cast(&value, from, to)
        }
        (Type::Text { wide, fixed, len }, _) => {
            Ok(Value::Text(fit_text(to_text(value, from).ok_or_else(failed)?, wide, fixed, len)))
        }
        (Type::Binary { fixed, len }, _) => {
            let bytes = to_bytes(value, from).ok_or_else(failed)?;
            Ok(Value::Bytes(match len.map(usize::from) {
                Some(len) if fixed || bytes.len() > len => {
                    bytes.iter().copied().chain(std::iter::repeat(0)).take(len).collect()
                }
                _ => bytes,
            }))
        }
        (Type::Guid, Value::Bytes(bytes)) if bytes.len() == 16 => Ok(value.clone()),
        (Type::Guid, _) => value.str().and_then(parse_guid).ok_or_else(failed),
        (Type::Float(size), _) => {
            let float = match value {
                Value::Float(float) => *float,
                Value::Int(n) => *n as f64 / 10f64.powi(from.exact().ok_or_else(failed)?.1.into()),
                _ => value.str().and_then(|text| text.trim().parse().ok()).ok_or_else(failed)?,
            };
            let float = if size == 4 { f64::from(float as f32) } else { float };
            if float.is_finite() { Ok(Value::Float(float)) } else { Err(SqlError::overflow(to)) }
        }
        _ if to.is_time() => to_time(value, from, to).map(Value::Int).ok_or_else(failed),
        _ => {
            let (n, scale) = to_exact(value, from, to).ok_or_else(failed)?;
            fit_exact(n, scale, to).map(Value::Int).ok_or_else(|| SqlError::overflow(to))
        }
    }
}

/// Moves the decimal point, rounding halves away from zero.
pub fn rescale(n: i128, from: u8, to: u8) -> Option<i128> {
    let factor = 10i128.checked_pow(from.abs_diff(to).into())?;
    if to >= from {
        n.checked_mul(factor)
    } else {
        Some(n.checked_add(n.signum() * (factor / 2))? / factor)
    }
}

fn to_exact(value: &Value, from: Type, to: Type) -> Option<(i128, u8)> {
    match value {
        Value::Int(n) => Some((*n, from.exact()?.1)),
        Value::Float(float) if matches!(to, Type::Int(_)) => Some((*float as i128, 0)),
        Value::Float(float) if to == Type::Bit => Some(((*float != 0.0).into(), 0)),
        Value::Float(float) => {
            let scale = to.exact()?.1;
            Some(((float * 10f64.powi(scale.into())).round() as i128, scale))
        }
        Value::Text(text) if text.eq_ignore_ascii_case("true") && to == Type::Bit => Some((1, 0)),
        Value::Text(text) if text.eq_ignore_ascii_case("false") && to == Type::Bit => Some((0, 0)),
        Value::Text(text) if matches!(to, Type::Int(_)) => Some((text.trim().parse().ok()?, 0)),
        Value::Text(text) => {
            let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
            Some((format!("{whole}{fraction}").parse().ok()?, fraction.len().try_into().ok()?))
        }
        _ => None,
    }
}

fn fit_exact(n: i128, scale: u8, to: Type) -> Option<i128> {
    let signed = |n: i128, size: u8| {
        let limit = 1i128 << (size * 8 - 1);
        (-limit..limit).contains(&n).then_some(n)
    };
    match to {
        Type::Bit => Some((n != 0).into()),
        Type::Int(size) => {
            let n = if scale == 0 { n } else { n / 10i128.checked_pow(scale.into())? };
            if size == 1 { (0..256).contains(&n).then_some(n) } else { signed(n, size) }
        }
        Type::Money(size) => signed(rescale(n, scale, 4)?, size),
        _ => {
            let (precision, target) = to.exact()?;
            rescale(n, scale, target).filter(|n| n.unsigned_abs() < 10u128.pow(precision.into()))
        }
    }
}

fn local_time(n: i128, ty: Type) -> (i128, i128) {
    match ty {
        Type::Time(_) => (YEAR_1900 + n, 0),
        Type::DateTimeOffset(_) => {
            let (utc, minutes) = calendar::unpack_offset(n);
            (utc + minutes * TICKS_PER_MINUTE, minutes)
        }
        _ => (n, 0),
    }
}

fn to_time(value: &Value, from: Type, to: Type) -> Option<i128> {
    let (local, minutes) = match value {
        Value::Int(n) if from.is_time() => local_time(*n, from),
        Value::Text(text) => calendar::parse(text)?,
        _ => return None,
    };
    let round = |unit: i128| (local + unit / 2) / unit * unit;
    let ticks = match to {
        Type::Time(scale) | Type::DateTime2(scale) | Type::DateTimeOffset(scale) => {
            round(10i128.pow(7 - u32::from(scale)))
        }
        Type::DateTime(4) => round(TICKS_PER_MINUTE),
        // A datetime counts 300ths of a second, and shows them as .000, .003 and .007.
        Type::DateTime(_) => ((local * 3 + 50_000) / 100_000 * 10 + 1) / 3 * 10_000,
        _ => local - local % TICKS_PER_DAY,
    };
    let range = match to {
        Type::DateTime(4) => YEAR_1900..YEAR_1900 + 65_536 * TICKS_PER_DAY,
        _ => 0..YEAR_10000,
    };
    range.contains(&ticks).then(|| match to {
        Type::Time(_) => ticks % TICKS_PER_DAY,
        Type::DateTimeOffset(_) => {
            calendar::pack_offset(ticks - minutes * TICKS_PER_MINUTE, minutes)
        }
        _ => ticks,
    })
}

fn to_text(value: &Value, from: Type) -> Option<Arc<str>> {
    let text = match value {
        Value::Null => return None,
        Value::Text(text) => return Some(text.clone()),
        Value::Float(float) => float.to_string(),
        Value::Int(n) if from.is_time() => {
            let (local, minutes) = local_time(*n, from);
            calendar::format(local, minutes, from)?
        }
        Value::Int(n) => match usize::from(from.exact()?.1) {
            0 => n.to_string(),
            scale => {
                let digits = format!("{:0width$}", n.unsigned_abs(), width = scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                format!("{}{whole}.{fraction}", if *n < 0 { "-" } else { "" })
            }
        },
        Value::Bytes(bytes) if from == Type::Guid => {
            let digits = GUID_ORDER.iter().enumerate().map(|(i, &at)| {
                let dash = if matches!(i, 4 | 6 | 8 | 10) { "-" } else { "" };
                Some(format!("{dash}{:02X}", bytes.get(at)?))
            });
            digits.collect::<Option<_>>()?
        }
        Value::Bytes(bytes) => decode::narrow(bytes),
    };
    Some(text.into())
}

fn fit_text(text: Arc<str>, wide: bool, fixed: bool, len: Option<u16>) -> Arc<str> {
    let mut text =
        if wide || text.is_ascii() { text } else { decode::narrow(&encode::narrow(&text)).into() };
    let Some(len) = len.map(usize::from) else { return text };
    if text.len() > len {
        let mut units = 0;
        let over = text.char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > len
        });
        if let Some((at, _)) = over {
            text = text[..at].into();
        }
    }
    if fixed {
        text = format!("{text}{}", " ".repeat(len - text.encode_utf16().count())).into();
    }
    text
}

fn to_bytes(value: &Value, from: Type) -> Option<Arc<[u8]>> {
    Some(match (value, from) {
        (Value::Bytes(bytes), _) => bytes.clone(),
        (Value::Text(text), Type::Text { wide: true, .. }) => {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
        (Value::Text(text), _) => encode::narrow(text).as_ref().into(),
        (Value::Int(n), Type::Int(size)) => n.to_be_bytes()[16 - usize::from(size)..].into(),
        _ => return None,
    })
}

fn parse_guid(text: &str) -> Option<Value> {
    let digits = text.trim_matches(['{', '}']).replace('-', "");
    let bytes = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)?;
    Some(Value::Bytes(GUID_ORDER.map(|at| bytes.to_be_bytes()[at]).into()))
}
