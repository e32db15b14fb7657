//! Keys that a server generated, and where an application sent them back.

use super::{ConnId, Text};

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
    pub generated: Vec<(Position, Key)>,
    /// The table that it generated keys for, or else its pattern.
    pub source: Text,
    /// The rows that held them, with output parameters as one.
    pub rows: u32,
    pub links: Vec<KeyLink>,
}

/// A parameter or a literal that equals a key which an earlier call generated. Small numbers do so
/// by chance too, so a link only holds the evidence: a reader weighs all those of a statement.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyLink {
    /// Counts the call's parameters, or the literals of its statement.
    pub place: u32,
    pub literal: bool,
    /// The column or the procedure's parameter that takes it, in lower case, if that is known.
    pub target: Text,
    /// The exchange and the call that generated it, and that call's [`Keys::source`].
    pub conn: ConnId,
    pub seq: u64,
    pub call: u32,
    pub position: Position,
    pub source: Text,
    pub naming: Naming,
    pub rarity: Rarity,
    /// It is the one key that the source last gave this connection.
    pub latest: bool,
    /// The rows that the source has generated keys for since, on any connection.
    pub age: u64,
    /// The application had sent the same value before the server generated it, as it does with a
    /// loop's counter that runs level with an identity column.
    pub known_before: bool,
}

/// What the name of the column that takes a value says, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    #[default]
    Nothing,
    /// It holds some key: `owner_id`.
    AnyKey,
    /// It resembles the source's table: `parent` or `pid` for `parents`.
    Resembles,
    /// It holds that table's key: `order_id` for `orders`, or the table's own `id`.
    Table,
}

/// How easily a value equals a key by chance, from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rarity {
    #[default]
    Small,
    Large,
    /// A `uniqueidentifier` or a `rowversion`.
    Unique,
}
