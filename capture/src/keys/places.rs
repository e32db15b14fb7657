//! The parameters and literals of a request that could hold a key, and putting another there.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use sqlhop_sql::{Lexer, Token, TokenKind};
use sqlhop_tds::request::{Batch, Param, Rpc, RpcCall, write};
use sqlhop_tds::{Dialect, Utf16, put_utf16};

use crate::memo::Memo;
use crate::record::{Key, RequestKind};

/// The longest statement whose literals a thread remembers, in bytes. They can take six times that.
const MAX_REMEMBERED_LEN: usize = 8 << 10;

/// What each of a statement's literals would be as a key.
type LiteralKeys = Rc<[Option<Key>]>;

thread_local! {
    static LITERALS: RefCell<Memo<LiteralKeys>> = RefCell::new(Memo::up_to(MAX_REMEMBERED_LEN));
}

/// One call of a request.
pub(super) struct Sent<'a> {
    /// Its statement in UTF-16, if it carries one, and where that is in the body.
    text: Cow<'a, [u8]>,
    text_at: Range<usize>,
    pub rpc: Option<RpcCall<'a>>,
}

pub(super) fn calls(kind: RequestKind, body: &[u8], dialect: Dialect) -> Vec<Sent<'_>> {
    if kind == RequestKind::Batch {
        let Ok(batch) = Batch::parse(body, dialect) else { return Vec::new() };
        let text_at = batch.text_at..body.len();
        return vec![Sent { text: batch.text.0.into(), text_at, rpc: None }];
    }
    let calls = Rpc::parse(body, dialect).into_iter().flatten();
    calls
        .map(|call| {
            let param = call.proc.and_then(|proc| call.params.get(proc.layout().text?));
            let param = param.filter(|param| param.info.is_utf16());
            let text = param.and_then(|param| param.value.bytes()).unwrap_or_default();
            Sent { text, text_at: param.map_or(0..0, type_and_value), rpc: Some(call) }
        })
        .collect()
}

fn type_and_value(param: &Param<'_>) -> Range<usize> {
    param.range.start + 1 + param.name.0.len() + 1..param.range.end
}

impl<'a> Sent<'a> {
    /// Its statement, or nothing if it carries none.
    pub fn text(&self) -> String {
        Utf16(&self.text).decode()
    }

    /// The statement's own parameters: no handle, text or option of a system procedure.
    pub fn params(&self) -> &[Param<'a>] {
        let own = self
            .rpc
            .as_ref()
            .and_then(|call| call.params.get(call.proc.map_or(0, |proc| proc.layout().values)..));
        own.unwrap_or_default()
    }

    /// The names of [`Self::params`], as the call declares them.
    pub fn declared(&self) -> Vec<String> {
        let declaration =
            |call: &RpcCall<'_>| call.params.get(call.proc?.layout().declaration?)?.text();
        variables(&self.rpc.as_ref().and_then(declaration).unwrap_or_default())
    }

    /// Every value that could be a key, with its place: the parameters, and then the literals.
    pub fn keys(&self) -> impl Iterator<Item = (Spot, Key)> {
        let in_text = self.literal_keys();
        let params = (self.params().iter().zip(0..))
            .filter_map(|(param, place)| Some((Spot { literal: false, place }, key_in(param)?)));
        let literals = (0..in_text.len()).filter_map(move |at| {
            Some((Spot { literal: true, place: at as u32 }, in_text[at].clone()?))
        });
        params.chain(literals)
    }

    fn literal_keys(&self) -> LiteralKeys {
        let lex = || {
            let text = self.text();
            let tokens: Vec<_> = Lexer::new(&text).collect();
            literals(&tokens).map(|literal| literal.key).collect()
        };
        LITERALS.with_borrow_mut(|memo| memo.get(&self.text, lex))
    }
}

/// The variables in a declaration of parameters.
pub(super) fn variables(declaration: &str) -> Vec<String> {
    let variables = Lexer::new(declaration).filter(|token| token.kind == TokenKind::Variable);
    variables.map(|token| token.text.into()).collect()
}

pub(super) fn key_in(param: &Param<'_>) -> Option<Key> {
    Key::of_value(param.info.id, param.info.scale, &param.value.bytes()?)
}

pub(super) struct Literal {
    /// Among the tokens.
    pub at: usize,
    /// In the text, with its sign.
    range: Range<usize>,
    pub key: Option<Key>,
}

pub(super) fn literals<'t>(tokens: &'t [Token<'_>]) -> impl Iterator<Item = Literal> + 't {
    let all = tokens.iter().enumerate();
    all.filter(|(_, token)| matches!(token.kind, TokenKind::Number | TokenKind::String)).map(
        |(at, token)| {
            let sign = match &tokens[..at] {
                [.., Token { text: "(" | "," | "=", .. }, sign @ Token { text: "-", .. }] => {
                    Some(sign)
                }
                _ => None,
            };
            let sign = sign.filter(|_| token.kind == TokenKind::Number);
            let range = sign.unwrap_or(token).start..token.range().end;
            Literal { at, range, key: Key::of_literal(token, sign.is_some()) }
        },
    )
}

/// A parameter or a literal, as a [`KeyLink`](crate::record::KeyLink) names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub literal: bool,
    pub place: u32,
}

/// A key to put in a call.
pub struct Replacement {
    pub call: usize,
    pub spot: Spot,
    pub key: Key,
}

/// The body of a batch or an RPC with other keys in it, and how many of them differ from what was
/// there. `None` if a place is not there, or cannot hold its key. `keys` are in order of call.
pub fn replace(
    kind: RequestKind,
    body: &[u8],
    dialect: Dialect,
    keys: &[Replacement],
) -> Option<(Vec<u8>, u64)> {
    let calls = calls(kind, body, dialect);
    let (mut edits, mut differing) = (Vec::new(), 0);
    for keys in keys.chunk_by(|a, b| a.call == b.call) {
        let sent = calls.get(keys[0].call)?;
        let text = sent.text();
        let tokens: Vec<_> = Lexer::new(&text).collect();
        let literals: Vec<_> = literals(&tokens).collect();
        let mut in_text = Vec::new();
        for &Replacement { spot: Spot { literal, place }, ref key, .. } in keys {
            if literal {
                let old = literals.get(place as usize)?;
                if old.key.as_ref()? != key {
                    in_text
                        .push((old.range.clone(), key.as_literal(&tokens[old.at])?.into_bytes()));
                    differing += 1;
                }
            } else if let old = sent.params().get(place as usize)?
                && key_in(old)? != *key
            {
                let mut new = Vec::new();
                write::retyped_value(&mut new, &old.info, &key.as_value(&old.info)?);
                edits.push((type_and_value(old), new));
                differing += 1;
            }
        }
        if !in_text.is_empty() {
            let text = String::from_utf8(edited(text.as_bytes(), in_text)?).ok()?;
            let mut new = Vec::new();
            if sent.rpc.is_some() {
                write::text_param(&mut new, &text);
                // The recorded name and status stay.
                new.drain(..2);
            } else {
                put_utf16(&mut new, &text);
            }
            edits.push((sent.text_at.clone(), new));
        }
    }
    Some((edited(body, edits)?, differing))
}

/// `None` if two edits overlap.
fn edited(old: &[u8], mut edits: Vec<(Range<usize>, Vec<u8>)>) -> Option<Vec<u8>> {
    edits.sort_by_key(|edit| edit.0.start);
    let (mut new, mut copied) = (Vec::with_capacity(old.len()), 0);
    for (range, bytes) in edits {
        new.extend(old.get(copied..range.start)?);
        new.extend(bytes);
        copied = range.end;
    }
    new.extend(old.get(copied..)?);
    Some(new)
}
