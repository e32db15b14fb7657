//! `SELECT`, and the statements that write rows.

use std::sync::Arc;

use super::ast::{Change, Expr, Item, Join, Order, Query, Rows, Select, Source, Statement};
use super::expression::COMPOUND;
use super::parser::Parser;
use crate::error::{Result, SqlError};

/// SQL Server's limit, which a job that batches its inserts must respect.
const MAX_INSERT_ROWS: usize = 1000;

const JOINS: &[(&[&str], &str)] = &[
    (&[","], "JOIN"),
    (&["join"], "JOIN"),
    (&["inner", "join"], "JOIN"),
    (&["inner", "loop", "join"], "JOIN"),
    (&["inner", "hash", "join"], "JOIN"),
    (&["cross", "join"], "JOIN"),
    (&["left", "join"], "LEFT JOIN"),
    (&["left", "outer", "join"], "LEFT JOIN"),
    (&["right", "join"], "RIGHT JOIN"),
    (&["right", "outer", "join"], "RIGHT JOIN"),
    (&["full", "join"], "FULL JOIN"),
    (&["full", "outer", "join"], "FULL JOIN"),
];

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.nested(|p| {
            let (select, mut limit) = p.select()?;
            let mut unions = Vec::new();
            while p.eat("union") {
                let all = p.eat("all");
                let (select, top) = p.select()?;
                if top.is_some() || limit.is_some() {
                    return Err(SqlError::lacks("TOP in a UNION"));
                }
                unions.push((all, select));
            }
            let order = p.order()?;
            let offset = p.after("offset", Self::row_count)?;
            if p.eat_all(&["fetch", "next"]) || p.eat_all(&["fetch", "first"]) {
                limit = Some(p.row_count()?);
                p.expect("only")?;
            }
            p.skip_hints("option")?;
            Ok(Query { select, unions, order, offset, limit })
        })
    }

    /// What follows `WITH`. The queries are put in place of their names, so none can recurse.
    pub fn common_tables(&mut self) -> Result<()> {
        self.list(|p| {
            let (name, columns) = (p.identifier()?, p.column_names()?);
            p.expect("as")?;
            p.deepen()?;
            let query = Arc::new(p.enclosed(Self::query)?);
            p.common.push((name, columns, query));
            Ok(())
        })
        .map(drop)
    }

    pub fn order(&mut self) -> Result<Vec<Order>> {
        if !self.eat_all(&["order", "by"]) {
            return Ok(Vec::new());
        }
        self.list(|p| {
            Ok(Order { by: p.expr()?, descending: p.eat_any(&["asc", "desc"]) == Some("desc") })
        })
    }

    fn row_count(&mut self) -> Result<Expr> {
        let count = self.expr()?;
        self.eat_any(&["rows", "row"]).map_or_else(|| self.unexpected(), |_| Ok(count))
    }

    fn top(&mut self) -> Result<Option<Expr>> {
        self.after("top", Self::operand)
    }

    fn select(&mut self) -> Result<(Select, Option<Expr>)> {
        self.expect("select")?;
        let distinct = self.eat_any(&["distinct", "all"]) == Some("distinct");
        let top = self.top()?;
        let (start, items) = (self.position(), self.list(Self::item)?);
        let compound = || COMPOUND.iter().any(|(symbol, _)| self.count_since(start, symbol) > 0);
        let accumulates = items.iter().any(|item| {
            matches!(item, Item::Assign(name, _) if self.count_since(start, name) > 1 || compound())
        });
        let select = Select {
            distinct,
            items,
            accumulates,
            into: self.after("into", Self::name)?,
            from: self.joins()?,
            filter: self.after("where", Self::expr)?,
            group: if self.eat_all(&["group", "by"]) { self.list(Self::expr)? } else { Vec::new() },
            having: self.after("having", Self::expr)?,
        };
        Ok((select, top))
    }

    fn item(&mut self) -> Result<Item> {
        if self.eat("*") {
            return Ok(Item::All(None));
        }
        if self.is_at(1, ".") && self.is_at(2, "*") {
            let table = self.identifier()?;
            self.eat_all(&[".", "*"]);
            return Ok(Item::All(Some(table)));
        }
        if self.is_at(1, "=") || COMPOUND.iter().any(|(symbol, _)| self.is_at(1, symbol)) {
            if self.is_variable() {
                let name = self.variable()?;
                return Ok(Item::Assign(name.clone(), self.assigned(Expr::Variable(name))?));
            }
            let alias = self.word()?;
            self.expect("=")?;
            return Ok(Item::Value(self.expr()?, Some(alias)));
        }
        Ok(Item::Value(self.expr()?, self.alias()?))
    }

    fn alias(&mut self) -> Result<Option<String>> {
        (self.eat("as") || self.is_identifier()).then(|| self.word()).transpose()
    }

    fn joins(&mut self) -> Result<Vec<Join>> {
        let mut joins = Vec::new();
        let mut next = self.eat("from").then_some("FROM");
        while let Some(kind) = next {
            let (source, name, renamed) = self.source()?;
            let alias = self.alias()?.or(name);
            let named = matches!(source, Source::Table(_));
            let columns = if named { Vec::new() } else { self.column_names()? };
            let columns = if columns.is_empty() { renamed } else { columns };
            let (locks, on) = (self.hints_lock("with")?, self.after("on", Self::expr)?);
            joins.push(Join { kind, source, alias, columns, on, locks });
            next = JOINS.iter().find(|(words, _)| self.eat_all(words)).map(|(_, kind)| *kind);
        }
        Ok(joins)
    }

    /// With the names that it and its columns have unless they are given others.
    fn source(&mut self) -> Result<(Source, Option<String>, Vec<String>)> {
        if self.is("(") {
            let source = self.enclosed(|p| match p.eat("values") {
                true => p.list(Self::arguments).map(Source::Values),
                false => p.query().map(|query| Source::Query(Arc::new(query))),
            })?;
            return Ok((source, None, Vec::new()));
        }
        if self.eat("generate_series") {
            return Ok((Source::Series(self.arguments()?), None, Vec::new()));
        }
        let name = self.name()?;
        let alias = Some(name.object.clone());
        Ok(match self.common.iter().find(|(known, ..)| known.eq_ignore_ascii_case(&name.object)) {
            Some((_, columns, query)) => (Source::Query(query.clone()), alias, columns.clone()),
            None => (Source::Table(name), alias, Vec::new()),
        })
    }

    pub fn insert(&mut self) -> Result<Statement> {
        if self.eat("bulk") {
            let table = self.name()?;
            let columns = self.shape()?.columns.into_iter().map(|column| column.name).collect();
            self.skip_hints("with")?;
            return Ok(Statement::InsertBulk { table, columns });
        }
        self.eat("into");
        let table = self.name()?;
        self.skip_hints("with")?;
        let mut columns = Some(self.column_names()?).filter(|names| !names.is_empty());
        let output = self.after("output", |p| p.list(Self::item))?.unwrap_or_default();
        let rows = if self.eat_all(&["default", "values"]) {
            columns = Some(Vec::new());
            Rows::Values(vec![Vec::new()])
        } else if let Some(rows) = self.after("values", |p| p.list(Self::arguments))? {
            if rows.len() > MAX_INSERT_ROWS {
                let message = format!("An INSERT takes at most {MAX_INSERT_ROWS} row values.");
                return Err(SqlError::new(10738, message));
            }
            Rows::Values(rows)
        } else {
            Rows::Query(Box::new(self.query()?))
        };
        Ok(Statement::Insert { table, columns, output, rows })
    }

    pub fn change(&mut self, update: bool) -> Result<Statement> {
        let top = self.top()?;
        if !update {
            self.eat("from");
        }
        let target = self.name()?;
        self.skip_hints("with")?;
        let assignment = |p: &mut Self| {
            let name = p.name()?;
            let old = Expr::Column { table: name.schema, name: name.object.clone() };
            Ok((name.object, p.assigned(old)?))
        };
        let set = update.then(|| self.expect("set").and_then(|()| self.list(assignment)));
        let set = set.transpose()?;
        let output = self.after("output", |p| p.list(Self::item))?.unwrap_or_default();
        let from = self.joins()?;
        let filter = self.after("where", Self::expr)?;
        self.skip_hints("option")?;
        Ok(Statement::Change(Box::new(Change { target, top, set, output, from, filter })))
    }
}
