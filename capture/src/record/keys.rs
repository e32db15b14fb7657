//! Keys that a server generated, and where an application sent them back.

use smallvec::SmallVec;

use super::ConnId;

/// A value that may be a key, in the one form that it has whatever type carried it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Number(i64),
    /// In the order of the wire.
    Guid([u8; 16]),
    /// A `rowversion`.
    Version([u8; 8]),
    Text(Box<str>),
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Key")
    }
}

/// Where a value is in a call's response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    /// Counted across the call's result sets.
    pub row: u32,
    pub column: u32,
}

impl Position {
    /// The `column` of a procedure's return status. Those of its output parameters follow.
    pub const STATUS: u32 = 1 << 16;
}

/// A call's part in handing keys on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// What its response held that may be a key. It is never written to a capture.
    pub generated: SmallVec<[(Position, Key); 1]>,
    /// The rows that held them, with output parameters as one.
    pub rows: u32,
    pub links: Vec<KeyLink>,
}

/// A parameter or a literal that equals a key which an earlier call generated. Small numbers do so
/// by chance too, so a link is only evidence: a reader weighs all those of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyLink {
    /// Counts the call's parameters, or the literals of its statement.
    pub place: u32,
    pub literal: bool,
    /// The exchange and the call that generated it.
    pub conn: ConnId,
    pub seq: u64,
    pub call: u32,
    pub position: Position,
    /// The application had sent the same value before the server generated it, as it does with a
    /// loop's counter that runs level with an identity column.
    pub known_before: bool,
}
