//! Operators, with T-SQL's result types and its errors for overflow and division by zero.

use super::{Compiler, Term};
use crate::error::{Result, SqlError};
use crate::sql::ast::Operator;
use crate::value::{MAX_SHORT, Type, Value, cast, rescale};

impl Compiler<'_> {
    pub(super) fn arithmetic(&mut self, op: Operator, left: Term, right: Term) -> Result<Term> {
        let ty = left.ty.common(right.ty);
        match (ty, op) {
            (Type::Text { .. }, Operator::Add) => self.concatenate(vec![left, right], false),
            (Type::Float(_), _) => {
                let sides = vec![self.cast(left, ty)?, self.cast(right, ty)?];
                self.apply(sides, ty, move |sides| match sides {
                    [Value::Float(a), Value::Float(b)] => cast(&float(op, *a, *b)?, ty, ty),
                    _ => Ok(Value::Null),
                })
            }
            _ => self.exact(op, left, right, ty),
        }
    }

    fn exact(&mut self, op: Operator, left: Term, right: Term, common: Type) -> Result<Term> {
        let invalid =
            || SqlError::new(8117, format!("Type {common} is invalid for this operator."));
        let fallback = common.exact().ok_or_else(invalid)?;
        let mut side = |term: Term| match term.ty.exact() {
            Some(digits) => Ok((term, digits)),
            None => self.cast(term, common).map(|term| (term, fallback)),
        };
        let ((left, (p1, s1)), (right, (p2, s2))) = (side(left)?, side(right)?);
        let (whole, scale) = match op {
            Operator::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Operator::Divide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
            _ => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        };
        let (ty, scale) = match common {
            Type::Decimal { .. } => {
                let scale = scale.min(38u8.saturating_sub(whole).max(6));
                (Type::Decimal { precision: (whole + scale).min(38), scale }, scale)
            }
            _ => (common, fallback.1),
        };
        let work = move |a: i128, b: i128| {
            let shared = s1.max(s2);
            let aligned = |f: fn(i128, i128) -> Option<i128>| {
                let n = if shared == 0 {
                    f(a, b)
                } else {
                    f(rescale(a, s1, shared)?, rescale(b, s2, shared)?)
                };
                if shared == scale { n } else { rescale(n?, shared, scale) }
            };
            match op {
                Operator::Add => aligned(i128::checked_add),
                Operator::Subtract => aligned(i128::checked_sub),
                Operator::Modulo => aligned(i128::checked_rem),
                Operator::Multiply => rescale(a.checked_mul(b)?, s1 + s2, scale),
                Operator::Divide => rescale(a, s1, scale + s2)?.checked_div(b),
                Operator::BitAnd => Some(a & b),
                Operator::BitOr => Some(a | b),
                Operator::BitXor => Some(a ^ b),
            }
        };
        self.apply(vec![left, right], ty, move |sides| match sides {
            [Value::Int(_), Value::Int(0)] if matches!(op, Operator::Divide | Operator::Modulo) => {
                Err(by_zero())
            }
            [Value::Int(a), Value::Int(b)] => {
                cast(&Value::Int(work(*a, *b).ok_or_else(|| SqlError::overflow(ty))?), ty, ty)
            }
            _ => Ok(Value::Null),
        })
    }

    /// `+` on text, or `CONCAT`, which skips nulls.
    pub(super) fn concatenate(&mut self, parts: Vec<Term>, skip_nulls: bool) -> Result<Term> {
        let parts = parts.into_iter().map(|part| self.text(part)).collect::<Result<Vec<_>>>()?;
        let wide = parts.iter().any(|part| matches!(part.ty, Type::Text { wide: true, .. }));
        let lens = parts.iter().map(|part| match part.ty {
            Type::Text { len, .. } => len.map(usize::from),
            _ => None,
        });
        let len = lens.sum::<Option<usize>>().map(|len| len.min(MAX_SHORT >> u8::from(wide)));
        let ty = Type::varchar(wide, len.unwrap_or(usize::MAX));
        self.apply(parts, ty, move |parts| {
            if !skip_nulls && parts.contains(&Value::Null) {
                return Ok(Value::Null);
            }
            super::functions::check_size(parts.iter().map(Value::heap_size).sum())?;
            cast(&Value::text(parts.iter().filter_map(Value::str).collect::<String>()), ty, ty)
        })
    }
}

fn float(op: Operator, a: f64, b: f64) -> Result<Value> {
    Ok(Value::Float(match op {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide if b == 0.0 => return Err(by_zero()),
        Operator::Divide => a / b,
        _ => return Err(SqlError::new(8117, "Type float is invalid for this operator.")),
    }))
}

fn by_zero() -> SqlError {
    SqlError::new(8134, "Divide by zero error encountered.")
}
