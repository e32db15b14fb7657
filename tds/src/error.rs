//! Why bytes could not be decoded.

/// Offsets count from the start of what was being parsed: a message's payload, or a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the message ends early: it needs at least {needed} bytes")]
    Short { needed: usize },
    #[error("unknown token 0x{token:02X} at byte {offset}")]
    UnknownToken { token: u8, offset: u64 },
    #[error("unknown data type 0x{id:02X} at byte {offset}")]
    UnknownType { id: u8, offset: usize },
    #[error("{what} at byte {offset} is not valid")]
    Invalid { what: &'static str, offset: usize },
    #[error("{what} is over the limit of {limit}")]
    TooLarge { what: &'static str, limit: usize },
}
