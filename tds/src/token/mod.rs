//! The token stream of a response (2.2.7) or a bulk load.

mod decoder;
mod env_change;
pub mod id;
mod parse;
mod row;
pub mod write;

use std::ops::Range;

pub use decoder::{Decoder, MAX_TOKEN_LEN};
pub use env_change::{EnvChange, Routing};
pub use row::Columns;

use crate::{Utf16, Version};

/// What the [`Decoder`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A result set starts. `described` is false where the server left its columns out, because
    /// the client has them already.
    Columns {
        described: bool,
    },
    /// ROW, NBCROW or ALTROW, once its last byte has passed.
    Row,
    /// A short value of the row or the return value that comes next, if the decoder was
    /// [asked for them](Decoder::keep_values).
    Value(Cell<'a>),
    Done(Done),
    Error(Message<'a>),
    Info(Message<'a>),
    /// With the whole token's place in the message's payload.
    EnvChange(EnvChange<'a>, Range<u64>),
    LoginAck(LoginAck<'a>),
    /// One for each entry of FEATUREEXTACK.
    FeatureAck(u8),
    ReturnStatus(i32),
    /// Only an integer's value is kept: handles are integers.
    ReturnValue {
        ordinal: u16,
        integer: Option<i64>,
    },
    /// A token that was only skipped, by its [`id`].
    Other(u8),
}

/// A value that is not NULL, as it is on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a> {
    pub column: usize,
    /// One of [`crate::types::id`].
    pub type_id: u8,
    pub scale: u8,
    pub bytes: &'a [u8],
}

impl std::fmt::Debug for Cell<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<{} bytes in column {}>", self.bytes.len(), self.column)
    }
}

/// DONE, DONEPROC or DONEINPROC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Done {
    /// Which of the three, by its [`id`].
    pub token: u8,
    pub status: u16,
    pub command: u16,
    pub count: u64,
}

impl Done {
    /// More results follow.
    pub const MORE: u16 = 0x01;
    /// The statement failed.
    pub const ERROR: u16 = 0x02;
    /// `count` is valid.
    pub const COUNT: u16 = 0x10;
    /// It acknowledges an attention.
    pub const ATTENTION: u16 = 0x20;
    /// Another call of the same message follows.
    pub const RPC_IN_BATCH: u16 = 0x80;
    /// The `command` of a SELECT, whose count is of rows returned or assigned from.
    pub const SELECT: u16 = 0xC1;

    /// Whether its status has this bit.
    pub fn has(&self, bit: u16) -> bool {
        self.status & bit != 0
    }
}

/// ERROR or INFO.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub number: i32,
    pub state: u8,
    pub class: u8,
    pub text: Utf16<'a>,
}

/// The server accepts the login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoginAck<'a> {
    pub version: Version,
    pub program: Utf16<'a>,
    /// Major, minor, and the build's high and low bytes.
    pub program_version: [u8; 4],
}
