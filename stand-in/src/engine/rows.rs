//! Reading and writing rows.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::reply::command;
use super::{Flow, Reply, Session};
use crate::catalog::Object;
use crate::compile::{Compiler, Plan};
use crate::error::{Result, SqlError};
use crate::session::Undo;
use crate::sql::ast::{Change, Column, Expr, Item, Name, Query, Rows, Shape};
use crate::store::{Table, lock};
use crate::value::{Type, Value, cast};

/// How much of a series is turned into rows at a time.
const SERIES_STEP: i128 = 1024;

/// A value for a column, or `None` for its default.
pub type Cell = Option<(Value, Type)>;

impl Column {
    /// Converts a value for storing, which unlike `CAST` may not cut it.
    pub fn accept(&self, value: &Value, from: Type) -> Result<Value> {
        let stored = cast(value, from, self.ty)?;
        let cut = match (value, &stored) {
            (Value::Null, _) if !self.nullable => {
                let message = format!("Cannot insert the value NULL into column '{}'.", self.name);
                return Err(SqlError::new(515, message));
            }
            (Value::Text(whole), Value::Text(kept)) if whole.len() > kept.len() => {
                whole.trim_end_matches(' ').chars().count() > kept.chars().count()
            }
            (Value::Bytes(whole), Value::Bytes(kept)) => whole.len() > kept.len(),
            _ => false,
        };
        if cut {
            let message =
                format!("String or binary data would be truncated in column '{}'.", self.name);
            return Err(SqlError::new(2628, message));
        }
        Ok(stored)
    }
}

/// Adds rows to one table.
pub struct Inserter {
    table: Arc<Table>,
    /// The column that each value of a row is for.
    targets: Vec<usize>,
    pub count: u64,
}

impl Inserter {
    /// With no names, the values are for every column but the identity.
    pub fn new(table: Arc<Table>, names: Option<&[String]>) -> Result<Self> {
        let targets = match names {
            Some(names) => names.iter().map(|name| table.column(name)).collect::<Result<_>>()?,
            None => {
                (0..table.columns.len()).filter(|&i| table.columns[i].identity.is_none()).collect()
            }
        };
        Ok(Self { table, targets, count: 0 })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.targets.iter().map(|&i| &self.table.columns[i])
    }

    /// Gives the row as stored.
    pub fn add(&mut self, session: &mut Session, cells: Vec<Cell>) -> Result<Vec<Value>> {
        if cells.len() != self.targets.len() {
            return Err(SqlError::new(213, "The number of values does not match the columns."));
        }
        let table = &self.table;
        let mut given = vec![None; table.columns.len()];
        self.targets.iter().zip(cells).for_each(|(&i, cell)| given[i] = cell);
        let mut values = Vec::with_capacity(given.len());
        for (column, cell) in table.columns.iter().zip(given) {
            let (value, from) = match (cell, column.identity, &column.default) {
                (Some(cell), ..) => cell,
                (None, Some((seed, step)), _) => {
                    let used = i128::from(table.identities.fetch_add(1, Relaxed));
                    (Value::Int(i128::from(seed) + used * i128::from(step)), Type::BIGINT)
                }
                (None, _, default) => session.evaluate(default.as_ref().unwrap_or(&Expr::NULL))?,
            };
            let value = column.accept(&value, from)?;
            if let (Some((seed, step @ 1..)), Value::Int(n)) = (column.identity, &value) {
                let used = (n - i128::from(seed)) / i128::from(step) + 1;
                table.identities.fetch_max(used.try_into().unwrap_or(0), Relaxed);
                (session.identity, session.frame.identity) = (value.clone(), Some(value.clone()));
            }
            values.push(value);
        }
        let row = table.new_row();
        if table.logged && session.work.depth > 0 {
            session.ask_for_row(table, row);
        }
        lock(&session.server.store).put(table, row, &values)?;
        session.record(Undo::Put(table.clone(), row));
        self.count += 1;
        Ok(values)
    }
}

impl Session {
    /// Gives each row to `each`, holding no lock meanwhile, and counts them.
    fn run_plan(
        &mut self,
        plan: &mut Plan,
        mut each: impl FnMut(&mut Self, &[Value]) -> Flow,
    ) -> Flow<u64> {
        if self.options.format_only {
            return Ok(0);
        }
        let mut row: Vec<Value> =
            plan.known.iter().map(|v| v.clone().unwrap_or(Value::Null)).collect();
        let Some(program) = &mut plan.program else { return each(self, &row).map(|()| 1) };
        let varying: Vec<usize> = (0..row.len()).filter(|&i| plan.known[i].is_none()).collect();
        let bound = |at: Option<usize>| at.and_then(|at| program.parameters[at].int()).unwrap_or(0);
        let (mut first, last) = (bound(plan.series), bound(plan.series.map(|at| at + 1)));
        let mut count = 0;
        while first <= last {
            if let Some(at) = plan.series {
                program.parameters[at] = Value::Int(first);
                program.parameters[at + 1] = Value::Int(last.min(first + SERIES_STEP - 1));
            }
            let mut values = lock(&self.server.store).query(program)?;
            for found in values.chunks_mut(varying.len().max(1)) {
                varying
                    .iter()
                    .zip(found)
                    .for_each(|(&i, value)| std::mem::swap(&mut row[i], value));
                each(self, &row)?;
                count += 1;
            }
            first += SERIES_STEP;
        }
        Ok(count)
    }

    /// All of a query's rows.
    pub(super) fn collect(&mut self, query: &Query) -> Flow<(Vec<Column>, Vec<Vec<Value>>)> {
        let (mut plan, mut rows) = (Compiler::new(self).plan(query)?, Vec::new());
        // In one piece, since the rows may be going into a table that the query reads.
        plan.series = None;
        self.run_plan(&mut plan, |_, row| {
            rows.push(row.to_vec());
            Ok(())
        })?;
        Ok((plan.columns, rows))
    }

    pub(super) fn select(&mut self, query: &Query, out: &mut Reply) -> Flow {
        self.lock_hinted(query, out)?;
        if let Some(name) = &query.select.into {
            let count = self.atomically(out, |session, _| session.select_into(query, name))?;
            return self.counted(command::INSERT, count, out);
        }
        if query.select.accumulates {
            return self.accumulate(query);
        }
        let mut plan = Compiler::new(self).plan(query)?;
        if !plan.tables.is_empty() {
            self.begin_implicitly(out);
        }
        let columns = std::mem::take(&mut plan.columns);
        if query.select.items.iter().any(|item| matches!(item, Item::Assign(..))) {
            self.row_count = self.run_plan(&mut plan, |session, row| {
                let mut pairs = columns.iter().zip(row);
                Ok(pairs.try_for_each(|(c, value)| session.frame.assign(&c.name, value, c.ty))?)
            })?;
            return Ok(());
        }
        out.columns(&columns);
        let count = self.run_plan(&mut plan, |_, row| out.row(&columns, row.iter()))?;
        self.counted(command::SELECT, count, out)
    }

    /// `SELECT @list = @list + name FROM ...`, row by row.
    fn accumulate(&mut self, query: &Query) -> Flow {
        let mut source = query.clone();
        let all = if query.select.from.is_empty() {
            Item::Value(Expr::NULL, None)
        } else {
            Item::All(None)
        };
        source.select.items = vec![all];
        let (columns, rows) = self.collect(&source)?;
        for (row, item) in
            rows.iter().flat_map(|row| query.select.items.iter().map(move |i| (row, i)))
        {
            if let Item::Assign(name, expr) = item {
                let (value, ty) = Compiler::new(self).on_row(&columns, row).evaluate(expr)?;
                self.frame.assign(name, &value, ty)?;
            }
        }
        self.row_count = rows.len() as u64;
        Ok(())
    }

    /// Sends rows that are already in hand as a result set.
    pub(super) fn send_rows(
        &mut self,
        columns: &[Column],
        rows: &[Vec<Value>],
        out: &mut Reply,
    ) -> Flow {
        out.columns(columns);
        rows.iter().try_for_each(|row| out.row(columns, row.iter()))?;
        self.counted(command::SELECT, rows.len() as u64, out)
    }

    fn select_into(&mut self, query: &Query, name: &Name) -> Flow<u64> {
        let (columns, rows) = self.collect(query)?;
        let plain =
            |c: &Column| Column::new(&c.name, if c.ty == Type::Null { Type::INT } else { c.ty });
        let shape = Shape { columns: columns.iter().map(plain).collect(), indexes: Vec::new() };
        let table = self.new_table(&name.object, &shape)?;
        self.create(name, Object::Table(table.clone()), false)?;
        let mut inserter = Inserter::new(table, None)?;
        rows.into_iter().try_for_each(|row| inserter.add(self, typed(row, &columns)).map(drop))?;
        Ok(inserter.count)
    }

    pub(super) fn insert(
        &mut self,
        mut inserter: Inserter,
        source: &Rows,
        output: &[Item],
        out: &mut Reply,
    ) -> Flow<u64> {
        if !self.options.identity_insert && inserter.columns().any(|c| c.identity.is_some()) {
            let message = "Cannot insert an explicit identity when IDENTITY_INSERT is OFF.";
            return Err(SqlError::new(544, message).into());
        }
        let (shown, columns) = output_columns(&inserter.table, output)?;
        let mut stored = Vec::new();
        let mut add = |session: &mut Self, cells| {
            inserter
                .add(session, cells)
                .map(|row| stored.extend((!shown.is_empty()).then_some(row)))
        };
        match source {
            Rows::Values(rows) => rows.iter().try_for_each(|row| {
                let cell = |expr| {
                    (!matches!(expr, &Expr::Default)).then(|| self.evaluate(expr)).transpose()
                };
                let cells = row.iter().map(cell).collect::<Result<_>>()?;
                add(self, cells)
            })?,
            Rows::Query(query) => {
                let (types, rows) = self.collect(query)?;
                rows.into_iter().try_for_each(|row| add(self, typed(row, &types)))?;
            }
        }
        if !shown.is_empty() {
            out.columns(&columns);
            stored.iter().try_for_each(|row| out.row(&columns, shown.iter().map(|&i| &row[i])))?;
        }
        Ok(inserter.count)
    }

    /// An update removes every old row before it adds any new one, so that keys can trade places.
    pub(super) fn change(&mut self, change: &Change, out: &mut Reply) -> Flow<u64> {
        let (table, program) = Compiler::new(self).change(change)?;
        let set = change.set.iter().flatten().map(|(name, _)| table.column(name));
        let set = set.collect::<Result<Vec<_>>>()?;
        let old = |item: &Item| match item {
            Item::All(table) | Item::Value(Expr::Column { table, .. }, _) => {
                table.as_ref().is_some_and(|table| table.eq_ignore_ascii_case("deleted"))
            }
            _ => false,
        };
        if change.set.is_some() && change.output.iter().any(old) {
            return Err(SqlError::lacks("deleted columns in an UPDATE's OUTPUT").into());
        }
        let (shown, columns) = output_columns(&table, &change.output)?;
        let (width, server) = (table.columns.len(), self.server.clone());
        let (mut store, values) =
            self.lock_rows(&server, (&table, &program, 1 + width + set.len()), out)?;
        let rows = values
            .chunks(1 + width + set.len())
            .map(|row| (row[0].int().unwrap_or(0) as i64, &row[1..=width], &row[1 + width..]));
        for (row, old, _) in rows.clone() {
            store.remove(&table, row)?;
            self.work.undo.push(Undo::Removed(table.clone(), row, old.to_vec()));
            if table.logged && self.work.depth > 0 {
                store.note_uncommitted(self.who.spid, &table, row, old);
            }
        }
        let mut changed = Vec::new();
        for (row, old, new) in rows.clone() {
            let mut values = old.to_vec();
            if change.set.is_some() {
                set.iter().zip(new).for_each(|(&i, value)| values[i] = value.clone());
                store.put(&table, row, &values)?;
                self.work.undo.push(Undo::Put(table.clone(), row));
            }
            changed.extend((!shown.is_empty()).then_some(values));
        }
        drop(store);
        if !shown.is_empty() {
            out.columns(&columns);
            changed.iter().try_for_each(|row| out.row(&columns, shown.iter().map(|&i| &row[i])))?;
        }
        Ok(rows.len() as u64)
    }
}

fn typed(row: Vec<Value>, columns: &[Column]) -> Vec<Cell> {
    row.into_iter().zip(columns).map(|(value, column)| Some((value, column.ty))).collect()
}

/// The table's columns that an `OUTPUT` clause lists: where they are, and how they are described.
fn output_columns(table: &Table, output: &[Item]) -> Result<(Vec<usize>, Vec<Column>)> {
    let mut shown = Vec::new();
    for item in output {
        match item {
            Item::All(_) => shown.extend(table.columns.iter().cloned().enumerate()),
            Item::Value(Expr::Column { name, .. }, alias) => {
                let i = table.column(name)?;
                let name = alias.as_ref().unwrap_or(name).clone();
                shown.push((i, Column { name, ..table.columns[i].clone() }));
            }
            _ => return Err(SqlError::lacks("expressions in OUTPUT")),
        }
    }
    Ok(shown.into_iter().unzip())
}
