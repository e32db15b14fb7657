//! The T-SQL that the stand-in knows, from text to a tree.

pub mod ast;
mod definition;
mod expression;
mod lexer;
mod parser;
mod query;
mod statement;

use super::error::Result;
use parser::Parser;

pub fn batch(text: &str) -> Result<Vec<ast::Statement>> {
    Parser::whole(text, Parser::statements)
}

/// The parameter list of `sp_executesql` and its kin: `@a int, @b nvarchar(9) OUTPUT`.
pub fn parameters(text: &str) -> Result<Vec<ast::Variable>> {
    Parser::whole(text, Parser::parameters)
}

pub fn name(text: &str) -> Result<ast::Name> {
    Parser::whole(text, Parser::name)
}

/// A list of columns as `CREATE TABLE` has it: `a int, b sysname NOT NULL`.
pub fn columns(text: &str) -> Result<Vec<ast::Column>> {
    Ok(Parser::whole(&format!("({text})"), Parser::shape)?.columns)
}
