//! The protocol's little-endian UTF-16 strings.

use std::fmt;

/// A string as it is on the wire, decoded only when asked. Lone surrogates become U+FFFD.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Utf16<'a>(pub &'a [u8]);

impl Utf16<'_> {
    /// Whether it has no text.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// An unpaired surrogate becomes U+FFFD.
    pub fn chars(self) -> impl Iterator<Item = char> {
        let units = self.0.as_chunks::<2>().0.iter().map(|pair| u16::from_le_bytes(*pair));
        char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    pub fn decode(self) -> String {
        let pairs = self.0.as_chunks::<2>().0;
        if pairs.iter().fold(0, |all, pair| all | u16::from_le_bytes(*pair)) >= 0x80 {
            return self.chars().collect();
        }
        let ascii = pairs.iter().map(|pair| u16::from_le_bytes(*pair) as u8).collect();
        String::from_utf8(ascii).unwrap_or_default()
    }

    /// Decodes it onto the end of `out`.
    pub fn append_to(self, out: &mut String) {
        if out.is_empty() { *out = self.decode() } else { out.push_str(&self.decode()) }
    }
}

impl fmt::Display for Utf16<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.decode())
    }
}

impl fmt::Debug for Utf16<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} characters>", self.0.len() / 2)
    }
}

/// Appends `text` with no length before it.
pub fn put_utf16(out: &mut Vec<u8>, text: &str) {
    if !text.is_ascii() {
        return out.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    }
    let start = out.len();
    out.resize(start + 2 * text.len(), 0);
    for (unit, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(text.as_bytes()) {
        *unit = u16::from(*byte).to_le_bytes();
    }
}

/// Appends a B_VARCHAR, cut to the 255 units that it can hold.
pub(crate) fn put_b_varchar(out: &mut Vec<u8>, text: &str) {
    let units = text.encode_utf16().take(u8::MAX.into());
    out.push(units.clone().count() as u8);
    out.extend(units.flat_map(u16::to_le_bytes));
}

/// Appends a US_VARCHAR, cut to `max` units.
pub(crate) fn put_us_varchar(out: &mut Vec<u8>, text: &str, max: u16) {
    let units = text.encode_utf16().take(max.into());
    out.extend((units.clone().count() as u16).to_le_bytes());
    out.extend(units.flat_map(u16::to_le_bytes));
}
