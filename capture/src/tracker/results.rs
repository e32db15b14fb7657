//! Reads a response's tokens against the request's calls: rows, errors, handles and commits.

use smallvec::SmallVec;
use sqlhop_tds::token::{Decoder, Done, EnvChange, Message, Token};

use super::Commits;
use super::calls::Pending;
use super::session::{Handle, Session};
use crate::record::{Access, Call, Handles, ServerError};

/// Of an error's text, in characters.
pub const MAX_ERROR_LEN: usize = 1024;
/// The DONE commands whose count is of rows changed: SELECT INTO, INSERT, DELETE, UPDATE, a bulk
/// load and MERGE.
const CHANGES_ROWS: [u16; 6] = [0xC2, 0xC3, 0xC4, 0xC5, 0xF0, 0x117];

#[derive(Default)]
pub(super) struct Results {
    pub calls: SmallVec<[Pending; 1]>,
    /// The call that is being answered, and what has been seen during it.
    current: usize,
    started_in_transaction: bool,
    began: bool,
    committed: bool,
    /// Columns were described, and may be left out the next time.
    described: bool,
    pub acknowledged: bool,
    pub descriptor_issued: u64,
    pub commits: Commits,
    /// The server reports transactions, as it does from TDS 7.2 on, and the reports were read.
    pub transactions_seen: bool,
}

impl From<Message<'_>> for ServerError {
    fn from(error: Message<'_>) -> Self {
        let message: String = error.text.chars().take(MAX_ERROR_LEN).collect();
        Self { number: error.number, class: error.class, message: message.into() }
    }
}

impl Results {
    pub fn start(
        &mut self,
        calls: SmallVec<[Pending; 1]>,
        decoder: &mut Decoder,
        session: &mut Session,
    ) {
        self.calls = calls;
        self.start_call(decoder, session);
    }

    fn start_call(&mut self, decoder: &mut Decoder, session: &mut Session) {
        self.started_in_transaction = session.in_transaction;
        (self.began, self.committed, self.described) = (false, false, false);
        if let Some(handle) = self.call().and_then(|call| session.handle(call.uses)) {
            decoder.set_columns(&handle.columns);
        }
    }

    /// An error is kept by the decoder, for the end of the message.
    pub fn decode(&mut self, mut body: &[u8], decoder: &mut Decoder, session: &mut Session) {
        loop {
            let mut rows = 0;
            let call_ended = decoder.feed_call(&mut body, |token| match token {
                Token::Row => rows += 1,
                token => self.token(token, session),
            });
            self.call().into_iter().for_each(|call| call.rows += rows);
            if call_ended != Ok(true) {
                return;
            }
            if self.current + 1 < self.calls.len() {
                self.end_call(decoder, session);
                self.current += 1;
                self.start_call(decoder, session);
            }
        }
    }

    fn call(&mut self) -> Option<&mut Call> {
        self.calls.get_mut(self.current).map(|pending| &mut pending.call)
    }

    fn token(&mut self, token: Token<'_>, session: &mut Session) {
        let Some(Pending { call, proc, .. }) = self.calls.get_mut(self.current) else { return };
        match token {
            Token::Columns { described } => {
                self.described |= described;
                call.result_sets = call.result_sets.saturating_add(1);
            }
            Token::Done(done) => {
                self.acknowledged |= done.has(Done::ATTENTION);
                if done.has(Done::COUNT) && CHANGES_ROWS.contains(&done.command) {
                    call.rows_affected = call.rows_affected.saturating_add(done.count);
                }
            }
            Token::Error(error) => {
                call.errors = call.errors.saturating_add(1);
                call.error.get_or_insert_with(|| error.into());
            }
            Token::ReturnValue { ordinal, integer } => {
                let layout = proc.map(|proc| proc.layout()).unwrap_or_default();
                let (ordinal, value) = (usize::from(ordinal), integer.unwrap_or(0) as i32);
                if layout.returns_prepared == Some(ordinal) {
                    call.issued.prepared = value;
                } else if layout.returns_cursor == Some(ordinal) {
                    call.issued.cursor = value;
                } else if ordinal >= layout.values {
                    call.outputs = call.outputs.saturating_add(1);
                }
            }
            Token::EnvChange(EnvChange::Begin(descriptor), _) => {
                (self.descriptor_issued, self.began, session.in_transaction) =
                    (descriptor, true, true);
            }
            Token::EnvChange(EnvChange::Commit, _) => self.commit(session),
            Token::EnvChange(EnvChange::Rollback | EnvChange::Ended, _) => {
                session.end_transaction()
            }
            _ => {}
        }
    }

    /// The current call's writes that ran on their own, outside any transaction.
    fn leading_autocommits(&self, pending: &Pending) -> u32 {
        // A transaction that began with no BEGIN in the text is an implicit one.
        let implicit = self.began && pending.writes.leading == pending.writes.total;
        if self.started_in_transaction || implicit { 0 } else { pending.writes.leading }
    }

    fn commit(&mut self, session: &mut Session) {
        let Some(pending) = self.calls.get(self.current) else { return };
        let writes = pending.writes;
        let own = writes.total > self.leading_autocommits(pending) + writes.trailing;
        if own || session.dirty == Some(Access::Write) {
            self.commits += Commits { certain: 1, possible: 0 };
        } else if pending.hides_commits || session.dirty == Some(Access::Unknown) {
            self.commits += Commits { certain: 0, possible: 1 };
        }
        self.committed = true;
        session.end_transaction();
    }

    pub fn end_call(&mut self, decoder: &Decoder, session: &mut Session) {
        let Some(pending) = self.calls.get(self.current) else { return };
        let Pending { call, writes, .. } = pending;
        let trailing = if session.in_transaction { 0 } else { writes.trailing };
        let own = self.leading_autocommits(pending) + trailing;
        self.commits += if pending.hides_commits {
            Commits { certain: 0, possible: u32::from(!session.in_transaction && !self.committed) }
        } else if self.transactions_seen && !self.acknowledged {
            Commits { certain: own.saturating_sub(call.errors), possible: 0 }
        } else {
            Commits { certain: 0, possible: own }
        };
        if session.in_transaction && (writes.total > 0 || pending.hides_commits) {
            let access = if writes.total > 0 { Access::Write } else { Access::Unknown };
            session.dirty = session.dirty.max(Some(access));
        }
        if call.issued != Handles::default() {
            let prepared = session.handle(call.uses).filter(|_| !self.described);
            let columns = prepared.map_or(decoder.columns(), |handle| &handle.columns).clone();
            session.issue(call.issued, &Handle { statement: pending.statement.clone(), columns });
        }
        if let Some(handle) = session.handle(call.uses).filter(|_| self.described) {
            handle.columns.clone_from(decoder.columns());
        }
    }
}
