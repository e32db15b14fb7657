//! ENVCHANGE (2.2.7.9).

use crate::cursor::Cursor;
use crate::{Error, Utf16};

pub(super) const ROUTING: u8 = 20;
pub(super) const ENHANCED_ROUTING: u8 = 21;
const PROMOTE: u8 = 15;

/// A change to the session that the server announces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnvChange<'a> {
    Database(Utf16<'a>),
    PacketSize(u32),
    /// A transaction began, or a distributed one was joined, with this descriptor.
    Begin(u64),
    Commit,
    Rollback,
    /// The session left a distributed transaction, or its transaction ended some other way.
    Ended,
    /// Acknowledges a reset bit.
    Reset,
    MirrorPartner(Utf16<'a>),
    Routing(Routing),
    Other(u8),
}

/// Where the client is to connect instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routing {
    pub server: String,
    pub port: u16,
    /// Only enhanced routing (type 21) has one.
    pub database: Option<String>,
}

impl<'a> EnvChange<'a> {
    pub(super) fn parse(c: &mut Cursor<'a>) -> Result<Self, Error> {
        let body = c.us_varbyte()?;
        if body == [PROMOTE] {
            // Its length counts the type alone, and the values follow all the same.
            c.l_varbyte()?;
            c.u8()?;
        }
        Self::parse_body(&mut Cursor::new(body)).map_err(|_| c.invalid("ENVCHANGE"))
    }

    fn parse_body(c: &mut Cursor<'a>) -> Result<Self, Error> {
        Ok(match c.u8()? {
            1 => Self::Database(c.b_varchar()?),
            4 => Self::PacketSize(c.b_varchar()?.to_string().parse().unwrap_or(0)),
            8 | 11 => {
                // The specification is of two minds on whether 11 has it as the new or old value.
                let new = c.b_varbyte()?;
                let descriptor = if new.is_empty() { c.b_varbyte()? } else { new };
                Self::Begin(descriptor.first_chunk().map_or(0, |d| u64::from_le_bytes(*d)))
            }
            9 => Self::Commit,
            10 => Self::Rollback,
            12 | 17 => Self::Ended,
            13 => Self::MirrorPartner(c.b_varchar()?),
            18 => Self::Reset,
            kind @ (ROUTING | ENHANCED_ROUTING) => {
                let (_len, _protocol, port) = (c.u16()?, c.u8()?, c.u16()?);
                let server = c.us_varchar()?.to_string();
                let database = (kind == ENHANCED_ROUTING).then(|| c.us_varchar()).transpose()?;
                Self::Routing(Routing { server, port, database: database.map(|d| d.to_string()) })
            }
            kind => Self::Other(kind),
        })
    }
}
