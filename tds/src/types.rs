//! Data types (2.2.5.4 to 2.2.5.6): their descriptions, and how their values are framed.

use std::borrow::Cow;
use std::fmt;

use crate::Error;
use crate::cursor::Cursor;

/// The first byte of a TYPE_INFO.
pub mod id {
    pub const NULL: u8 = 0x1F;
    pub const IMAGE: u8 = 0x22;
    pub const TEXT: u8 = 0x23;
    pub const GUID: u8 = 0x24;
    pub const LEGACY_VARBINARY: u8 = 0x25;
    pub const INTN: u8 = 0x26;
    pub const LEGACY_VARCHAR: u8 = 0x27;
    pub const DATE: u8 = 0x28;
    pub const TIME: u8 = 0x29;
    pub const DATETIME2: u8 = 0x2A;
    pub const DATETIMEOFFSET: u8 = 0x2B;
    pub const LEGACY_BINARY: u8 = 0x2D;
    pub const LEGACY_CHAR: u8 = 0x2F;
    pub const INT1: u8 = 0x30;
    pub const BIT: u8 = 0x32;
    pub const INT2: u8 = 0x34;
    pub const LEGACY_DECIMAL: u8 = 0x37;
    pub const INT4: u8 = 0x38;
    pub const SMALLDATETIME: u8 = 0x3A;
    pub const REAL: u8 = 0x3B;
    pub const MONEY: u8 = 0x3C;
    pub const DATETIME: u8 = 0x3D;
    pub const FLOAT: u8 = 0x3E;
    pub const LEGACY_NUMERIC: u8 = 0x3F;
    pub const VARIANT: u8 = 0x62;
    pub const NTEXT: u8 = 0x63;
    pub const BITN: u8 = 0x68;
    pub const DECIMAL: u8 = 0x6A;
    pub const NUMERIC: u8 = 0x6C;
    pub const FLOATN: u8 = 0x6D;
    pub const MONEYN: u8 = 0x6E;
    pub const DATETIMEN: u8 = 0x6F;
    pub const SMALLMONEY: u8 = 0x7A;
    pub const INT8: u8 = 0x7F;
    pub const VARBINARY: u8 = 0xA5;
    pub const VARCHAR: u8 = 0xA7;
    pub const BINARY: u8 = 0xAD;
    pub const CHAR: u8 = 0xAF;
    pub const NVARCHAR: u8 = 0xE7;
    pub const NCHAR: u8 = 0xEF;
    pub const UDT: u8 = 0xF0;
    pub const XML: u8 = 0xF1;
    pub const TABLE: u8 = 0xF3;
    pub const JSON: u8 = 0xF4;
    pub const VECTOR: u8 = 0xF5;
}

pub(crate) const PLP_NULL: u64 = u64::MAX;
pub(crate) const SHORT_NULL: u16 = u16::MAX;
pub(crate) const LONG_NULL: u32 = u32::MAX;
/// The maximum length that marks `varchar(max)` and its kin.
const UNLIMITED: u16 = u16::MAX;

/// How a value gives its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Fixed(u8),
    Byte,
    Short,
    Long,
    /// `text`, `ntext` and `image` in a row: a pointer and a timestamp, then as `Long`.
    Pointer,
    /// Partially length-prefixed: a total, then chunks.
    Chunked,
}

/// Some types are described and framed differently in a row and in a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Row,
    Parameter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeInfo {
    /// One of [`id`].
    pub id: u8,
    /// In bytes. 0 where the type gives none, and 0xFFFF for `(max)`.
    pub max_len: u32,
    pub precision: u8,
    pub scale: u8,
    pub collation: [u8; 5],
    pub(crate) framing: Framing,
}

impl TypeInfo {
    pub(crate) fn parse(c: &mut Cursor<'_>, place: Place) -> Result<Self, Error> {
        use id::*;
        let offset = c.at();
        let id = c.u8()?;
        let (mut precision, mut scale) = (0, 0);
        let fixed = |len: u8| (Framing::Fixed(len), u32::from(len));
        let (framing, max_len) = match id {
            NULL => fixed(0),
            INT1 | BIT => fixed(1),
            INT2 => fixed(2),
            INT4 | SMALLDATETIME | REAL | SMALLMONEY => fixed(4),
            INT8 | DATETIME | FLOAT | MONEY => fixed(8),
            GUID | INTN | BITN | FLOATN | MONEYN | DATETIMEN | LEGACY_CHAR | LEGACY_VARCHAR
            | LEGACY_BINARY | LEGACY_VARBINARY => (Framing::Byte, c.u8()?.into()),
            DECIMAL | NUMERIC | LEGACY_DECIMAL | LEGACY_NUMERIC => {
                let len = c.u8()?;
                (precision, scale) = (c.u8()?, c.u8()?);
                (Framing::Byte, len.into())
            }
            DATE => (Framing::Byte, 0),
            TIME | DATETIME2 | DATETIMEOFFSET => {
                scale = c.u8()?;
                (Framing::Byte, 0)
            }
            VARBINARY | VARCHAR | NVARCHAR | BINARY | CHAR | NCHAR => match c.u16()? {
                UNLIMITED => (Framing::Chunked, UNLIMITED.into()),
                len => (Framing::Short, len.into()),
            },
            VECTOR => {
                let len = c.u16()?;
                scale = c.u8()?;
                (Framing::Short, len.into())
            }
            TEXT | NTEXT | IMAGE if place == Place::Row => (Framing::Pointer, c.u32()?),
            TEXT | NTEXT | IMAGE | VARIANT => (Framing::Long, c.u32()?),
            XML => {
                if c.u8()? != 0 {
                    c.b_varchar()?;
                    c.b_varchar()?;
                    c.us_varchar()?;
                }
                (Framing::Chunked, 0)
            }
            UDT => {
                let len = if place == Place::Row { c.u16()? } else { 0 };
                c.b_varchar()?;
                c.b_varchar()?;
                c.b_varchar()?;
                if place == Place::Row {
                    c.us_varchar()?;
                }
                (Framing::Chunked, len.into())
            }
            JSON => {
                if place == Place::Parameter && has_json_length(c.rest()) {
                    c.u16()?;
                }
                (Framing::Chunked, 0)
            }
            // Its description and its rows are read together, as a value.
            TABLE if place == Place::Parameter => fixed(0),
            _ => return Err(Error::UnknownType { id, offset }),
        };
        let collated = matches!(id, VARCHAR | CHAR | NVARCHAR | NCHAR | TEXT | NTEXT);
        let collation = if collated { c.array()? } else { [0; 5] };
        Ok(Self { id, max_len, precision, scale, collation, framing })
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.id, id::INT1 | id::INT2 | id::INT4 | id::INT8 | id::INTN)
    }

    pub fn is_utf16(&self) -> bool {
        matches!(self.id, id::NVARCHAR | id::NCHAR | id::NTEXT)
    }

    /// Text in its collation's code page, or in UTF-8.
    pub fn is_narrow_text(&self) -> bool {
        matches!(self.id, id::VARCHAR | id::CHAR | id::TEXT | id::LEGACY_VARCHAR | id::LEGACY_CHAR)
    }
}

/// Whether a `json` parameter's value stands behind the length of a `(max)` type. The specification
/// and SqlClient give it none, and mssql-jdbc does.
fn has_json_length(rest: &[u8]) -> bool {
    match rest.iter().take(14).take_while(|&&byte| byte == 0xFF).count() {
        0 | 1 => false,
        // The length and a NULL, alone or before a call by number. A bare NULL makes 8, 9 or 11.
        10 | 13 => true,
        // The high half of the value's own length, if that comes next.
        _ => rest.get(6..10) == Some(&[0; 4]),
    }
}

/// Whether a column can be of this type.
pub(crate) fn is_known(id: u8) -> bool {
    !matches!(TypeInfo::parse(&mut Cursor::new(&[id]), Place::Row), Err(Error::UnknownType { .. }))
}

/// A value as it is on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Bytes(&'a [u8]),
    /// Chunks, each still behind its length.
    Chunks(&'a [u8]),
}

impl<'a> Value<'a> {
    pub(crate) fn parse(c: &mut Cursor<'a>, info: &TypeInfo) -> Result<Self, Error> {
        let len = match info.framing {
            Framing::Fixed(0) => None,
            Framing::Fixed(len) => Some(len.into()),
            Framing::Byte => Some(c.u8()?).filter(|&len| len != 0).map(usize::from),
            Framing::Short => Some(c.u16()?).filter(|&len| len != SHORT_NULL).map(usize::from),
            Framing::Long => match c.u32()? {
                LONG_NULL => None,
                0 if info.id == id::VARIANT => None,
                len => Some(len as usize),
            },
            Framing::Pointer if c.b_varbyte()?.is_empty() => None,
            Framing::Pointer => {
                c.u64()?;
                Some(c.u32()?).filter(|&len| len != LONG_NULL).map(|len| len as usize)
            }
            Framing::Chunked if c.u64()? == PLP_NULL => None,
            Framing::Chunked => {
                let start = c.at();
                while !c.l_varbyte()?.is_empty() {}
                return Ok(Self::Chunks(c.since(start)));
            }
        };
        len.map_or(Ok(Self::Null), |len| c.take(len).map(Self::Bytes))
    }

    /// The value's bytes in one piece, or `None` for NULL.
    pub fn bytes(&self) -> Option<Cow<'a, [u8]>> {
        match *self {
            Self::Null => None,
            Self::Bytes(bytes) => Some(bytes.into()),
            Self::Chunks(chunks) => {
                let mut c = Cursor::new(chunks);
                let mut whole = Cow::Borrowed(c.l_varbyte().unwrap_or_default());
                while let Ok(chunk @ [_, ..]) = c.l_varbyte() {
                    whole.to_mut().extend(chunk);
                }
                Some(whole)
            }
        }
    }

    /// The value of an integer type.
    pub fn integer(&self) -> Option<i64> {
        match *self {
            Self::Bytes(&[a]) => Some(a.into()),
            Self::Bytes(&[a, b]) => Some(i16::from_le_bytes([a, b]).into()),
            Self::Bytes(&[a, b, c, d]) => Some(i32::from_le_bytes([a, b, c, d]).into()),
            Self::Bytes(bytes) => bytes.try_into().ok().map(i64::from_le_bytes),
            _ => None,
        }
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bytes(bytes) | Self::Chunks(bytes) => write!(f, "<{} bytes>", bytes.len()),
        }
    }
}

/// Skips how a column or parameter is encrypted: its plain type, algorithm and encryption type.
pub(crate) fn skip_cipher(c: &mut Cursor<'_>, place: Place) -> Result<(), Error> {
    const CUSTOM_ALGORITHM: u8 = 0;
    TypeInfo::parse(c, place)?;
    if c.u8()? == CUSTOM_ALGORITHM {
        c.b_varchar()?;
    }
    c.u8().map(drop)
}
