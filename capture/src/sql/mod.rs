//! What can be told from T-SQL text without parsing it: its pattern, and what it may do.

mod effects;
mod lexer;
mod pattern;
mod references;
mod secrets;
#[cfg(test)]
mod tests;

pub use effects::{Step, Steps, is_metadata_procedure};
pub use lexer::{Lexer, Token, TokenKind};
pub use pattern::MAX_PATTERN_LEN;
pub use references::{HandleInText, databases_named, handles_in_text};
pub(crate) use secrets::{may_hold_secret, names_secret, takes_password};

use crate::record::{Access, CallKind, Text};

/// How deep SQL inside string literals is followed. Anything deeper may do anything.
const MAX_NESTING: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    /// The text with `?` for each literal, no comments, and lists of values folded.
    pub pattern: Text,
    /// What it is, were it sent as a batch.
    pub kind: CallKind,
    /// [`Access::Read`] only where the text is known to do no more.
    pub access: Access,
    pub table: Text,
    /// It is nothing but INSERT, UPDATE, DELETE and MERGE, so it can be joined to another such.
    pub plain_dml: bool,
    /// In the order written.
    pub steps: Steps,
    /// It calls a procedure, runs dynamic SQL, or writes under a loop or a condition, so its
    /// commits cannot be counted from its text.
    pub hides_commits: bool,
    /// It holds a password, so neither it nor its parameters may be stored.
    pub secret: bool,
    /// A hash of its literals.
    pub values: u64,
}

pub fn analyze(text: &str) -> Statement {
    let mut lexer = Lexer::new(text);
    let tokens: Vec<Token<'_>> = lexer.by_ref().collect();
    let effects = effects::of(&tokens, 0);
    let secret = secrets::find(text, &tokens, effects.hides_commits);
    let (pattern, values) = pattern::of(&tokens, secret);
    Statement {
        pattern: pattern.into(),
        kind: effects.kind(),
        access: effects.access,
        table: effects.table().into(),
        plain_dml: effects.plain_dml && !lexer.is_unterminated(),
        hides_commits: effects.hides_commits,
        steps: effects.steps,
        secret: secret.is_some(),
        values: if secret.is_some() { 0 } else { values },
    }
}
