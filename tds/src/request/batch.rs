//! SQL batch (2.2.6.7).

use super::Headers;
use crate::cursor::Cursor;
use crate::{Dialect, Error, Utf16};

/// An SQL batch (2.2.6.7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    pub headers: Headers,
    /// The text runs from here to the end of the payload.
    pub text_at: usize,
    pub text: Utf16<'a>,
}

impl<'a> Batch<'a> {
    /// From a whole message's payload.
    pub fn parse(payload: &'a [u8], dialect: Dialect) -> Result<Self, Error> {
        let headers = Headers::parse(payload, dialect)?;
        let mut c = Cursor::starting(payload, headers.len);
        skip_enclave_package(&mut c, dialect)?;
        Ok(Self { headers, text_at: c.at(), text: Utf16(c.rest()) })
    }
}

/// The specification gives the package a 4-byte length; SqlClient and JDBC write 2.
pub(super) fn skip_enclave_package(c: &mut Cursor<'_>, dialect: Dialect) -> Result<(), Error> {
    if dialect.has_enclaves() {
        c.us_varbyte()?;
    }
    Ok(())
}
