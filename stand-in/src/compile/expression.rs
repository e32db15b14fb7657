//! Conditions, `CASE`, subqueries and aggregates. A condition is a `bit`, null when unknown.

use super::{Compiler, Form, Term};
use crate::error::{Result, SqlError};
use crate::sql::ast::{Expr, Operator, Query};
use crate::value::{Type, Value};

impl Compiler<'_> {
    pub(super) fn term(&mut self, expr: &Expr) -> Result<Term> {
        match expr {
            Expr::Literal(value, ty) => Ok(Term::known(value.clone(), *ty)),
            Expr::Variable(name) if name.starts_with("@@") => self.global(name),
            Expr::Variable(name) => {
                let variable = self.session.frame.variable(name)?;
                Ok(Term::known(variable.value.clone(), variable.ty))
            }
            Expr::Column { table, name } => self.column(table.as_deref(), name),
            Expr::Arithmetic(operator, sides) => {
                let (left, right) = (self.term(&sides[0])?, self.term(&sides[1])?);
                self.arithmetic(*operator, left, right)
            }
            Expr::Compare(operator, sides) => {
                let (left, right) = (self.term(&sides[0])?, self.term(&sides[1])?);
                self.compare(operator, left, right)
            }
            Expr::And(sides) => self.logic("AND", false, sides),
            Expr::Or(sides) => self.logic("OR", true, sides),
            Expr::Not(inner) => Ok(match self.term(inner)?.form {
                Form::Known(Value::Null) => Term::known(Value::Null, Type::Bit),
                Form::Known(value) => Term::known(Value::truth(!value.is_true()), Type::Bit),
                Form::Sql(sql) => Term::sql(format!("(NOT {sql})"), Type::Bit),
            }),
            Expr::IsNull(inner) => Ok(match self.term(inner)?.form {
                Form::Known(value) => Term::known(Value::truth(value == Value::Null), Type::Bit),
                Form::Sql(sql) => Term::sql(format!("({sql} IS NULL)"), Type::Bit),
            }),
            Expr::In(needle, list) => {
                let terms = std::iter::once(&**needle).chain(list).map(|expr| self.term(expr));
                let terms = terms.collect::<Result<_>>()?;
                let (mut terms, _) = self.unify(terms)?;
                let needle = self.collated(terms.remove(0));
                Ok(Term::sql(format!("({needle} IN ({}))", self.render_all(terms)), Type::Bit))
            }
            Expr::InQuery(needle, query) => {
                let (needle, (sql, ty)) = (self.term(needle)?, self.one_column(query)?);
                let (mut sides, _) = self.unify(vec![needle, Term::sql("c0".into(), ty)])?;
                let (needle, column) = (self.collated(sides.remove(0)), self.render_all(sides));
                Ok(Term::sql(format!("({needle} IN (SELECT {column} FROM ({sql})))"), Type::Bit))
            }
            Expr::Case(arms, otherwise) => self.case(arms, otherwise),
            Expr::Cast(inner, ty) => self.term(inner).and_then(|term| self.cast(term, *ty)),
            Expr::Call(name, arguments) => {
                let arguments = self.terms(arguments)?;
                self.function(name, arguments)
            }
            Expr::Aggregate { name, distinct, argument } => {
                self.aggregate(name, *distinct, argument.as_deref())
            }
            Expr::RowNumber(order) => {
                self.needs_all_rows()?;
                let order = self.order(order, None)?;
                Ok(Term::sql(format!("row_number() OVER ({order})"), Type::BIGINT))
            }
            Expr::Subquery(query) => {
                let (sql, ty) = self.one_column(query)?;
                let found =
                    vec![Term::sql("count(*)".into(), Type::INT), Term::sql("c0".into(), ty)];
                let only = self.per_row(found, ty, |found| match found[0] {
                    Value::Int(2..) => {
                        Err(SqlError::new(512, "Subquery returned more than 1 value."))
                    }
                    _ => Ok(found[1].clone()),
                });
                Ok(Term::sql(format!("(SELECT {} FROM ({sql}))", self.render(only)), ty))
            }
            Expr::Exists(query) => {
                Ok(Term::sql(format!("EXISTS ({})", self.inner_query(query)?.0), Type::Bit))
            }
            Expr::Default => Err(SqlError::new(102, "Incorrect syntax near 'DEFAULT'.")),
        }
    }

    pub(super) fn terms(&mut self, exprs: &[Expr]) -> Result<Vec<Term>> {
        exprs.iter().map(|expr| self.term(expr)).collect()
    }

    fn one_column(&mut self, query: &Query) -> Result<(String, Type)> {
        let (sql, columns) = self.inner_query(query)?;
        match columns.as_slice() {
            [column] => Ok((sql, column.ty)),
            _ => Err(SqlError::new(116, "This subquery can have only one column.")),
        }
    }

    fn compare(&mut self, operator: &'static str, left: Term, right: Term) -> Result<Term> {
        let padded = [&left, &right].iter().any(|t| matches!(t.ty, Type::Text { fixed: true, .. }));
        let ty = left.ty.common(right.ty);
        let mut side = |term| match self.cast(term, ty)? {
            term if padded && ty.is_text() => self.function("rtrim", vec![term]),
            term => Ok(term),
        };
        let (left, right) = (side(left)?, side(right)?);
        if let (Some(left), Some(right)) = (left.value(), right.value()) {
            let truth = left.compare(right).map_or(Value::Null, |order| {
                Value::truth(operator.contains(['<', '=', '>'][(order as i8 + 1) as usize]))
            });
            return Ok(Term::known(truth, Type::Bit));
        }
        let (left, right) = (self.collated(left), self.render(right));
        Ok(Term::sql(format!("({left} {operator} {right})"), Type::Bit))
    }

    /// `AND` or `OR`, which one side settles by being `decisive`.
    fn logic(&mut self, word: &str, decisive: bool, sides: &[Expr; 2]) -> Result<Term> {
        let (decisive, neutral) = (Value::truth(decisive), Value::truth(!decisive));
        let left = self.term(&sides[0])?;
        if left.value() == Some(&decisive) {
            return Ok(left);
        }
        let right = self.term(&sides[1])?;
        Ok(match (left.value(), right.value()) {
            (Some(value), _) if *value == neutral => right,
            (Some(_), Some(value)) if *value == decisive => right,
            (Some(_), Some(_)) => left,
            _ => {
                let (left, right) = (self.render(left), self.render(right));
                Term::sql(format!("({left} {word} {right})"), Type::Bit)
            }
        })
    }

    fn case(&mut self, arms: &[(Expr, Expr)], otherwise: &Expr) -> Result<Term> {
        let (always, types_only) = (Expr::int(1), self.types_only);
        let (mut live, mut ty, mut settled) = (Vec::new(), Type::Null, false);
        for (when, then) in arms.iter().map(|(a, b)| (a, b)).chain([(&always, otherwise)]) {
            self.types_only = types_only || settled;
            let when = self.term(when)?;
            let dead = settled || when.value().is_some_and(|value| !value.is_true());
            self.types_only |= dead;
            let then = self.term(then)?;
            ty = ty.common(then.ty);
            if !dead {
                settled = when.value().is_some();
                live.push((when, then));
            }
        }
        self.types_only = types_only;
        if let [(_, then)] = live.as_slice() {
            return self.cast(then.clone(), ty);
        }
        let mut sql = String::from("(CASE");
        for (when, then) in live {
            let then = self.cast(then, ty)?;
            sql += &format!(" WHEN {} THEN {}", self.render(when), self.render(then));
        }
        Ok(Term::sql(sql + " END)", ty))
    }

    fn aggregate(&mut self, name: &str, distinct: bool, argument: Option<&Expr>) -> Result<Term> {
        self.needs_all_rows()?;
        let mut term = match argument {
            Some(argument) => self.term(argument)?,
            None => Term::sql("*".into(), Type::INT),
        };
        if let ("sum" | "avg", Type::Decimal { scale, .. }) = (name, term.ty) {
            // SQLite adds in 64 bits.
            term = self.cast(term, Type::Decimal { precision: scale.max(18), scale })?;
        }
        let (ty, distinct) = (term.ty, if distinct { "DISTINCT " } else { "" });
        let over = self.collated(term);
        let of = |name: &str, ty| Term::sql(format!("{name}({distinct}{over})"), ty);
        let (sum, total) = match (name, ty) {
            ("count", _) => return Ok(of("count", Type::INT)),
            ("count_big", _) => return Ok(of("count", Type::BIGINT)),
            ("min" | "max", _) => return Ok(of(name, ty)),
            (_, Type::Int(size)) => (Type::BIGINT, Type::Int(size.max(4))),
            (_, Type::Float(_)) => (Type::Float(8), Type::Float(8)),
            (_, Type::Money(_)) => (Type::Money(8), Type::Money(8)),
            (_, Type::Decimal { scale, .. }) => (ty, Type::Decimal { precision: 38, scale }),
            _ => return Err(SqlError::new(8117, format!("Type {ty} is invalid for {name}."))),
        };
        let total = self.cast(of("sum", sum), total)?;
        if name == "sum" {
            return Ok(total);
        }
        self.arithmetic(Operator::Divide, total, of("count", Type::INT))
    }
}
