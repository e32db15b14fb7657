//! Running statements, and what an error in one does to the rest.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqlhop_tds::token::{Done, id, write};

use super::reply::command;
use super::rows::Inserter;
use super::{Flow, Halt, Reply, Session};
use crate::catalog::Object;
use crate::error::{Result, SqlError};
use crate::session::Slot;
use crate::sql::ast::{Change, Declared, Expr, Statement, Variable};
use crate::store::lock;
use crate::value::{Type, Value};

/// A loop that sends nothing looks for an attention once in this many turns.
const TURNS_PER_LOOK: u64 = 4096;

/// Options that are accepted and change nothing here.
#[rustfmt::skip]
const IDLE_OPTIONS: &[&str] = &[
    "ansi_defaults", "ansi_null_dflt_on", "ansi_nulls", "ansi_padding", "ansi_warnings",
    "arithabort", "concat_null_yields_null", "cursor_close_on_commit", "no_browsetable",
    "numeric_roundabort", "quoted_identifier",
];

impl Session {
    pub(super) fn run(&mut self, statements: &[Statement], out: &mut Reply) -> Flow {
        statements.iter().try_for_each(|statement| self.statement(statement, out))
    }

    fn statement(&mut self, statement: &Statement, out: &mut Reply) -> Flow {
        let outcome = self.step(statement, out);
        self.unlock();
        match outcome {
            Err(Halt::Error(error)) if self.guards == 0 => {
                self.error_number = error.number;
                out.error(&error);
                if self.options.abort_on_error || error.ends_transaction() {
                    _ = self.rollback(None, out);
                }
                if self.options.abort_on_error || !error.spares_batch() {
                    return Err(Halt::Aborted);
                }
                let command = match statement {
                    Statement::Select(_) => command::SELECT,
                    Statement::Insert { .. } => command::INSERT,
                    Statement::Change(change) => change_command(change),
                    _ => command::OTHER,
                };
                out.done(self.done_token(), Done::ERROR, command, 0);
                out.flush()
            }
            outcome => outcome,
        }
    }

    fn step(&mut self, statement: &Statement, out: &mut Reply) -> Flow {
        use Statement as S;
        match statement {
            S::Block(body) => self.run(body, out),
            S::If(condition, then, _) if self.holds(condition)? => self.statement(then, out),
            S::If(.., otherwise) => otherwise.as_ref().map_or(Ok(()), |s| self.statement(s, out)),
            S::Try(body, handler) => self.guarded(body, handler, out),
            S::Select(query) => self.select(query, out),
            S::Declare(variables) => Ok(variables.iter().try_for_each(|v| self.declare(v))?),
            S::Options { names, on } => {
                names.iter().try_for_each(|name| self.set_option(name, *on))?;
                self.ended(command::SET, out)
            }
            S::Execute { status, name, arguments } => {
                self.execute(status.as_deref(), name, arguments, out)
            }
            _ if self.options.format_only => Ok(()),
            S::While(condition, body) => self.repeat(condition, body, out),
            S::Assign(name, expr) => {
                let (value, ty) = self.evaluate(expr)?;
                (self.row_count, self.error_number) = (1, 0);
                Ok(self.frame.assign(name, &value, ty)?)
            }
            S::Break => Err(Halt::Break),
            S::Continue => Err(Halt::Continue),
            S::Return(None) => Err(Halt::Return(0)),
            S::Return(Some(status)) => Err(Halt::Return(self.integer(status)?)),
            S::Begin => {
                self.begin_implicitly(out);
                self.begin(out);
                self.ended(command::BEGIN, out)
            }
            S::Commit => {
                self.commit(out)?;
                self.ended(command::COMMIT, out)
            }
            S::Rollback(name) => {
                self.rollback(name.as_deref(), out)?;
                self.ended(command::ROLLBACK, out)
            }
            S::Save(name) => {
                self.save(name)?;
                self.ended(command::OTHER, out)
            }
            S::Use(database) => {
                write::env_text(out.tokens(), 1, database, &self.database);
                out.info(5701, format!("Changed database context to '{database}'."));
                self.database.clone_from(database);
                self.ended(command::USE, out)
            }
            S::SwitchUser(user) => {
                match user {
                    Some(user) => self.users.push(self.text(user)?),
                    None => drop(self.users.pop()),
                }
                self.ended(command::OTHER, out)
            }
            S::LockTimeout(millis) => {
                self.options.lock_timeout =
                    self.integer(millis)?.try_into().ok().map(Duration::from_millis);
                self.ended(command::SET, out)
            }
            S::Wait(time) => {
                let ticks = self.evaluate_as(time, Type::Time(7))?.int().unwrap_or(0);
                out.pause(Duration::from_nanos(ticks as u64 * 100))?;
                self.ended(command::WAIT, out)
            }
            S::Print(text) => {
                out.info(0, self.text(text)?);
                self.ended(command::OTHER, out)
            }
            S::Raise { message, class } => {
                let class = self.integer(class)?.clamp(0, 18) as u8;
                let error = SqlError { number: 50_000, class, message: self.text(message)? };
                if class > 10 && self.guards > 0 {
                    return Err(error.into());
                }
                out.error(&error);
                out.done(
                    self.done_token(),
                    if class > 10 { Done::ERROR } else { 0 },
                    command::OTHER,
                    0,
                );
                out.flush()
            }
            S::Throw(Some([number, message])) => {
                Err(SqlError::new(self.integer(number)?.unsigned_abs(), self.text(message)?).into())
            }
            S::Throw(None) => {
                let alone = || SqlError::new(10704, "THROW with no arguments needs a CATCH block.");
                Err(self.caught.clone().unwrap_or_else(alone).into())
            }
            S::InsertBulk { table, columns } => {
                self.bulk = Some((self.table(table)?, columns.clone()));
                self.ended(command::OTHER, out)
            }
            _ => match self.atomically(out, |session, out| session.write(statement, out))? {
                (command, Some(count)) => self.counted(command, count, out),
                (command, None) => self.ended(command, out),
            },
        }
    }

    /// Gives the statement's command, and its row count if it has one.
    fn write(&mut self, statement: &Statement, out: &mut Reply) -> Flow<(u16, Option<u64>)> {
        let (name, object, replace) = match statement {
            Statement::Insert { table, columns, output, rows } => {
                let inserter = Inserter::new(self.table(table)?, columns.as_deref())?;
                return Ok((command::INSERT, Some(self.insert(inserter, rows, output, out)?)));
            }
            Statement::Change(change) => {
                return Ok((change_command(change), Some(self.change(change, out)?)));
            }
            Statement::Truncate(name) => {
                let target = name.clone();
                let (output, from) = Default::default();
                self.change(
                    &Change { target, top: None, set: None, output, from, filter: None },
                    out,
                )?;
                self.table(name)?.identities.store(0, Relaxed);
                return Ok((command::TRUNCATE, None));
            }
            Statement::Drop { kind, if_exists, names } => {
                names.iter().try_for_each(|name| self.drop_object(name, *kind, *if_exists))?;
                return Ok((command::DROP, None));
            }
            Statement::CreateIndex(table, index) => {
                let table = self.table(table)?;
                lock(&self.server.store).index(&table, index)?;
                return Ok((command::CREATE, None));
            }
            Statement::DropIndex { table, name, if_exists } => {
                let table = self.table(table)?;
                lock(&self.server.store).drop_index(&table, name, *if_exists)?;
                return Ok((command::DROP, None));
            }
            Statement::CreateTable(name, shape) => {
                (name, Object::Table(self.new_table(&name.object, shape)?), false)
            }
            Statement::CreateType(name, shape) => {
                (name, Object::Type(Arc::new(shape.clone())), false)
            }
            Statement::CreateProcedure { name, replace, procedure } => {
                (name, Object::Procedure(procedure.clone()), *replace)
            }
            _ => return Err(SqlError::lacks("this statement").into()),
        };
        self.create(name, object, replace)?;
        Ok((command::CREATE, None))
    }

    fn repeat(&mut self, condition: &Expr, body: &Statement, out: &mut Reply) -> Flow {
        let mut turns = 0;
        while self.holds(condition)? {
            match self.statement(body, out) {
                Ok(()) | Err(Halt::Continue) => turns += 1,
                Err(Halt::Break) => break,
                halt => return halt,
            }
            // A slow log makes even a few turns long.
            if turns % TURNS_PER_LOOK == 0 || std::mem::take(&mut self.waited) {
                out.pause(Duration::ZERO)?;
            }
        }
        Ok(())
    }

    fn guarded(&mut self, body: &[Statement], handler: &[Statement], out: &mut Reply) -> Flow {
        self.guards += 1;
        let outcome = self.run(body, out);
        self.guards -= 1;
        let Err(Halt::Error(error)) = outcome else { return outcome };
        self.error_number = error.number;
        // SQL Server leaves it doomed, for the handler to roll back.
        if error.ends_transaction() {
            self.undo_to(0);
        }
        let outer = self.caught.replace(error);
        let outcome = self.run(handler, out);
        self.caught = outer;
        outcome
    }

    /// In a loop, a variable is declared once and given its initial value each time.
    pub(super) fn declare(&mut self, variable: &Variable) -> Result<()> {
        let Variable { name, ty, initial } = variable;
        let table = match ty {
            Declared::Scalar(ty) => {
                if self.frame.position(name).is_err() {
                    self.frame.variables.push(Slot {
                        name: name.clone(),
                        ty: *ty,
                        value: Value::Null,
                    });
                }
                let Some(initial) = initial else { return Ok(()) };
                let (value, from) = self.evaluate(initial)?;
                return self.frame.assign(name, &value, from);
            }
            _ if self.frame.tables.iter().any(|table| table.name == *name) => return Ok(()),
            Declared::Table(shape) => self.new_table(name, shape)?,
            Declared::TableType(ty) => self.new_table(name, &*self.table_type(ty)?)?,
        };
        self.frame.tables.push(table);
        Ok(())
    }

    fn set_option(&mut self, name: &str, on: bool) -> Result<()> {
        let options = &mut self.options;
        *match name {
            "nocount" => &mut options.no_count,
            "fmtonly" => &mut options.format_only,
            "implicit_transactions" => &mut options.implicit_transactions,
            "xact_abort" => &mut options.abort_on_error,
            "identity_insert" => &mut options.identity_insert,
            _ if IDLE_OPTIONS.contains(&name) => return Ok(()),
            _ => return Err(SqlError::lacks(format!("SET {}", name.to_uppercase()))),
        } = on;
        Ok(())
    }

    fn holds(&self, condition: &Expr) -> Result<bool> {
        Ok(self.evaluate(condition)?.0.is_true())
    }

    fn integer(&self, expr: &Expr) -> Result<i32> {
        Ok(self.evaluate_as(expr, Type::INT)?.int().unwrap_or(0) as i32)
    }

    fn text(&self, expr: &Expr) -> Result<String> {
        Ok(self.evaluate_as(expr, Type::NVARCHAR_MAX)?.str().unwrap_or_default().into())
    }

    pub(super) fn done_token(&self) -> u8 {
        if self.nesting > 0 { id::DONEINPROC } else { id::DONE }
    }

    /// Ends a statement that has no row count. In a procedure, only some of them are reported.
    pub(super) fn ended(&mut self, command: u16, out: &mut Reply) -> Flow {
        (self.row_count, self.error_number) = (0, 0);
        if self.nesting == 0 || !self.options.no_count && command != command::SET {
            out.done(self.done_token(), 0, command, 0);
        }
        out.flush()
    }

    pub(super) fn counted(&mut self, command: u16, count: u64, out: &mut Reply) -> Flow {
        (self.row_count, self.error_number) = (count, 0);
        if !self.options.no_count {
            out.done(self.done_token(), Done::COUNT, command, count);
        } else if self.nesting == 0 || command == command::SELECT {
            out.done(self.done_token(), 0, command, count);
        }
        out.flush()
    }
}

fn change_command(change: &Change) -> u16 {
    if change.set.is_some() { command::UPDATE } else { command::DELETE }
}
