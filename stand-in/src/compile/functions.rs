//! Scalar functions of their arguments alone.

use super::{Compiler, Term};
use crate::error::{Result, SqlError};
use crate::value::{MAX_SHORT, TICKS_PER_DAY, TICKS_PER_SECOND, Type, Value, cast};

/// The longest value that an expression may build.
const MAX_VALUE_BYTES: usize = 512 << 20;

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        Err(SqlError::lacks("building a value over 512 MiB"))
    } else {
        Ok(())
    }
}

impl Compiler<'_> {
    pub(super) fn function(&mut self, name: &str, arguments: Vec<Term>) -> Result<Term> {
        match (name, arguments.as_slice()) {
            ("concat", [_, _, ..]) => self.concatenate(arguments, true),
            ("coalesce", [_, _, ..]) => {
                let (arguments, ty) = self.unify(arguments)?;
                self.apply(arguments, ty, first_value)
            }
            ("isnull", [value, other]) => {
                let ty = if value.ty == Type::Null { other.ty } else { value.ty };
                let arguments = vec![value.clone(), self.cast(other.clone(), ty)?];
                self.apply(arguments, ty, first_value)
            }
            ("nullif", [_, _]) => {
                let (arguments, ty) = self.unify(arguments)?;
                self.apply(arguments, ty, |v| {
                    let same = v[0].compare(&v[1]).is_some_and(|order| order.is_eq());
                    Ok(if same { Value::Null } else { v[0].clone() })
                })
            }
            ("abs", &[Term { ty, .. }]) if ty.exact().is_some() || matches!(ty, Type::Float(_)) => {
                self.apply(arguments, ty, move |v| match v[0] {
                    Value::Int(n) => cast(&Value::Int(n.abs()), ty, ty),
                    Value::Float(float) => Ok(Value::Float(float.abs())),
                    _ => Ok(Value::Null),
                })
            }
            ("datalength", &[Term { ty, .. }]) => {
                let max =
                    matches!(ty, Type::Text { len: None, .. } | Type::Binary { len: None, .. });
                self.apply(arguments, if max { Type::BIGINT } else { Type::INT }, move |v| {
                    Ok(Value::Int(match (&v[0], ty) {
                        (Value::Null, _) => return Ok(Value::Null),
                        (Value::Bytes(bytes), _) => bytes.len() as i128,
                        (Value::Text(text), Type::Text { wide, .. }) => {
                            (units(text) as i128) << u8::from(wide)
                        }
                        (_, Type::Int(size) | Type::Float(size) | Type::Money(size)) => size.into(),
                        _ => return Err(SqlError::lacks(format!("DATALENGTH of {ty}"))),
                    }))
                })
            }
            ("char" | "nchar", [code]) => {
                let (code, ty) =
                    (self.cast(code.clone(), Type::INT)?, Type::varchar(name != "char", 2));
                self.apply(vec![code], ty, move |v| {
                    let c = v[0].int().and_then(|n| char::from_u32(n.try_into().ok()?));
                    cast(&c.map_or(Value::Null, |c| Value::text(c.to_string())), ty, ty)
                })
            }
            ("datediff" | "datediff_big" | "dateadd", [part, a, b]) => self.dates(name, part, a, b),
            _ => match self.text_function(name, &arguments)? {
                Some(term) => Ok(term),
                None => self.system_function(name, &arguments),
            },
        }
    }

    pub(super) fn text(&mut self, term: Term) -> Result<Term> {
        match term.ty {
            Type::Text { .. } => Ok(term),
            Type::Binary { len, .. } => {
                self.cast(term, Type::Text { wide: false, fixed: false, len })
            }
            _ => self.cast(term, Type::varchar(false, 41)),
        }
    }

    /// The functions whose first argument is text, and that give null for any null.
    fn text_function(&mut self, name: &str, arguments: &[Term]) -> Result<Option<Term>> {
        type Body = fn(&str, &[Value]) -> Option<Value>;
        fn count(value: &Value) -> Option<usize> {
            usize::try_from(value.int()?).ok()
        }
        fn slice(text: &str, skip: usize, take: usize) -> Option<Value> {
            Some(Value::text(text.chars().skip(skip).take(take).collect::<String>()))
        }
        let body: Body = match (name, arguments.len()) {
            ("len", 1) => |s, _| Some(Value::Int(units(s.trim_end_matches(' ')) as i128)),
            ("upper", 1) => |s, _| Some(Value::text(s.to_uppercase())),
            ("lower", 1) => |s, _| Some(Value::text(s.to_lowercase())),
            ("ltrim", 1) => |s, _| Some(Value::text(s.trim_start_matches(' '))),
            ("rtrim", 1) => |s, _| Some(Value::text(s.trim_end_matches(' '))),
            ("trim", 1) => |s, _| Some(Value::text(s.trim_matches(' '))),
            ("quotename", 1) => |s, _| Some(Value::text(format!("[{}]", s.replace(']', "]]")))),
            ("like", 2) => |s, v| Some(Value::truth(like(s, v[0].str()?))),
            ("left", 2) => |s, v| slice(s, 0, count(&v[0])?),
            ("right", 2) => {
                |s, v| slice(s, s.chars().count().saturating_sub(count(&v[0])?), usize::MAX)
            }
            ("substring", 3) => |s, v| {
                let (start, len) = (v[0].int()? - 1, v[1].int()?);
                slice(s, start.max(0) as usize, (len + start.min(0)).max(0) as usize)
            },
            ("replicate", 2) => |s, v| Some(Value::text(s.repeat(count(&v[0])?))),
            _ => return Ok(None),
        };
        let mut converted = vec![self.text(arguments[0].clone())?];
        for other in arguments[1..].iter().cloned() {
            converted.push(if name == "like" {
                self.text(other)
            } else {
                self.cast(other, Type::BIGINT)
            }?);
        }
        let Type::Text { wide, len, .. } = converted[0].ty else { return Ok(None) };
        let (repeats, matches) = (name == "replicate", name == "like");
        let ty = match (name, len) {
            ("like", _) => Type::Bit,
            ("quotename", _) => Type::varchar(true, 258),
            ("len", None) => Type::BIGINT,
            ("len", _) => Type::INT,
            ("replicate", Some(_)) => Type::varchar(wide, MAX_SHORT >> u8::from(wide)),
            _ => Type::Text { wide, fixed: false, len },
        };
        let term = self.apply(converted, ty, move |v| {
            if matches && v[1].str().is_some_and(|pattern| pattern.contains('[')) {
                return Err(SqlError::lacks("character classes in LIKE"));
            }
            if repeats {
                check_size(v[0].heap_size().saturating_mul(count(&v[1]).unwrap_or(0)))?;
            }
            cast(&v[0].str().and_then(|s| body(s, &v[1..])).unwrap_or(Value::Null), ty, ty)
        });
        term.map(Some)
    }

    fn dates(&mut self, name: &str, part: &Term, a: &Term, b: &Term) -> Result<Term> {
        let unit = match part.value().and_then(Value::str).unwrap_or_default() {
            "day" | "dd" | "d" => TICKS_PER_DAY,
            "hour" | "hh" => TICKS_PER_SECOND * 3600,
            "minute" | "mi" | "n" => TICKS_PER_SECOND * 60,
            "second" | "ss" | "s" => TICKS_PER_SECOND,
            "millisecond" | "ms" => TICKS_PER_SECOND / 1000,
            "microsecond" | "mcs" => TICKS_PER_SECOND / 1_000_000,
            other => return Err(SqlError::lacks(format!("the date part {other}"))),
        };
        let ticks = Type::DateTime2(7);
        let (first, from, to) = match name {
            "dateadd" => (Type::INT, ticks, if b.ty.is_time() { b.ty } else { Type::DateTime(8) }),
            "datediff" => (ticks, Type::BIGINT, Type::INT),
            _ => (ticks, Type::BIGINT, Type::BIGINT),
        };
        let arguments = vec![self.cast(a.clone(), first)?, self.cast(b.clone(), ticks)?];
        self.apply(arguments, to, move |v| {
            let work = |(a, b)| if from == ticks { a * unit + b } else { b / unit - a / unit };
            cast(&v[0].int().zip(v[1].int()).map(work).map_or(Value::Null, Value::Int), from, to)
        })
    }
}

fn first_value(values: &[Value]) -> Result<Value> {
    Ok(values.iter().find(|value| **value != Value::Null).cloned().unwrap_or(Value::Null))
}

fn units(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

/// `LIKE` with `%` and `_`. On a mismatch only the last `%` needs another try.
fn like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let before = text.clone();
        match (pattern.next(), text.next()) {
            (None, None) => return true,
            (Some('%'), _) => (text, retry) = (before.clone(), Some((before, pattern.clone()))),
            (Some(p), Some(c)) if p == '_' || p.eq_ignore_ascii_case(&c) => {}
            _ => {
                let Some((from, rest)) = &mut retry else { return false };
                if from.next().is_none() {
                    return false;
                }
                (text, pattern) = (from.clone(), rest.clone());
            }
        }
    }
}
