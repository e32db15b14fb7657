//! From the syntax tree to SQLite's dialect.
//!
//! A statement is compiled each time that it runs, with its variables' values in hand, so all that
//! depends on no row is worked out here and never reaches SQLite. SQLite joins, filters, groups and
//! sorts; for arithmetic, conversions and functions it calls back, since its own differ from T-SQL's.

mod arithmetic;
mod expression;
mod functions;
mod query;
mod system;

use std::sync::Arc;

pub(super) use query::Plan;

use super::error::Result;
use super::session::Session;
use super::sql::ast::{Column, Expr};
use super::store::{Program, Table, lock};
use super::value::{Type, Value, cast};

#[derive(Clone)]
struct Term {
    ty: Type,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Known(Value),
    Sql(String),
}

impl Term {
    fn known(value: Value, ty: Type) -> Self {
        Self { ty, form: Form::Known(value) }
    }

    fn sql(sql: String, ty: Type) -> Self {
        Self { ty, form: Form::Sql(sql) }
    }

    fn value(&self) -> Option<&Value> {
        if let Form::Known(value) = &self.form { Some(value) } else { None }
    }
}

pub(super) struct Compiler<'a> {
    session: &'a Session,
    program: Program,
    /// What each enclosing `SELECT` reads, innermost last.
    scopes: Vec<query::Scope>,
    relations: usize,
    /// A row in hand, whose columns need no query.
    row: (&'a [Column], &'a [Value]),
    tables: Vec<Arc<Table>>,
    /// Only types are wanted, as for a `CASE` arm not taken, so a value that fails is null.
    types_only: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(session: &'a Session) -> Self {
        let (program, types_only) = (Program::default(), session.options.format_only);
        Self {
            session,
            program,
            scopes: Vec::new(),
            relations: 0,
            row: (&[], &[]),
            tables: Vec::new(),
            types_only,
        }
    }

    pub fn on_row(self, columns: &'a [Column], values: &'a [Value]) -> Self {
        Self { row: (columns, values), ..self }
    }

    pub fn evaluate(mut self, expr: &Expr) -> Result<(Value, Type)> {
        let term = self.term(expr)?;
        Ok((self.resolve(&term)?, term.ty))
    }

    /// The value of a term that reads no enclosing row.
    fn resolve(&mut self, term: &Term) -> Result<Value> {
        match &term.form {
            Form::Known(value) => Ok(value.clone()),
            Form::Sql(sql) => {
                self.program.sql = format!("SELECT {sql}");
                let mut values = lock(&self.session.server.store).query(&self.program)?;
                Ok(values.pop().unwrap_or(Value::Null))
            }
        }
    }

    fn render(&mut self, term: Term) -> String {
        match term.form {
            Form::Sql(sql) => sql,
            Form::Known(value) => {
                self.program.parameters.push(value);
                format!("?{}", self.program.parameters.len())
            }
        }
    }

    /// As [`Self::render`], for a term that is compared or sorted.
    fn collated(&mut self, term: Term) -> String {
        let collation = if term.ty.is_text() { " COLLATE NOCASE" } else { "" };
        self.render(term) + collation
    }

    fn render_all(&mut self, terms: Vec<Term>) -> String {
        terms.into_iter().map(|term| self.render(term)).collect::<Vec<_>>().join(", ")
    }

    /// Applies `function` now if its arguments are known, and otherwise to each row.
    fn apply<F>(&mut self, arguments: Vec<Term>, ty: Type, function: F) -> Result<Term>
    where
        F: Fn(&[Value]) -> Result<Value> + Send + Sync + 'static,
    {
        match arguments.iter().map(|term| term.value().cloned()).collect::<Option<Vec<_>>>() {
            Some(values) => self.settle(function(&values), ty),
            None => Ok(self.per_row(arguments, ty, function)),
        }
    }

    fn settle(&self, value: Result<Value>, ty: Type) -> Result<Term> {
        Ok(Term::known(if self.types_only { value.unwrap_or(Value::Null) } else { value? }, ty))
    }

    fn per_row<F>(&mut self, mut arguments: Vec<Term>, ty: Type, function: F) -> Term
    where
        F: Fn(&[Value]) -> Result<Value> + Send + Sync + 'static,
    {
        arguments.insert(0, Term::sql(self.program.functions.len().to_string(), Type::INT));
        self.program.functions.push(Arc::new(function));
        Term::sql(format!("call({})", self.render_all(arguments)), ty)
    }

    fn cast(&mut self, term: Term, to: Type) -> Result<Term> {
        let from = term.ty;
        // A column left bare can still use its index.
        let holds = |small: Option<u16>, large: Option<u16>| {
            large.is_none() || small.is_some_and(|small| Some(small) <= large)
        };
        let unchanged = match (from, to) {
            (Type::Int(from), Type::Int(to)) => from <= to,
            (Type::Bit, Type::Int(_)) | (Type::Null, _) => true,
            (Type::Text { wide: was, len: from, .. }, Type::Text { wide, fixed: false, len }) => {
                was <= wide && holds(from, len)
            }
            _ => from == to,
        };
        match &term.form {
            _ if unchanged => Ok(Term { ty: to, ..term }),
            Form::Known(value) => self.settle(cast(value, from, to), to),
            Form::Sql(_) => Ok(self.per_row(vec![term], to, move |v| cast(&v[0], from, to))),
        }
    }

    /// Converts the terms to their common type.
    fn unify(&mut self, terms: Vec<Term>) -> Result<(Vec<Term>, Type)> {
        let ty = terms.iter().fold(Type::Null, |ty, term| ty.common(term.ty));
        Ok((terms.into_iter().map(|term| self.cast(term, ty)).collect::<Result<_>>()?, ty))
    }
}
