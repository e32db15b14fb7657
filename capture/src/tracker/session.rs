//! What a connection's exchanges share: the dialect, the handles and the transaction.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use sqlhop_sql::{self as sql, Statement};
use sqlhop_tds::Dialect;
use sqlhop_tds::token::Columns;

use super::negotiated::Negotiated;
use super::transaction::Transaction;
use crate::memo::Memo;
use crate::record::{CallKind, Handles};

/// Per connection. A statement prepared beyond it has no pattern when it is executed.
pub const MAX_HANDLES: usize = 65_536;
/// The longest statement that a thread remembers, in bytes.
const MAX_REMEMBERED_LEN: usize = 64 << 10;

thread_local! {
    /// A pool's connections all run the same statements, so each is lexed once for all of them.
    static STATEMENTS: RefCell<Memo<Arc<Statement>>> = RefCell::new(Memo::up_to(MAX_REMEMBERED_LEN));
}

#[derive(Default)]
pub(super) struct Session {
    /// `None` where no login was decoded.
    pub dialect: Option<Dialect>,
    pub negotiated: Negotiated,
    /// By whether it is a cursor, and its number.
    handles: HashMap<(bool, i32), Handle>,
    /// The last INSERT BULK.
    pub bulk: Option<Arc<Statement>>,
    pub transaction: Transaction,
}

#[derive(Clone, Default)]
pub(super) struct Handle {
    pub statement: Option<Arc<Statement>>,
    pub columns: Columns,
}

impl Session {
    /// `bytes` identify the text, which is decoded only if it is new.
    pub fn analyze(&mut self, bytes: &[u8], text: impl FnOnce() -> String) -> Arc<Statement> {
        STATEMENTS.with_borrow_mut(|memo| memo.get(bytes, || Arc::new(sql::analyze(&text()))))
    }

    /// The cursor, if `handles` has one, or else the prepared statement.
    pub fn handle(&mut self, handles: Handles) -> Option<&mut Handle> {
        self.handles.get_mut(&if handles.cursor != 0 {
            (true, handles.cursor)
        } else {
            (false, handles.prepared)
        })
    }

    pub fn issue(&mut self, handles: Handles, handle: &Handle) {
        for key in [(false, handles.prepared), (true, handles.cursor)] {
            if key.1 != 0 && self.handles.len() < MAX_HANDLES {
                self.handles.insert(key, handle.clone());
            }
        }
    }

    pub fn release(&mut self, handles: Handles) {
        self.handles.remove(&(false, handles.prepared));
        self.handles.remove(&(true, handles.cursor));
    }
}

/// Whether a call of this kind runs the statement that it carries or names.
pub(super) fn runs_statement(kind: CallKind) -> bool {
    use CallKind::*;
    matches!(kind, ExecuteSql | PrepareExecute | Execute | CursorOpen)
}
