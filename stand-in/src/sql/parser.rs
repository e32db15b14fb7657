//! A cursor over tokens, and the small pieces that every part of the grammar uses.

use std::sync::Arc;

use super::ast::{Name, Query};
use super::lexer::{self, Token};
use crate::error::{Result, SqlError};
use crate::value::Value;

/// The deepest tree. Everything that walks one recurses.
const MAX_DEPTH: usize = 200;

/// The longest name, as in SQL Server.
const MAX_NAME: usize = 128;

/// Words that cannot be a bare name, so that they end a statement that has no semicolon. Sorted.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "all", "alter", "and", "as", "asc", "backup", "begin", "between", "break", "by", "case",
    "checkpoint", "close", "collate", "commit", "continue", "create", "cross", "dbcc", "deallocate",
    "declare", "default", "delete", "deny", "desc", "distinct", "drop", "else", "end", "except",
    "exec", "execute", "exists", "fetch", "for", "from", "full", "goto", "grant", "group", "having",
    "if", "in", "inner", "insert", "intersect", "into", "is", "join", "kill", "left", "like",
    "merge", "not", "null", "offset", "on", "open", "option", "or", "order", "outer", "output",
    "over", "print", "raiserror", "restore", "return", "revert", "revoke", "right", "rollback", "save",
    "select", "set", "shutdown", "table", "then", "throw", "top", "truncate", "union", "update",
    "use", "values", "waitfor", "when", "where", "while", "with",
];

pub struct Parser<'a> {
    tokens: Vec<(Token<'a>, &'a str)>,
    at: usize,
    depth: usize,
    /// The `WITH` clauses of the statement in hand: a name, its columns and its query.
    pub(super) common: Vec<(String, Vec<String>, Arc<Query>)>,
}

impl<'a> Parser<'a> {
    pub fn whole<T>(text: &'a str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self { tokens: lexer::tokens(text)?, at: 0, depth: 0, common: Vec::new() };
        let parsed = rule(&mut parser)?;
        if parser.peek(0).is_some() { parser.unexpected() } else { Ok(parsed) }
    }

    pub fn peek(&self, ahead: usize) -> Option<&Token<'a>> {
        self.tokens.get(self.at + ahead).map(|(token, _)| token)
    }

    pub fn skip(&mut self) {
        self.at += 1;
    }

    pub fn back(&mut self) {
        self.at -= 1;
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// How often `word` has occurred since an earlier [`Self::position`].
    pub fn count_since(&self, start: usize, word: &str) -> usize {
        self.tokens[start..self.at]
            .iter()
            .filter(|(_, text)| text.eq_ignore_ascii_case(word))
            .count()
    }

    pub fn is_at(&self, ahead: usize, word: &str) -> bool {
        matches!(self.peek(ahead), Some(Token::Word(w) | Token::Symbol(w)) if w.eq_ignore_ascii_case(word))
    }

    pub fn is(&self, word: &str) -> bool {
        self.is_at(0, word)
    }

    pub fn eat(&mut self, word: &str) -> bool {
        self.eat_all(&[word])
    }

    pub fn eat_all(&mut self, words: &[&str]) -> bool {
        let found = words.iter().enumerate().all(|(i, word)| self.is_at(i, word));
        self.at += if found { words.len() } else { 0 };
        found
    }

    pub fn eat_any(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.eat(word))
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { self.unexpected() }
    }

    /// What follows `word`, if `word` is next.
    pub fn after<T>(
        &mut self,
        word: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(word).then(|| rule(self)).transpose()
    }

    pub fn unexpected<T>(&self) -> Result<T> {
        let near = self.tokens.get(self.at).or(self.tokens.last()).map_or("", |(_, text)| text);
        let near: String = near.chars().take(40).collect();
        let message = format!("Incorrect syntax near '{near}', or T-SQL that the stand-in lacks.");
        Err(SqlError::new(102, message))
    }

    /// Runs a rule one level down.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let parsed = rule(self);
        self.depth = depth;
        parsed
    }

    /// Counts a level until the enclosing [`Self::nested`] ends: `a + b + c` grows without recursing.
    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(SqlError::new(191, "Some part of the statement is nested too deeply."));
        }
        Ok(())
    }

    pub fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    pub fn enclosed<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = rule(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    /// Passes over `WORD (...)`: hints, which change no result.
    pub fn skip_hints(&mut self, word: &str) -> Result<()> {
        self.hints_lock(word).map(drop)
    }

    /// As [`Self::skip_hints`], and says whether one of them asks to lock the rows that are read.
    pub fn hints_lock(&mut self, word: &str) -> Result<bool> {
        let (mut depth, mut locks) = (u32::from(self.eat_all(&[word, "("])), false);
        while depth > 0 {
            locks |= self.is("updlock") || self.is("xlock");
            match self.peek(0) {
                None => return self.unexpected(),
                Some(Token::Symbol("(")) => depth += 1,
                Some(Token::Symbol(")")) => depth -= 1,
                Some(_) => {}
            }
            self.skip();
        }
        Ok(locks)
    }

    pub fn is_identifier(&self) -> bool {
        match self.peek(0) {
            Some(Token::Word(word)) => {
                let lower = || word.bytes().map(|b| b.to_ascii_lowercase());
                !word.starts_with('@')
                    && RESERVED.binary_search_by(|known| known.bytes().cmp(lower())).is_err()
            }
            other => matches!(other, Some(Token::Quoted(_))),
        }
    }

    pub fn identifier(&mut self) -> Result<String> {
        if self.is_identifier() { self.word() } else { self.unexpected() }
    }

    /// A name, reserved or not, or a string that stands for one.
    pub fn word(&mut self) -> Result<String> {
        let word = match self.peek(0) {
            Some(Token::Word(word)) => (*word).to_owned(),
            Some(Token::Quoted(name)) => name.clone(),
            Some(Token::Literal(Value::Text(text), _)) => text.to_string(),
            _ => return self.unexpected(),
        };
        if word.len() > MAX_NAME && word.encode_utf16().count() > MAX_NAME {
            return Err(SqlError::new(103, format!("A name is over {MAX_NAME} characters long.")));
        }
        self.skip();
        Ok(word)
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.peek(0), Some(Token::Word(word)) if word.starts_with('@'))
    }

    pub fn variable(&mut self) -> Result<String> {
        if self.is_variable() { Ok(self.word()?.to_lowercase()) } else { self.unexpected() }
    }

    pub fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let Some(Token::Literal(Value::Int(n), _)) = self.peek(0) else { return self.unexpected() };
        let Ok(n) = i64::try_from(sign * n) else { return self.unexpected() };
        self.skip();
        Ok(n)
    }

    /// `database.schema.object`, any part but the last left out; or a table variable.
    pub fn name(&mut self) -> Result<Name> {
        if self.is_variable() {
            return Ok(Name { database: None, schema: None, object: self.variable()? });
        }
        let (mut database, mut schema) = (None, None);
        for _ in 0..3 {
            let part = if self.is(".") { None } else { Some(self.identifier()?) };
            match (self.eat("."), part) {
                (false, Some(object)) => return Ok(Name { database, schema, object }),
                (_, part) => (database, schema) = (schema, part),
            }
        }
        Err(SqlError::lacks("linked servers"))
    }

    /// `(a, b)`, or nothing.
    pub fn column_names(&mut self) -> Result<Vec<String>> {
        if !self.is("(") || self.is_at(1, "select") {
            return Ok(Vec::new());
        }
        self.enclosed(|p| p.list(Self::identifier))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reserved_words_can_be_searched() {
        assert!(super::RESERVED.is_sorted());
    }
}
