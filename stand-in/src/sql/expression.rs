//! Expressions and conditions.

use std::sync::Arc;

use super::ast::{Expr, Operator};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Result;
use crate::value::Value;

const SUMS: &[(&str, Operator)] = &[
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("&", Operator::BitAnd),
    ("|", Operator::BitOr),
    ("^", Operator::BitXor),
];
const PRODUCTS: &[(&str, Operator)] =
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Modulo)];
pub const COMPOUND: &[(&str, Operator)] = &[
    ("+=", Operator::Add),
    ("-=", Operator::Subtract),
    ("*=", Operator::Multiply),
    ("/=", Operator::Divide),
];

fn compare(operator: &'static str, left: Expr, right: Expr) -> Expr {
    Expr::Compare(operator, Box::new([left, right]))
}

fn negate(negated: bool, condition: Expr) -> Expr {
    if negated { Expr::Not(Box::new(condition)) } else { condition }
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.nested(|p| {
            let mut left = p.conjunction()?;
            while p.eat("or") {
                p.deepen()?;
                left = Expr::Or(Box::new([left, p.conjunction()?]));
            }
            Ok(left)
        })
    }

    pub fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.enclosed(|p| if p.is(")") { Ok(Vec::new()) } else { p.list(Self::expr) })
    }

    /// `= value` or `+= value`, as the target's new value.
    pub fn assigned(&mut self, target: Expr) -> Result<Expr> {
        match self.operator(COMPOUND) {
            Some(operator) => Ok(Expr::Arithmetic(operator, Box::new([target, self.expr()?]))),
            None => self.expect("=").and_then(|()| self.expr()),
        }
    }

    fn operator(&mut self, among: &[(&str, Operator)]) -> Option<Operator> {
        let Some(Token::Symbol(symbol)) = self.peek(0) else { return None };
        let &(_, operator) = among.iter().find(|(known, _)| known == symbol)?;
        self.skip();
        Some(operator)
    }

    fn conjunction(&mut self) -> Result<Expr> {
        let mut left = self.predicate()?;
        while self.eat("and") {
            self.deepen()?;
            left = Expr::And(Box::new([left, self.predicate()?]));
        }
        Ok(left)
    }

    fn predicate(&mut self) -> Result<Expr> {
        if self.eat("not") {
            return Ok(negate(true, self.nested(Self::predicate)?));
        }
        let left = self.sum()?;
        if self.is(",") || self.is(")") {
            return Ok(left);
        }
        if let Some(operator) = self.eat_any(&["=", "<>", "!=", "<", "<=", ">", ">="]) {
            return Ok(compare(if operator == "!=" { "<>" } else { operator }, left, self.sum()?));
        }
        if self.eat("is") {
            let negated = self.eat("not");
            self.expect("null")?;
            return Ok(negate(negated, Expr::IsNull(Box::new(left))));
        }
        let negated = ["in", "like", "between"].iter().any(|w| self.is_at(1, w)) && self.eat("not");
        let condition = if self.eat("like") {
            Expr::Call("like".into(), vec![left, self.sum()?])
        } else if self.eat("between") {
            let low = compare(">=", left.clone(), self.sum()?);
            self.expect("and")?;
            Expr::And(Box::new([low, compare("<=", left, self.sum()?)]))
        } else if !self.eat("in") {
            left
        } else if self.is_at(1, "select") {
            Expr::InQuery(Box::new(left), Arc::new(self.enclosed(Self::query)?))
        } else {
            Expr::In(Box::new(left), self.enclosed(|p| p.list(Self::expr))?)
        };
        Ok(negate(negated, condition))
    }

    fn sum(&mut self) -> Result<Expr> {
        self.chain(SUMS, |p| p.chain(PRODUCTS, Self::operand))
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut left = operand(self)?;
        while let Some(operator) = self.operator(operators) {
            self.deepen()?;
            left = Expr::Arithmetic(operator, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    pub fn operand(&mut self) -> Result<Expr> {
        let operand = self.primary()?;
        self.after("collate", Self::word)?;
        Ok(operand)
    }

    fn primary(&mut self) -> Result<Expr> {
        if let Some(Token::Literal(value, ty)) = self.peek(0) {
            let literal = Expr::Literal(value.clone(), *ty);
            self.skip();
            return Ok(literal);
        }
        if self.is_variable() {
            return Ok(Expr::Variable(self.variable()?));
        }
        if self.is("(") && self.is_at(1, "select") {
            return Ok(Expr::Subquery(Arc::new(self.enclosed(Self::query)?)));
        }
        if self.is("(") {
            return self.enclosed(Self::expr);
        }
        let openers = ["+", "-", "null", "default", "case", "exists", "current_timestamp"];
        Ok(match self.eat_any(&openers) {
            Some("+") => self.nested(Self::primary)?,
            Some("-") => match self.nested(Self::primary)? {
                Expr::Literal(Value::Int(n), ty) => Expr::Literal(Value::Int(-n), ty),
                other => Expr::Arithmetic(Operator::Subtract, Box::new([Expr::int(0), other])),
            },
            Some("null") => Expr::NULL,
            Some("default") => Expr::Default,
            Some("case") => self.case()?,
            Some("exists") => Expr::Exists(Arc::new(self.enclosed(Self::query)?)),
            Some(_) => Expr::Call("getdate".into(), Vec::new()),
            None if self.is_at(1, "(") && (self.is_identifier() || self.is_side()) => {
                self.call()?
            }
            None => {
                let name = self.name()?;
                Expr::Column { table: name.schema, name: name.object }
            }
        })
    }

    fn is_side(&self) -> bool {
        self.is("left") || self.is("right")
    }

    fn case(&mut self) -> Result<Expr> {
        let subject = if self.is("when") { None } else { Some(self.expr()?) };
        let mut arms = Vec::new();
        while let Some(when) = self.after("when", Self::expr)? {
            self.expect("then")?;
            let when = match &subject {
                Some(subject) => compare("=", subject.clone(), when),
                None => when,
            };
            arms.push((when, self.expr()?));
        }
        let otherwise = self.after("else", Self::expr)?.unwrap_or(Expr::NULL);
        self.expect("end")?;
        Ok(Expr::Case(arms, Box::new(otherwise)))
    }

    fn call(&mut self) -> Result<Expr> {
        let name = self.word()?.to_ascii_lowercase();
        match name.as_str() {
            "cast" => self.enclosed(|p| {
                let value = p.expr()?;
                p.expect("as")?;
                Ok(Expr::Cast(Box::new(value), p.scalar_type(30)?))
            }),
            "convert" => self.enclosed(|p| {
                let ty = p.scalar_type(30)?;
                p.expect(",")?;
                Ok(Expr::Cast(Box::new(p.expr()?), ty))
            }),
            "count" | "count_big" | "sum" | "avg" | "min" | "max" => self.enclosed(|p| {
                let distinct = p.eat("distinct");
                let all = name.starts_with("count") && p.eat("*");
                let argument = if all { None } else { Some(Box::new(p.expr()?)) };
                Ok(Expr::Aggregate { name, distinct, argument })
            }),
            "row_number" if self.eat_all(&["(", ")", "over"]) => {
                Ok(Expr::RowNumber(self.enclosed(Self::order)?))
            }
            "datediff" | "datediff_big" | "dateadd" => self.enclosed(|p| {
                let mut arguments = vec![Expr::text(&p.word()?.to_ascii_lowercase())];
                p.expect(",")?;
                arguments.extend(p.list(Self::expr)?);
                Ok(Expr::Call(name, arguments))
            }),
            _ => Ok(match (name.as_str(), self.arguments()?.as_slice()) {
                ("iif", [when, then, otherwise]) => {
                    Expr::Case(vec![(when.clone(), then.clone())], Box::new(otherwise.clone()))
                }
                (_, arguments) => Expr::Call(name, arguments.to_vec()),
            }),
        }
    }
}
