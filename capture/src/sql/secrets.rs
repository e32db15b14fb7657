//! Recognises SQL that holds a password.

use super::{Lexer, MAX_NESTING, Token, TokenKind};

/// How the name of an option, column or variable that takes a secret ends.
const SECRET_NAMES: [&str; 7] =
    ["password", "passwd", "pwd", "passphrase", "secret", "key_source", "identity_value"];

/// Procedures and functions that take a password by position.
const TAKE_PASSWORDS: [&str; 22] = [
    "sp_addapprole",
    "sp_adddistributor",
    "sp_addlinkedserver",
    "sp_addlinkedsrvlogin",
    "sp_addlogin",
    "sp_approlepassword",
    "sp_change_users_login",
    "sp_changedistributor_password",
    "sp_control_dbmasterkey_password",
    "sp_password",
    "sp_setapprole",
    "sp_xp_cmdshell_proxy_account",
    "certprivatekey",
    "decryptbyasymkey",
    "decryptbycert",
    "decryptbykeyautoasymkey",
    "decryptbykeyautocert",
    "openrowset",
    "pwdcompare",
    "pwdencrypt",
    "signbyasymkey",
    "signbycert",
];

pub(crate) fn takes_password(name: &str) -> bool {
    name.len() >= "pwdcompare".len()
        && (TAKE_PASSWORDS.iter().any(|known| known.eq_ignore_ascii_case(name))
            || ends_with(name.as_bytes(), "cryptbypassphrase"))
}

/// The parameters that are named as a password, or given to something that is.
pub(super) fn parameters(tokens: &[Token<'_>]) -> Vec<Box<str>> {
    let is_secret = |token: &Token<'_>| is_secret_name(token.unquoted().as_bytes());
    let secret = |(at, token): &(usize, &Token<'_>)| {
        token.kind == TokenKind::Variable
            && (is_secret(token)
                || matches!(&tokens[..*at], [.., name, Token { text: "=", .. }] if is_secret(name)))
    };
    tokens.iter().enumerate().filter(secret).map(|(_, token)| token.text.into()).collect()
}

/// Searches bytes that could not be parsed, where text may be UTF-16 at any offset.
pub(crate) fn may_hold_secret(bytes: &[u8]) -> bool {
    let text: String =
        bytes.iter().filter(|b| b.is_ascii() && **b != 0).map(|&b| char::from(b)).collect();
    search(&text, true, MAX_NESTING)
}

/// If there is a secret, how many tokens are safe to show. A procedure's argument may be a bare
/// word, so taking out the literals is not enough.
pub(super) fn find(text: &str, tokens: &[Token<'_>], dynamic: bool, depth: usize) -> Option<usize> {
    let has_string = tokens.iter().any(|t| t.kind == TokenKind::String);
    let mut hidden = false;
    let mut after = 0;
    for (at, token) in tokens.iter().enumerate() {
        hidden |= token.start - after > 2 && search(&text[after..token.start], dynamic, depth);
        after = token.range().end;
        match token.kind {
            TokenKind::String => hidden |= search(&token.unquoted(), dynamic, depth),
            TokenKind::Word | TokenKind::Quoted | TokenKind::Variable => {
                let name = token.unquoted();
                let assigned = || match &tokens[at + 1..] {
                    [Token { text: "=", .. }, value, ..] => {
                        matches!(value.kind, TokenKind::String | TokenKind::Number)
                            || value.text.starts_with('"')
                    }
                    _ => false,
                };
                let holds_literal = token.kind == TokenKind::Variable && has_string;
                if takes_password(&name)
                    || (is_secret_name(name.as_bytes()) && (holds_literal || assigned()))
                {
                    return Some(at + 1);
                }
            }
            TokenKind::Number | TokenKind::Symbol => {}
        }
    }
    (hidden || search(&text[after..], dynamic, depth)).then_some(tokens.len())
}

/// Whether a value holds SQL or a connection string with a secret in it. It is `dynamic` if it
/// may be run.
pub(crate) fn embeds_secret(text: &str, dynamic: bool) -> bool {
    search(text, dynamic, 0)
}

fn search(text: &str, dynamic: bool, depth: usize) -> bool {
    let bytes = text.as_bytes();
    let assigns = memchr::memchr_iter(b'=', bytes).any(|at| {
        let name = bytes[..at].trim_ascii_end();
        is_secret_name(name.strip_suffix(b"]").unwrap_or(name))
            && !bytes[at + 1..].trim_ascii_start().starts_with(b"@")
    });
    if assigns || !dynamic {
        return assigns;
    }
    let words = || text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words().any(takes_password)
        || depth < MAX_NESTING
            && words().any(|word| is_secret_name(word.as_bytes()))
            && find(text, &Lexer::new(text).collect::<Vec<_>>(), true, depth + 1).is_some()
}

/// Whether an option, a column or a parameter of this name takes a secret.
pub(crate) fn is_secret_name(name: &[u8]) -> bool {
    SECRET_NAMES.iter().any(|end| ends_with(name, end))
}

fn ends_with(name: &[u8], end: &str) -> bool {
    name.len()
        .checked_sub(end.len())
        .is_some_and(|at| name[at..].eq_ignore_ascii_case(end.as_bytes()))
}
