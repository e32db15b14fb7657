//! ALL_HEADERS (2.2.5.3).

use crate::cursor::Cursor;
use crate::{Dialect, Error};

pub(super) const TRANSACTION_DESCRIPTOR: u16 = 2;

/// What leads a batch, RPC or transaction request. Before TDS 7.2 it is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headers {
    /// The request's body starts here.
    pub len: usize,
    /// 0 outside a transaction.
    pub descriptor: u64,
    /// Where the descriptor's 8 bytes are.
    pub descriptor_at: Option<usize>,
}

impl Headers {
    /// From the start of a request. Before TDS 7.2 there are none, and they take no bytes.
    pub fn parse(payload: &[u8], dialect: Dialect) -> Result<Self, Error> {
        if !dialect.version.is_wide() {
            return Ok(Self::default());
        }
        let mut c = Cursor::new(payload);
        let mut headers = Self { len: c.u32()? as usize, ..Self::default() };
        while c.at() < headers.len {
            let (len, kind) = (c.u32()?, c.u16()?);
            let at = c.at();
            let len = (len as usize).checked_sub(6).ok_or(c.invalid("a header's length"))?;
            let data = c.take(len)?;
            if kind == TRANSACTION_DESCRIPTOR {
                headers.descriptor = Cursor::new(data).u64()?;
                headers.descriptor_at = Some(at);
            }
        }
        if c.at() != headers.len {
            return Err(Error::Invalid { what: "the length of ALL_HEADERS", offset: 0 });
        }
        Ok(headers)
    }

    /// Whether `payload` starts with headers: the sign of TDS 7.2 or later where no login was seen.
    pub fn are_present(payload: &[u8]) -> bool {
        Self::parse(payload, Dialect::default()).is_ok()
    }
}
