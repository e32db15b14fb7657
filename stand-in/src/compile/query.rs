//! Queries: names resolved, types worked out, and the text that SQLite runs.

use std::sync::Arc;

use super::{Compiler, Form, Term};
use crate::error::{Result, SqlError};
use crate::sql::ast::{Change, Column, Expr, Item, Join, Order, Query, Select, Source};
use crate::store::{Program, Table};
use crate::value::{Type, Value};

/// The most tables and subqueries that one statement may read.
const MAX_RELATIONS: usize = 256;
/// The most columns in a result, as in SQL Server.
const MAX_COLUMNS: usize = 4096;

/// A query that is ready to run.
pub struct Plan {
    pub columns: Vec<Column>,
    /// Each column's value, where it is the same in every row. The program gives the others, or a
    /// single filler if there are none.
    pub known: Vec<Option<Value>>,
    /// `None` for exactly one row of known values.
    pub program: Option<Program>,
    /// Where the first and last values of a `GENERATE_SERIES` are among the program's parameters,
    /// if running it on one part of that range after another gives the same rows.
    pub series: Option<usize>,
    /// Keeps the tables that it reads from being dropped.
    pub tables: Vec<Arc<Table>>,
}

#[derive(Default)]
pub(super) struct Scope {
    relations: Vec<Relation>,
    /// Whether an aggregate or a window makes a row depend on the others.
    whole: bool,
    series: Option<usize>,
}

struct Relation {
    alias: Option<String>,
    /// SQLite knows it as `r<number>`.
    number: usize,
    columns: Arc<[Column]>,
    table: Option<Arc<Table>>,
}

impl Relation {
    fn is(&self, alias: Option<&str>) -> bool {
        alias.is_none_or(|a| self.alias.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(a)))
    }

    fn term(&self, i: usize) -> Term {
        Term::sql(format!("r{}.c{i}", self.number), self.columns[i].ty)
    }
}

/// A `SELECT` but for its list.
struct Body {
    columns: Vec<Column>,
    terms: Vec<Term>,
    clauses: String,
}

impl Compiler<'_> {
    pub fn plan(mut self, query: &Query) -> Result<Plan> {
        let select = &query.select;
        if !query.unions.is_empty() || select.distinct || !query.order.is_empty() {
            let (sql, columns) = self.inner_query(query)?;
            let (known, program) = (vec![None; columns.len()], Program { sql, ..self.program });
            let tables = self.tables;
            return Ok(Plan { columns, known, program: Some(program), series: None, tables });
        }
        let Body { columns, terms, clauses } = self.body(select)?;
        let limit = self.limit(query.limit.as_ref(), query.offset.as_ref())?;
        let scope = self.scopes.pop().unwrap_or_default();
        let known: Vec<_> = terms.iter().map(|term| term.value().cloned()).collect();
        let rest: Vec<_> = terms.into_iter().filter(|term| term.value().is_none()).collect();
        let program = (!rest.is_empty() || !clauses.is_empty() || !limit.is_empty()).then(|| {
            let list = if rest.is_empty() { "0".into() } else { self.render_all(rest) };
            Program {
                sql: format!("SELECT {list}{clauses}{limit}"),
                ..std::mem::take(&mut self.program)
            }
        });
        let inner_joins = select.from.iter().all(|join| matches!(join.kind, "FROM" | "JOIN"));
        let series = scope.series.filter(|_| !scope.whole && limit.is_empty() && inner_joins);
        Ok(Plan { columns, known, program, series, tables: self.tables })
    }

    /// The table, and a query for each row to change: its row id, its values, and those that are set.
    pub fn change(mut self, change: &Change) -> Result<(Arc<Table>, Program)> {
        let alias = Some(change.target.object.clone());
        let listed = change.from.iter().position(|join| {
            join.alias.as_ref().is_some_and(|a| a.eq_ignore_ascii_case(&change.target.object))
        });
        let mut from = change.from.clone();
        if listed.is_none() {
            let source = Source::Table(change.target.clone());
            let kind = if from.is_empty() { "FROM" } else { "JOIN" };
            from.push(Join { kind, source, alias, columns: Vec::new(), on: None, locks: false });
        }
        let clauses = self.clauses(&from, change.filter.as_ref())?;
        let target = &self.scopes[0].relations[listed.unwrap_or(from.len() - 1)];
        let table = target.table.clone().ok_or_else(|| SqlError::lacks("changing a view"))?;
        let mut sql = format!("SELECT r{0}.rowid, r{0}.*", target.number);
        let once = if from.len() > 1 { " GROUP BY 1" } else { "" };
        for (name, expr) in change.set.iter().flatten() {
            let (term, column) = (self.term(expr)?, table.columns[table.column(name)?].clone());
            let from = term.ty;
            let term = self.apply(vec![term], column.ty, move |v| column.accept(&v[0], from))?;
            sql += &format!(", {}", self.render(term));
        }
        sql += &format!("{clauses}{once}{}", self.limit(change.top.as_ref(), None)?);
        Ok((table, Program { sql, ..self.program }))
    }

    /// The table at `at` in a query's `FROM`, and a query for the ids of its rows that are read.
    pub fn rows_read(mut self, query: &Query, at: usize) -> Result<Option<(Arc<Table>, Program)>> {
        let Body { columns, terms, clauses } = self.body(&query.select)?;
        let scope = &self.scopes[0];
        let (Some(table), number) = (scope.relations[at].table.clone(), scope.relations[at].number)
        else {
            return Ok(None);
        };
        if scope.whole {
            let mut all = Self::new(self.session);
            let clauses = all.clauses(&query.select.from, query.select.filter.as_ref())?;
            let sql = format!("SELECT r{}.rowid{clauses}", all.scopes[0].relations[at].number);
            return Ok(Some((table, Program { sql, ..all.program })));
        }
        // The query's own list stays, since its order may count on it.
        let (list, order) = (self.render_all(terms), self.order(&query.order, Some(&columns))?);
        let limit = self.limit(query.limit.as_ref(), query.offset.as_ref())?;
        let sql =
            format!("SELECT id FROM (SELECT {list}, r{number}.rowid AS id{clauses}{order}{limit})");
        Ok(Some((table, Program { sql, ..self.program })))
    }

    /// Its columns are `c0`, `c1` and so on.
    pub(super) fn inner_query(&mut self, query: &Query) -> Result<(String, Vec<Column>)> {
        let first = self.body(&query.select)?;
        let mut columns = first.columns.clone();
        if !query.unions.is_empty() {
            self.scopes.pop();
            self.scopes.push(Scope::default());
        }
        let order = self.order(&query.order, Some(&columns))?;
        self.scopes.pop();
        let mut parts = vec![("", query.select.distinct, first)];
        for (all, select) in &query.unions {
            let body = self.body(select)?;
            self.scopes.pop();
            widen(&mut columns, &body.terms)?;
            parts.push((if *all { " UNION ALL " } else { " UNION " }, select.distinct, body));
        }
        let mut sql = String::new();
        for (union, distinct, body) in parts {
            let mut list = Vec::new();
            for (i, (term, column)) in body.terms.into_iter().zip(&columns).enumerate() {
                let term = self.cast(term, column.ty)?;
                list.push(format!("{} AS c{i}", self.collated(term)));
            }
            let distinct = if distinct { "DISTINCT " } else { "" };
            sql += &format!("{union}SELECT {distinct}{}{}", list.join(", "), body.clauses);
        }
        Ok((sql + &order + &self.limit(query.limit.as_ref(), query.offset.as_ref())?, columns))
    }

    /// Leaves its scope open.
    fn body(&mut self, select: &Select) -> Result<Body> {
        let mut clauses = self.clauses(&select.from, select.filter.as_ref())?;
        for (i, expr) in select.group.iter().enumerate() {
            self.needs_all_rows()?;
            let term = self.term(expr)?;
            clauses +=
                &format!("{}{}", if i == 0 { " GROUP BY " } else { ", " }, self.collated(term));
        }
        clauses += &self.condition("HAVING", select.having.as_ref())?;
        let (mut columns, mut terms) = (Vec::new(), Vec::new());
        for item in &select.items {
            let (expr, alias) = match item {
                Item::Value(expr, alias) => (expr, alias.as_ref()),
                Item::Assign(name, expr) => (expr, Some(name)),
                Item::All(table) => {
                    let (before, scope) = (columns.len(), self.scopes.iter().last());
                    let relations = scope.iter().flat_map(|scope| &scope.relations);
                    for relation in relations.filter(|r| r.is(table.as_deref())) {
                        columns.extend_from_slice(&relation.columns);
                        terms.extend((0..relation.columns.len()).map(|i| relation.term(i)));
                    }
                    if columns.len() == before {
                        return Err(SqlError::new(263, "Must specify table to select from."));
                    }
                    continue;
                }
            };
            let term = self.term(expr)?;
            let mut column = match expr {
                Expr::Column { table, name } => {
                    self.find(table.as_deref(), name).map(|(r, i)| r.columns[i].clone())?
                }
                _ => Column::new("", term.ty),
            };
            alias.inspect(|alias| column.name.clone_from(alias));
            columns.push(column);
            terms.push(term);
        }
        if columns.len() > MAX_COLUMNS {
            return Err(SqlError::new(1056, format!("A result has over {MAX_COLUMNS} columns.")));
        }
        if select.from.iter().any(|join| !matches!(join.kind, "FROM" | "JOIN")) {
            columns.iter_mut().for_each(|column| column.nullable = true);
        }
        Ok(Body { columns, terms, clauses })
    }

    /// `FROM` and `WHERE`, in a new scope.
    fn clauses(&mut self, from: &[Join], filter: Option<&Expr>) -> Result<String> {
        self.scopes.push(Scope::default());
        let mut sql = String::new();
        for join in from {
            self.relations += 1;
            let number = self.relations;
            if number > MAX_RELATIONS {
                return Err(SqlError::new(106, "Too many table names in the query."));
            }
            let (source, mut columns, table) = self.source(&join.source)?;
            if !join.columns.is_empty() {
                if join.columns.len() != columns.len() {
                    return Err(SqlError::new(8158, "The column list does not fit its table."));
                }
                let renamed = columns.iter().zip(&join.columns);
                columns = renamed.map(|(old, name)| Column::new(name, old.ty)).collect();
            }
            let relation = Relation { alias: join.alias.clone(), number, columns, table };
            self.scope()?.relations.push(relation);
            let on = self.condition("ON", join.on.as_ref())?;
            sql += &format!(" {} {source} AS r{number}{on}", join.kind);
        }
        Ok(sql + &self.condition("WHERE", filter)?)
    }

    fn condition(&mut self, word: &str, condition: Option<&Expr>) -> Result<String> {
        let Some(condition) = condition else { return Ok(String::new()) };
        let term = self.term(condition)?;
        Ok(format!(" {word} {}", self.render(term)))
    }

    #[allow(clippy::type_complexity, reason = "a relation, before it has a name")]
    fn source(&mut self, source: &Source) -> Result<(String, Arc<[Column]>, Option<Arc<Table>>)> {
        let (sql, columns) = match source {
            Source::Table(name) => match self.view(name) {
                Some((columns, rows)) => self.values(columns, &rows)?,
                None => {
                    let table = self.session.table(name)?;
                    self.tables.push(table.clone());
                    return Ok((format!("t{}", table.id), table.columns.clone(), Some(table)));
                }
            },
            Source::Query(query) => self.inner_query(query)?,
            Source::Values(rows) => self.values(Vec::new(), rows)?,
            Source::Series(arguments) => self.series(arguments)?,
        };
        Ok((format!("({sql})"), columns.into(), None))
    }

    fn values(
        &mut self,
        mut columns: Vec<Column>,
        rows: &[Vec<Expr>],
    ) -> Result<(String, Vec<Column>)> {
        let rows = rows.iter().map(|row| self.terms(row)).collect::<Result<Vec<_>>>()?;
        if let ([], [first, ..]) = (columns.as_slice(), rows.as_slice()) {
            columns = vec![Column::new("", Type::Null); first.len()];
            rows.iter().try_for_each(|row| widen(&mut columns, row))?;
        }
        let names: Vec<String> = (0..columns.len()).map(|i| format!("NULL AS c{i}")).collect();
        let mut sql = format!("SELECT {} WHERE 0", names.join(", "));
        for (i, row) in rows.into_iter().enumerate() {
            let row =
                row.into_iter().zip(&columns).map(|(term, column)| self.cast(term, column.ty));
            let row = row.collect::<Result<_>>()?;
            let lead = if i == 0 { " UNION ALL SELECT * FROM (VALUES" } else { "," };
            sql += &format!("{lead} ({})", self.render_all(row));
        }
        sql += if sql.ends_with(')') { ")" } else { "" };
        Ok((sql, columns))
    }

    fn series(&mut self, arguments: &[Expr]) -> Result<(String, Vec<Column>)> {
        let terms = self.terms(arguments)?;
        let (terms, ty) = self.unify(terms)?;
        let values = terms.iter().map(|term| self.resolve(term)).collect::<Result<Vec<_>>>()?;
        let (first, last) = match (ty, values.as_slice()) {
            (Type::Int(_), [Value::Int(first), Value::Int(last)]) if first <= last => {
                (*first, *last)
            }
            (Type::Int(_), [Value::Null, _] | [_, Value::Null]) => (1, 0),
            _ => {
                return Err(SqlError::lacks(
                    "GENERATE_SERIES other than up from one integer to another",
                ));
            }
        };
        let at = self.program.parameters.len();
        self.program.parameters.extend([Value::Int(first), Value::Int(last)]);
        self.scope()?.series.get_or_insert(at);
        let sql = format!("SELECT value AS c0 FROM generate_series(?{}, ?{})", at + 1, at + 2);
        Ok((sql, vec![Column::new("value", ty)]))
    }

    /// `ORDER BY`, whose terms may name or number the result's `columns`.
    pub(super) fn order(&mut self, order: &[Order], columns: Option<&[Column]>) -> Result<String> {
        let mut sql = String::new();
        for Order { by, descending } in order {
            let position = match (by, columns) {
                (Expr::Literal(Value::Int(n), _), Some(_)) => Some(*n),
                (Expr::Column { table: None, name }, Some(columns)) => (1..)
                    .zip(columns)
                    .find(|(_, c)| c.name.eq_ignore_ascii_case(name))
                    .map(|(i, _)| i),
                _ => None,
            };
            let key = match position {
                Some(position) => position.to_string(),
                None => self.term(by).map(|term| self.collated(term))?,
            };
            sql += if sql.is_empty() { " ORDER BY " } else { ", " };
            sql += &(key + if *descending { " DESC" } else { "" });
        }
        Ok(sql)
    }

    fn limit(&mut self, limit: Option<&Expr>, offset: Option<&Expr>) -> Result<String> {
        if limit.is_none() && offset.is_none() {
            return Ok(String::new());
        }
        let mut count = |expr: Option<&Expr>, default: &str| {
            let Some(expr) = expr else { return Ok(default.to_owned()) };
            let term = self.term(expr).and_then(|term| self.cast(term, Type::BIGINT))?;
            if matches!(term.form, Form::Known(Value::Int(..0))) {
                return Err(SqlError::new(127, "A TOP or FETCH row count may not be negative."));
            }
            Ok(self.render(term))
        };
        Ok(format!(" LIMIT {} OFFSET {}", count(limit, "-1")?, count(offset, "0")?))
    }

    fn scope(&mut self) -> Result<&mut Scope> {
        self.scopes.last_mut().ok_or_else(|| SqlError::lacks("an aggregate in this place"))
    }

    pub(super) fn needs_all_rows(&mut self) -> Result<()> {
        self.scope().map(|scope| scope.whole = true)
    }

    pub(super) fn column(&self, table: Option<&str>, name: &str) -> Result<Term> {
        self.find(table, name).map(|(relation, i)| relation.term(i)).or_else(|unknown| {
            let in_hand = self.row.0.iter().zip(self.row.1);
            let mut found = in_hand.filter(|(column, _)| column.name.eq_ignore_ascii_case(name));
            match (found.next(), found.next()) {
                (Some((column, value)), None) => Ok(Term::known(value.clone(), column.ty)),
                _ => Err(unknown),
            }
        })
    }

    fn find(&self, table: Option<&str>, name: &str) -> Result<(&Relation, usize)> {
        for scope in self.scopes.iter().rev() {
            let mut found = scope.relations.iter().filter(|r| r.is(table)).filter_map(|r| {
                Some((r, r.columns.iter().position(|c| c.name.eq_ignore_ascii_case(name))?))
            });
            match (found.next(), found.next()) {
                (Some(only), None) => return Ok(only),
                (Some(_), _) => {
                    return Err(SqlError::new(209, format!("Ambiguous column name '{name}'.")));
                }
                (None, _) => {}
            }
        }
        // Babelfish lets a series' alias stand for its column, and captures made there rely on it.
        let relations = self.scopes.iter().flat_map(|scope| &scope.relations);
        let mut series = relations.filter(|r| r.table.is_none() && r.columns.len() == 1);
        let found =
            series.find(|r| table.is_none() && r.is(Some(name)) && r.columns[0].name == "value");
        found
            .map(|r| (r, 0))
            .ok_or_else(|| SqlError::new(207, format!("Invalid column name '{name}'.")))
    }
}

/// Makes the columns' types fit one more row.
fn widen(columns: &mut [Column], row: &[Term]) -> Result<()> {
    if columns.len() != row.len() {
        return Err(SqlError::new(205, "Every row must have the same number of expressions."));
    }
    for (column, term) in columns.iter_mut().zip(row) {
        (column.ty, column.nullable) = (column.ty.common(term.ty), true);
    }
    Ok(())
}
