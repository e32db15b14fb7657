//! Recognises SQL that holds a password.

use super::{Token, TokenKind};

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

/// Whether a procedure's text parameter is a password by its name, or holds SQL with one.
pub(crate) fn names_secret(parameter: &str, value: &str) -> bool {
    is_secret_name(parameter.as_bytes()) || embeds_secret(value, false)
}

/// The same search in bytes that could not be parsed, where text may be UTF-16 at any offset.
pub(crate) fn may_hold_secret(bytes: &[u8]) -> bool {
    let text: String =
        bytes.iter().filter(|b| b.is_ascii() && **b != 0).map(|&b| char::from(b)).collect();
    embeds_secret(&text, true)
}

/// If there is a secret, how many tokens are safe to show. A procedure's argument may be a bare
/// word, so taking out the literals is not enough.
pub(super) fn find(text: &str, tokens: &[Token<'_>], dynamic: bool) -> Option<usize> {
    let has_string = tokens.iter().any(|t| t.kind == TokenKind::String);
    let mut hidden = false;
    let mut after = 0;
    for (at, token) in tokens.iter().enumerate() {
        hidden |= embeds_secret(&text[after..token.start], dynamic);
        after = token.range().end;
        match token.kind {
            TokenKind::String => hidden |= embeds_secret(token.text, dynamic),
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
    (hidden || embeds_secret(&text[after..], dynamic)).then_some(tokens.len())
}

/// Whether a string or a comment holds SQL or a connection string with a secret in it.
fn embeds_secret(text: &str, dynamic: bool) -> bool {
    let bytes = text.as_bytes();
    let assigns = memchr::memchr_iter(b'=', bytes).any(|at| {
        is_secret_name(bytes[..at].trim_ascii_end())
            && !bytes[at + 1..].trim_ascii_start().starts_with(b"@")
    });
    assigns
        || (dynamic && text.split(|c: char| !c.is_alphanumeric() && c != '_').any(takes_password))
}

fn is_secret_name(name: &[u8]) -> bool {
    SECRET_NAMES.iter().any(|end| ends_with(name, end))
}

fn ends_with(name: &[u8], end: &str) -> bool {
    name.len()
        .checked_sub(end.len())
        .is_some_and(|at| name[at..].eq_ignore_ascii_case(end.as_bytes()))
}
