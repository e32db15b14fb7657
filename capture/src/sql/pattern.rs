//! A statement with its values taken out.

use std::fmt::Write;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Token, TokenKind};

/// A longer pattern is cut here, and ends with a hash of the rest so that it stays distinct.
pub const MAX_PATTERN_LEN: usize = 4096;

/// The pattern, and a hash of the literals. Nothing from token `secret` on is shown.
pub(super) fn of(tokens: &[Token<'_>], secret: Option<usize>) -> (String, u64) {
    let shown = &tokens[..secret.unwrap_or(tokens.len()).min(tokens.len())];
    let end = shown.last().map_or(0, |t| t.range().end);
    let mut out = String::with_capacity(end.min(MAX_PATTERN_LEN));
    let mut at = 0;
    while let Some(token) = shown.get(at) {
        let previous = at.checked_sub(1).map(|i| &shown[i]);
        if previous.is_some_and(|p| p.range().end < token.start) {
            out.push(' ');
        }
        let literal = literal_len(previous, &shown[at..]);
        if literal > 0 {
            out.push('?');
            at += literal;
        } else if token.text == "("
            && previous.is_some_and(|p| p.is("IN"))
            && let Some(len) = value_list(&shown[at..])
        {
            out.push_str("(?)");
            at += len;
        } else if token.is("VALUES")
            && let Some(len) = rows(&shown[at + 1..])
        {
            out.push_str(token.text);
            out.push(' ');
            out.push_str(&of(&shown[at + 1..][..len.first], None).0);
            out.push_str(", ...");
            at += 1 + len.all;
        } else {
            out.push_str(token.text);
            at += 1;
        }
    }
    if out.len() > MAX_PATTERN_LEN {
        let hash = xxh3_64(out.as_bytes()) as u32;
        out.truncate(out.floor_char_boundary(MAX_PATTERN_LEN));
        let _ = write!(out, "... <{hash:08x}>");
    }
    if shown.len() < tokens.len() {
        out.push_str(" <masked>");
    }
    let values = tokens
        .iter()
        .filter(|t| matches!(t.kind, TokenKind::String | TokenKind::Number) || t.text == "-")
        .fold(0, |hash, t| xxh3_64_with_seed(t.text.as_bytes(), hash));
    (out, values)
}

/// How many tokens the literal at the start of `rest` takes, or 0. A sign or a NULL counts where
/// only a value can stand, so that the rows of one loop share a pattern.
fn literal_len(previous: Option<&Token<'_>>, rest: &[Token<'_>]) -> usize {
    let value_is_due = || previous.is_some_and(|p| matches!(p.text, "(" | "," | "=" | "<" | ">"));
    match rest {
        [Token { kind: TokenKind::String | TokenKind::Number, .. }, ..] => 1,
        [Token { text: "-" | "+", .. }, Token { kind: TokenKind::Number, .. }, ..]
            if value_is_due() =>
        {
            2
        }
        [word, ..] if word.is("NULL") && value_is_due() => 1,
        _ => 0,
    }
}

/// The length of `(value, value, ...)`, where every value is a literal or a parameter.
fn value_list(tokens: &[Token<'_>]) -> Option<usize> {
    let mut at = 0;
    loop {
        let rest = tokens.get(at + 1..)?;
        at += match literal_len(tokens.get(at), rest) {
            0 if rest.first()?.kind == TokenKind::Variable => 2,
            0 => return None,
            len => 1 + len,
        };
        match tokens.get(at)?.text {
            "," => {}
            ")" => return Some(at + 1),
            _ => return None,
        }
    }
}

struct Rows {
    first: usize,
    all: usize,
}

/// The lengths in `(row), (row), ...`, if there are several rows.
fn rows(tokens: &[Token<'_>]) -> Option<Rows> {
    let first = group(tokens)?;
    let mut all = first;
    while tokens.get(all).is_some_and(|t| t.text == ",")
        && let Some(len) = group(&tokens[all + 1..])
    {
        all += 1 + len;
    }
    (all > first).then_some(Rows { first, all })
}

/// The length of a bracketed group. One that holds another VALUES is none, which keeps the work
/// linear and the recursion one deep.
fn group(tokens: &[Token<'_>]) -> Option<usize> {
    let mut depth = 0usize;
    for (at, token) in tokens.iter().enumerate() {
        match token.text {
            "(" => depth += 1,
            _ if depth == 0 || token.is("VALUES") => return None,
            ")" if depth == 1 => return Some(at + 1),
            ")" => depth -= 1,
            _ => {}
        }
    }
    None
}
