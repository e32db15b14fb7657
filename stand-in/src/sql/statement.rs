//! Statements, and control of flow.

use super::ast::{Argument, Expr, Name, Statement};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::{Result, SqlError};

/// Options that take a value, and change nothing here.
const VALUED_OPTIONS: &[&str] =
    &["textsize", "datefirst", "dateformat", "language", "deadlock_priority"];

impl Parser<'_> {
    /// Up to `END` or the end of the text.
    pub fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.peek(0).is_none() || self.is("end") {
                return Ok(statements);
            }
            // Only a batch's first statement may call a procedure without EXEC.
            let bare = self.position() == 0 && self.is_identifier();
            statements.push(if bare { self.execute()? } else { self.statement()? });
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        let statement = self.nested(|p| {
            p.common.clear();
            p.after("with", Self::common_tables)?;
            p.bare_statement()
        })?;
        self.eat(";");
        Ok(statement)
    }

    fn bare_statement(&mut self) -> Result<Statement> {
        if self.is("select") {
            return Ok(Statement::Select(Box::new(self.query()?)));
        }
        let Some(Token::Word(word)) = self.peek(0) else { return self.unexpected() };
        let word = word.to_ascii_lowercase();
        self.skip();
        Ok(match word.as_str() {
            "insert" => self.insert()?,
            "update" => self.change(true)?,
            "delete" => self.change(false)?,
            "truncate" if self.eat("table") => Statement::Truncate(self.name()?),
            "create" => self.create()?,
            "drop" => self.drop_objects()?,
            "declare" => Statement::Declare(self.parameters()?),
            "set" => self.set()?,
            "exec" | "execute" if self.eat("as") => {
                self.word()?;
                self.expect("=")?;
                Statement::SwitchUser(Some(self.operand()?))
            }
            "revert" => Statement::SwitchUser(None),
            "exec" | "execute" => self.execute()?,
            "begin" => self.begin()?,
            "commit" => self.transaction_name().map(|_| Statement::Commit)?,
            "rollback" => Statement::Rollback(self.transaction_name()?),
            "save" => Statement::Save(self.transaction_name()?.unwrap_or_default()),
            "if" => {
                let (condition, then) = (self.expr()?, Box::new(self.statement()?));
                Statement::If(condition, then, self.after("else", Self::statement)?.map(Box::new))
            }
            "while" => Statement::While(self.expr()?, Box::new(self.statement()?)),
            "break" => Statement::Break,
            "continue" => Statement::Continue,
            "return" => Statement::Return(self.is_value().then(|| self.expr()).transpose()?),
            "use" => Statement::Use(self.identifier()?),
            "waitfor" if self.eat("delay") => Statement::Wait(self.operand()?),
            "print" => Statement::Print(self.expr()?),
            "raiserror" => {
                let Ok([message, class, _]) = <[Expr; 3]>::try_from(self.arguments()?) else {
                    return Err(SqlError::lacks("substitutions in RAISERROR"));
                };
                self.eat_all(&["with", "nowait"]);
                Statement::Raise { message, class }
            }
            "throw" if !self.is_value() => Statement::Throw(None),
            "throw" => match <[Expr; 3]>::try_from(self.list(Self::expr)?) {
                Ok([number, message, _]) => Statement::Throw(Some([number, message])),
                Err(_) => return self.unexpected(),
            },
            _ => {
                self.back();
                return self.unexpected();
            }
        })
    }

    fn is_value(&self) -> bool {
        matches!(self.peek(0), Some(Token::Literal(..) | Token::Symbol("-" | "(")))
            || self.is_variable()
            || self.is_identifier()
            || self.is("null")
            || self.is("default")
    }

    fn transaction_name(&mut self) -> Result<Option<String>> {
        let named =
            self.eat_any(&["tran", "transaction", "work"]).is_some() && self.is_identifier();
        named.then(|| self.identifier()).transpose()
    }

    fn begin(&mut self) -> Result<Statement> {
        if self.is("tran") || self.is("transaction") {
            return self.transaction_name().map(|_| Statement::Begin);
        }
        let guarded = self.eat("try");
        let body = self.statements()?;
        self.expect("end")?;
        if !guarded {
            return Ok(Statement::Block(body));
        }
        ["try", "begin", "catch"].iter().try_for_each(|word| self.expect(word))?;
        let handler = self.statements()?;
        ["end", "catch"].iter().try_for_each(|word| self.expect(word))?;
        Ok(Statement::Try(body, handler))
    }

    fn set(&mut self) -> Result<Statement> {
        if self.is_variable() {
            let name = self.variable()?;
            return Ok(Statement::Assign(name.clone(), self.assigned(Expr::Variable(name))?));
        }
        if self.eat("lock_timeout") {
            return Ok(Statement::LockTimeout(self.operand()?));
        }
        let mut names = Vec::new();
        let mut on = true;
        if self.eat_all(&["transaction", "isolation", "level"]) {
            self.eat_any(&["read", "repeatable"]);
            self.word()?;
        } else if self.eat_any(VALUED_OPTIONS).is_some() {
            self.operand()?;
        } else if self.eat_all(&["rowcount"]) {
            if self.integer()? != 0 {
                return Err(SqlError::lacks("SET ROWCOUNT"));
            }
        } else {
            names = self.list(|p| Ok(p.word()?.to_ascii_lowercase()))?;
            if names == ["identity_insert"] {
                self.name()?;
            }
            on = self.eat("on");
            if !on {
                self.expect("off")?;
            }
        }
        Ok(Statement::Options { names, on })
    }

    fn execute(&mut self) -> Result<Statement> {
        if self.is("(") {
            let name = Name { database: None, schema: None, object: "sp_executesql".into() };
            let text = Argument { name: None, value: self.enclosed(Self::expr)?, output: false };
            return Ok(Statement::Execute { status: None, name, arguments: vec![text] });
        }
        let (status, name) = (self.argument_name()?, self.name()?);
        let argument = |p: &mut Self| {
            let name = p.argument_name()?;
            let value = if p.is_identifier() { Expr::text(&p.word()?) } else { p.operand()? };
            Ok(Argument { name, value, output: p.eat_any(&["output", "out"]).is_some() })
        };
        let arguments = if self.is_value() { self.list(argument)? } else { Vec::new() };
        Ok(Statement::Execute { status, name, arguments })
    }

    fn argument_name(&mut self) -> Result<Option<String>> {
        let named = self.is_variable() && self.is_at(1, "=");
        named.then(|| self.variable().inspect(|_| self.skip())).transpose()
    }
}
