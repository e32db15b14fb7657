//! Procedure calls: the user's own, `sp_executesql`, and prepared statements.

use std::sync::Arc;

use sqlhop_tds::request::Proc;
use sqlhop_tds::token::id;

use super::reply::command;
use super::rows::{Cell, Inserter};
use super::{Flow, Halt, Reply, Session};
use crate::catalog::Object;
use crate::error::{Result, SqlError};
use crate::session::Slot;
use crate::sql::{self, ast};
use crate::store::{Program, Table, lock};
use crate::value::{Type, Value, cast};

/// As in SQL Server.
const MAX_NESTING: u32 = 32;
/// How many parsed statements a session keeps, and the longest that it keeps.
const MAX_PARSED: usize = 128;
const MAX_PARSED_LEN: usize = 64 << 10;

/// An argument, which a procedure overwrites if it is for output.
pub struct Argument {
    /// In lower case, or empty.
    pub name: String,
    pub value: Value,
    pub ty: Type,
    pub output: bool,
    /// Stands for the parameter's default.
    pub default: bool,
    pub rows: Option<Vec<Vec<Cell>>>,
}

impl Argument {
    pub fn new(name: String, (value, ty): (Value, Type), output: bool) -> Self {
        Self { name, value, ty, output, default: false, rows: None }
    }
}

/// A system procedure's arguments, which go by position.
pub struct Arguments<'a>(pub &'a mut [Argument]);

impl Arguments<'_> {
    pub fn int(&self, at: usize) -> Option<i32> {
        self.0.get(at)?.value.int()?.try_into().ok()
    }

    pub fn text(&self, at: Option<usize>) -> Arc<str> {
        match at.and_then(|at| self.0.get(at)) {
            Some(Argument { value: Value::Text(text), .. }) => text.clone(),
            _ => Arc::default(),
        }
    }

    /// The argument of that name, or else the unnamed one at that place.
    pub fn named(&self, name: &str, at: usize) -> Option<&Value> {
        let by_place = || self.0.get(at).filter(|argument| argument.name.is_empty());
        let argument = self.0.iter().find(|argument| argument.name == name).or_else(by_place)?;
        (!argument.default).then_some(&argument.value)
    }

    pub fn set(&mut self, at: usize, value: i32) {
        if let Some(argument) = self.0.get_mut(at) {
            (argument.value, argument.ty) = (Value::Int(value.into()), Type::INT);
        }
    }

    pub fn from(&mut self, at: usize) -> &mut [Argument] {
        self.0.get_mut(at..).unwrap_or_default()
    }
}

impl Session {
    /// `EXEC` in a batch.
    pub(super) fn execute(
        &mut self,
        status: Option<&str>,
        name: &ast::Name,
        written: &[ast::Argument],
        out: &mut Reply,
    ) -> Flow {
        let mut arguments = written.iter().map(|a| self.argument(a)).collect::<Result<Vec<_>>>()?;
        let returned = self.call(name, &mut arguments, out)?;
        for (written, argument) in written.iter().zip(arguments) {
            if let (true, ast::Expr::Variable(name)) = (written.output, &written.value) {
                self.frame.assign(name, &argument.value, argument.ty)?;
            }
        }
        if let Some(status) = status {
            self.frame.assign(status, &Value::Int(returned.into()), Type::INT)?;
        }
        if self.nesting == 0 {
            out.return_status(returned);
            out.done(id::DONEPROC, 0, command::EXECUTE, 0);
        }
        out.flush()
    }

    fn argument(&self, written: &ast::Argument) -> Result<Argument> {
        let name = written.name.clone().unwrap_or_default();
        let mut argument = Argument::new(name, (Value::Null, Type::Null), written.output);
        let table = |name: &str| self.frame.tables.iter().find(|table| table.name == name);
        match &written.value {
            ast::Expr::Default => argument.default = true,
            ast::Expr::Variable(name) if let Some(table) = table(name) => {
                argument.rows = Some(self.cells(table)?);
            }
            expr => (argument.value, argument.ty) = self.evaluate(expr)?,
        }
        Ok(argument)
    }

    fn cells(&self, table: &Table) -> Result<Vec<Vec<Cell>>> {
        let values = lock(&self.server.store).query(&Program::all_of(table))?;
        let cell = |(value, column): (&Value, &ast::Column)| Some((value.clone(), column.ty));
        let rows = values.chunks(table.columns.len());
        Ok(rows.map(|row| row.iter().zip(&*table.columns).map(cell).collect()).collect())
    }

    /// Gives the return status.
    pub(super) fn call(
        &mut self,
        name: &ast::Name,
        arguments: &mut [Argument],
        out: &mut Reply,
    ) -> Flow<i32> {
        self.nested(|session| {
            if let Some(proc) = Proc::from_name(&name.object) {
                return session.call_system(proc, Arguments(arguments), out);
            }
            match session.object(name) {
                Some(Object::Procedure(procedure)) => session.invoke(&procedure, arguments, out),
                _ => match name.object.to_ascii_lowercase().as_str() {
                    "sp_getapplock" => session.get_application_lock(Arguments(arguments), out),
                    "sp_releaseapplock" => {
                        Ok(session.release_application_lock(&Arguments(arguments))?)
                    }
                    // Any role and any password will do.
                    "sp_setapprole" => {
                        session.users.push(Arguments(arguments).text(Some(0)).to_string());
                        Ok(0)
                    }
                    "sp_unsetapprole" => Ok(session.users.pop().map_or(1, |_| 0)),
                    _ => session.describe(&name.object, Arguments(arguments), out).map(|()| 0),
                },
            }
        })
    }

    pub(super) fn nested<T>(&mut self, call: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        if self.nesting == MAX_NESTING {
            return Err(
                SqlError::new(217, "Maximum stored procedure nesting level exceeded.").into()
            );
        }
        self.nesting += 1;
        let outcome = call(self);
        self.nesting -= 1;
        outcome
    }

    pub(super) fn call_system(
        &mut self,
        proc: Proc,
        mut arguments: Arguments,
        out: &mut Reply,
    ) -> Flow<i32> {
        let procedure = match proc {
            Proc::ExecuteSql => self.parse(proc, &arguments)?,
            Proc::Execute => self.prepared(&arguments)?,
            Proc::PrepExec => self.prepare(proc, &mut arguments)?,
            Proc::Prepare | Proc::CursorPrepare => {
                const RETURN_METADATA: i32 = 1;
                let procedure = self.prepare(proc, &mut arguments)?;
                let wanted = arguments.int(3).is_some_and(|options| options & RETURN_METADATA != 0);
                if wanted {
                    self.describe_results(&procedure, out)?;
                }
                return Ok(0);
            }
            Proc::Unprepare | Proc::CursorUnprepare => {
                return Ok(self.unprepare(&arguments).map(|()| 0)?);
            }
            _ => return self.call_cursor(proc, arguments, out),
        };
        self.invoke(&procedure, arguments.from(proc.layout().values), out)
    }

    pub(super) fn parse(
        &mut self,
        proc: Proc,
        arguments: &Arguments,
    ) -> Result<Arc<ast::Procedure>> {
        let key = (arguments.text(proc.layout().declaration), arguments.text(proc.layout().text));
        let parsed = &mut self.handles.parsed;
        if let Some(procedure) = parsed.get(&key) {
            return Ok(procedure.clone());
        }
        let (parameters, body) = (sql::parameters(&key.0)?, sql::batch(&key.1)?);
        let procedure = Arc::new(ast::Procedure { parameters, body });
        if parsed.len() == MAX_PARSED {
            parsed.clear();
        }
        if key.0.len() + key.1.len() <= MAX_PARSED_LEN {
            parsed.insert(key, procedure.clone());
        }
        Ok(procedure)
    }

    /// Issues a handle in the first argument. One that was passed in there is freed.
    pub(super) fn prepare(
        &mut self,
        proc: Proc,
        arguments: &mut Arguments,
    ) -> Result<Arc<ast::Procedure>> {
        let procedure = self.parse(proc, arguments)?;
        if proc.layout().takes_prepared.is_some() && arguments.int(0).is_some_and(|old| old > 0) {
            self.unprepare(arguments)?;
        }
        let handle = self.server.new_handle();
        self.handles.prepared.insert(handle, procedure.clone());
        arguments.set(0, handle);
        Ok(procedure)
    }

    pub(super) fn prepared(&self, arguments: &Arguments) -> Result<Arc<ast::Procedure>> {
        let handle = arguments.int(0).unwrap_or(0);
        let unknown = || format!("Could not find prepared statement with handle {handle}.");
        self.handles.prepared.get(&handle).cloned().ok_or_else(|| SqlError::new(8179, unknown()))
    }

    fn unprepare(&mut self, arguments: &Arguments) -> Result<()> {
        self.prepared(arguments)?;
        self.handles.prepared.remove(&arguments.int(0).unwrap_or(0));
        Ok(())
    }

    /// The columns of a prepared statement that is one query.
    fn describe_results(&mut self, procedure: &ast::Procedure, out: &mut Reply) -> Flow {
        match procedure.body.as_slice() {
            [ast::Statement::Select(query)] if query.select.into.is_none() => {
                self.in_frame(|session| {
                    procedure.parameters.iter().try_for_each(|p| session.declare(p))?;
                    session.options.format_only = true;
                    session.select(query, out)
                })
            }
            _ => Ok(()),
        }
    }

    /// Runs `body` with variables of its own. The options and the database that it sets end with it.
    pub(super) fn in_frame<T>(&mut self, body: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let outer = (std::mem::take(&mut self.frame), self.options, self.database.clone());
        let outcome = body(self);
        (self.frame, self.options, self.database) = outer;
        outcome
    }

    pub(super) fn invoke(
        &mut self,
        procedure: &ast::Procedure,
        arguments: &mut [Argument],
        out: &mut Reply,
    ) -> Flow<i32> {
        self.in_frame(|session| {
            let places = session.bind(&procedure.parameters, arguments)?;
            let status = match session.run(&procedure.body, out) {
                Ok(()) | Err(Halt::Break | Halt::Continue) => 0,
                Err(Halt::Return(status)) => status,
                Err(halt) => return Err(halt),
            };
            for (argument, place) in arguments.iter_mut().zip(places).filter(|(a, _)| a.output) {
                let slot = session.frame.variable(&procedure.parameters[place].name)?;
                (argument.value, argument.ty) = (slot.value.clone(), slot.ty);
            }
            Ok(status)
        })
    }

    /// Declares the parameters with their arguments' values. Gives each argument's parameter.
    pub(super) fn bind(
        &mut self,
        parameters: &[ast::Variable],
        arguments: &mut [Argument],
    ) -> Result<Vec<usize>> {
        let (mut places, mut given) = (Vec::new(), vec![None; parameters.len()]);
        for (i, argument) in arguments.iter().enumerate() {
            let named = |p: &ast::Variable| argument.name.is_empty() || p.name == argument.name;
            let place = match parameters.get(i) {
                Some(parameter) if named(parameter) => Some(i),
                _ => parameters.iter().position(|p| p.name == argument.name),
            };
            let place =
                place.ok_or_else(|| SqlError::new(8144, "The call has too many arguments."))?;
            given[place] = (!argument.default).then_some(i);
            places.push(place);
        }
        for (parameter, given) in parameters.iter().zip(given) {
            match (&parameter.ty, given.map(|i| &mut arguments[i])) {
                (&ast::Declared::Scalar(ty), Some(argument)) => {
                    let (name, value) =
                        (parameter.name.clone(), cast(&argument.value, argument.ty, ty)?);
                    self.frame.variables.push(Slot { name, ty, value });
                }
                (ast::Declared::Scalar(_), None) if parameter.initial.is_none() => {
                    let message = format!("The parameter '{}' was not supplied.", parameter.name);
                    return Err(SqlError::new(201, message));
                }
                (_, argument) => {
                    self.declare(parameter)?;
                    let rows = argument.and_then(|argument| argument.rows.take());
                    if let (Some(rows), Some(table)) = (rows, self.frame.tables.last().cloned()) {
                        self.fill(table, rows)?;
                    }
                }
            }
        }
        Ok(places)
    }

    fn fill(&mut self, table: Arc<Table>, rows: Vec<Vec<Cell>>) -> Result<()> {
        let (mut inserter, mark) = (Inserter::new(table, None)?, self.work.undo.len());
        let outcome = rows.into_iter().try_for_each(|row| inserter.add(self, row).map(drop));
        self.work.undo.truncate(mark);
        outcome
    }
}
