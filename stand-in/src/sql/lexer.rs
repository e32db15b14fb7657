//! Text to tokens.

use crate::error::{Result, SqlError};
use crate::value::{Type, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, a name, a `#table` or a `@variable`.
    Word(&'a str),
    Quoted(String),
    Literal(Value, Type),
    Symbol(&'a str),
}

/// Each token with its text.
pub fn tokens(mut text: &str) -> Result<Vec<(Token<'_>, &str)>> {
    let mut tokens = Vec::with_capacity((text.len() / 4).min(1024));
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\0');
        let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '@' | '#' | '$');
        let (token, len) = match text.as_bytes() {
            [] => return Ok(tokens),
            [b'-', b'-', ..] => (None, text.find('\n').unwrap_or(text.len())),
            [b'/', b'*', ..] => (None, comment(text)?),
            [b'\'', ..] => string(text, 0)?,
            [b'N' | b'n', b'\'', ..] => string(text, 1)?,
            [open @ (b'[' | b'"'), ..] => {
                let (name, len) = quoted(text, if *open == b'[' { ']' } else { '"' })?;
                (Some(Token::Quoted(name)), len)
            }
            [b'0', b'x' | b'X', ..] => binary(text),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text)?,
            [b'<' | b'>' | b'!' | b'+' | b'-' | b'*' | b'/', b'=', ..] | [b'<', b'>', ..] => {
                (Some(Token::Symbol(&text[..2])), 2)
            }
            _ => match text.find(|c| !in_word(c)).unwrap_or(text.len()) {
                0 => {
                    let len = text.chars().next().map_or(1, char::len_utf8);
                    (Some(Token::Symbol(&text[..len])), len)
                }
                len => (Some(Token::Word(&text[..len])), len),
            },
        };
        tokens.extend(token.map(|token| (token, &text[..len])));
        text = &text[len..];
    }
}

type Lexed = (Option<Token<'static>>, usize);

fn comment(text: &str) -> Result<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.as_bytes()[at..] {
            [] => return Err(SqlError::new(113, "Missing end comment mark '*/'.")),
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Ok(at)
}

fn quoted(text: &str, close: char) -> Result<(String, usize)> {
    let (mut inside, mut at) = (String::new(), 1);
    loop {
        let len =
            text[at..].find(close).ok_or_else(|| SqlError::new(105, "Unclosed quotation."))?;
        inside.push_str(&text[at..at + len]);
        at += len + 1;
        if !text[at..].starts_with(close) {
            return Ok((inside, at));
        }
        inside.push(close);
        at += 1;
    }
}

fn string(text: &str, prefix: usize) -> Result<Lexed> {
    let (inside, len) = quoted(&text[prefix..], '\'')?;
    let ty = Type::varchar(prefix > 0, inside.encode_utf16().count());
    Ok((Some(Token::Literal(Value::text(inside), ty)), prefix + len))
}

fn binary(text: &str) -> Lexed {
    let digits: Vec<u32> = text[2..].chars().map_while(|c| c.to_digit(16)).collect();
    let byte = |pair: &[u32]| pair.iter().fold(0, |byte, digit| byte << 4 | digit) as u8;
    let bytes: Vec<u8> = digits.rchunks(2).rev().map(byte).collect();
    let ty = Type::varbinary(bytes.len());
    (Some(Token::Literal(Value::Bytes(bytes.into()), ty)), digits.len() + 2)
}

fn number(text: &str) -> Result<Lexed> {
    let bytes = text.as_bytes();
    let digits = |at: usize| at + bytes[at..].iter().take_while(|b| b.is_ascii_digit()).count();
    let point = digits(0);
    let mantissa = if bytes.get(point) == Some(&b'.') { digits(point + 1) } else { point };
    let end = match bytes[mantissa..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(mantissa + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(mantissa + 2),
        _ => mantissa,
    };
    let too_large = || SqlError::new(1007, "A number is out of range.");
    let text = &text[..end];
    let token = if end > mantissa {
        let float = text.parse().ok().filter(|f: &f64| f.is_finite()).ok_or_else(too_large)?;
        Token::Literal(Value::Float(float), Type::Float(8))
    } else if let Ok(n) = text.parse::<i32>() {
        Token::Literal(Value::Int(n.into()), Type::INT)
    } else {
        let n: i128 = text.replace('.', "").parse().map_err(|_| too_large())?;
        let scale = (end - point).saturating_sub(1);
        let precision = scale.max(n.checked_ilog10().unwrap_or(0) as usize + 1);
        if precision > 38 {
            return Err(too_large());
        }
        let ty = Type::Decimal { precision: precision as u8, scale: scale as u8 };
        Token::Literal(Value::Int(n), ty)
    };
    Ok((Some(token), end))
}
