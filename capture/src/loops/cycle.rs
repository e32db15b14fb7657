//! What one iteration of a loop is made of.

use crate::patterns::shortened;
use crate::record::{Access, Call, CallKind, Exchange, RequestKind, Text};

/// A request that carries this many calls has been batched already.
const BATCHED_CALLS: usize = 10;

#[derive(Clone, Debug)]
pub struct Cycle {
    /// A request each, beginning with a statement.
    pub members: Vec<Member>,
    /// The query that returned a row for each iteration, just before a run.
    pub parent: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub(super) symbol: u64,
    pub pattern: Text,
    /// For a cursor fetch, the query that opened the cursor.
    pub subject: Text,
    pub table: Text,
    pub kind: CallKind,
    pub access: Access,
}

/// Whether a call does the application's work, as against managing a session, a handle or a
/// transaction.
#[inline]
pub fn is_statement(kind: CallKind) -> bool {
    use CallKind::*;
    !matches!(
        kind,
        Prepare
            | Unprepare
            | CursorClose
            | Metadata
            | Begin
            | Commit
            | Rollback
            | Settings
            | Attention
    )
}

/// The call that a request is for: drivers put their housekeeping in the same message.
#[inline]
pub fn main_call(request: &Exchange) -> Option<&Call> {
    match request.calls.as_slice() {
        [only] => Some(only),
        calls => calls.iter().find(|call| is_statement(call.kind)).or(calls.first()),
    }
}

/// What two requests share if they are the same step of a loop. 0 is never in a loop.
pub(super) fn symbol(request: &Exchange) -> u64 {
    let Some(call) = main_call(request) else { return 0 };
    match request.kind {
        _ if request.calls.len() >= BATCHED_CALLS || call.kind == CallKind::Unknown => 0,
        RequestKind::Bulk | RequestKind::Encrypted | RequestKind::ResponseOnly => 0,
        _ if call.kind == CallKind::CursorFetch => mix(call.pattern.id(), call.subject.id()),
        _ => call.pattern.id(),
    }
}

pub(super) fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9E37_79B9_7F4A_7C15) * u128::from(b.rotate_left(23) | 1);
    product as u64 ^ (product >> 64) as u64
}

impl Cycle {
    /// `None` if the iteration runs no statement.
    pub(super) fn new(iteration: &[&Exchange]) -> Option<Self> {
        let member = |request: &&Exchange| {
            main_call(request).map(|call| Member {
                symbol: symbol(request),
                pattern: shortened(&call.pattern),
                subject: shortened(&call.subject),
                table: shortened(&call.table),
                kind: call.kind,
                access: call.access,
            })
        };
        let mut members: Vec<Member> = iteration.iter().map(member).collect::<Option<_>>()?;
        let ends = |member: &Member| matches!(member.kind, CallKind::Commit | CallKind::Rollback);
        let after_commit = members.iter().rposition(ends).map_or(0, |at| at + 1);
        members.rotate_left(after_commit);
        let fetch = members.iter().position(|member| member.kind == CallKind::CursorFetch);
        let opens = members.iter().any(|member| member.kind == CallKind::CursorOpen);
        let first = fetch
            .filter(|_| !opens)
            .or_else(|| members.iter().position(|member| is_statement(member.kind)))?;
        members.rotate_left(first);
        Some(Self { members, parent: None })
    }

    /// `before` led up to a run of `length` requests, which may go on if it is `open`.
    pub(super) fn note_parent(&mut self, before: &[&Exchange], length: usize, open: bool) {
        let iterations = (length / self.members.len()) as u64;
        let calls = before.iter().rev().take(4).filter_map(|request| main_call(request));
        let query = calls.filter(|call| is_statement(call.kind)).take(1).find(|call| {
            call.rows >= iterations && (open || call.rows <= iterations.saturating_mul(2))
        });
        if let (Some(query), None) = (query, &self.parent) {
            self.parent = Some(shortened(&query.pattern));
        }
    }
}
