//! The container: a preamble, then checksummed zstd chunks behind sync markers.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use zstd::bulk::Decompressor;

use super::VERSION;
use super::schema::{self, Trailer, kind};
use super::wire::{Context, Encoder, add_difference, put_varint, take_sized, take_varint};
use crate::record::{Header, Nanos, Record, Text};

pub const MAGIC: [u8; 8] = *b"\x89SQLHOP\n";
pub(super) const SYNC: [u8; 8] = *b"\xF7hop\x00\xC4\x9B\x5E";
/// The sync marker, the stored and plain lengths, and the checksum.
pub(super) const HEAD_LEN: usize = 20;
/// A chunk is closed once it holds this much.
pub(super) const TARGET_LEN: usize = 256 << 10;
/// The most that a chunk may be, stored or plain.
pub(super) const MAX_LEN: usize = 32 << 20;
/// Records, calls and texts in one chunk: what a writer can fit, so a small file cannot claim more.
pub(super) const MAX_ITEMS: usize = 4 * TARGET_LEN / 4;

pub(super) fn preamble() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// Wraps a chunk's plain contents as they stand in a file.
pub fn frame(plain: &[u8]) -> io::Result<Vec<u8>> {
    let stored = zstd::bulk::compress(plain, 1)?;
    let lengths = [stored.len() as u32, plain.len() as u32].map(u32::to_le_bytes);
    let checksum = checksum(lengths.as_flattened(), &stored).to_le_bytes();
    Ok([&SYNC, lengths.as_flattened(), &checksum, &stored].concat())
}

pub(super) fn seal(encoder: &Encoder) -> io::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(encoder.len() + 8);
    put_varint(&mut plain, encoder.dictionary.len() as u64);
    plain.extend(&encoder.dictionary);
    plain.extend(&encoder.out);
    if plain.len() > MAX_LEN / 2 + MAX_LEN / 4 {
        return Err(io::Error::other("one exchange is too large to store"));
    }
    frame(&plain)
}

fn checksum(lengths: &[u8], stored: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(stored);
    hasher.finalize()
}

/// What stands between a sync marker and a chunk's stored bytes.
#[derive(Clone, Copy)]
pub(super) struct Head {
    stored_len: usize,
    plain_len: usize,
    checksum: u32,
}

impl Head {
    /// `bytes` start with the marker.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words = bytes.get(SYNC.len()..HEAD_LEN)?.as_chunks::<4>().0;
        let [stored, plain, checksum] = [0, 1, 2].map(|i| u32::from_le_bytes(words[i]));
        let (stored_len, plain_len) = (stored as usize, plain as usize);
        (stored_len.max(plain_len) <= MAX_LEN).then_some(Self { stored_len, plain_len, checksum })
    }

    /// Of the whole chunk, in the file.
    pub fn len(self) -> usize {
        HEAD_LEN + self.stored_len
    }

    pub fn check(self, chunk: &[u8]) -> Option<Stored> {
        let (lengths, stored) = (&chunk[SYNC.len()..HEAD_LEN - 4], &chunk[HEAD_LEN..]);
        (checksum(lengths, stored) == self.checksum)
            .then(|| Stored { bytes: Bytes::copy_from_slice(stored), plain_len: self.plain_len })
    }
}

/// A chunk that is still compressed.
#[derive(Clone)]
pub(super) struct Stored {
    bytes: Bytes,
    pub plain_len: usize,
}

impl Stored {
    /// In the file.
    pub fn len(&self) -> u64 {
        (HEAD_LEN + self.bytes.len()) as u64
    }

    pub fn unpack(&self) -> Option<Bytes> {
        thread_local! {
            /// Setting one up takes a tenth as long as a chunk does.
            static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
        }
        let plain = UNPACKER.with_borrow_mut(|it| it.decompress(&self.bytes, self.plain_len));
        plain.ok().map(Bytes::from)
    }

    /// `None` if it is malformed, or lists more than `max_items`.
    pub fn decode(&self, how: Decoding, max_items: usize) -> Option<Contents> {
        decode(&self.unpack()?, how, max_items)
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub header: Option<Header>,
    pub trailer: Option<Trailer>,
    pub records: Vec<Record>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Decoding {
    pub source: u16,
    pub shift: Nanos,
    pub skip_requests: bool,
}

fn decode(chunk: &Bytes, how: Decoding, max_items: usize) -> Option<Contents> {
    let mut input = &chunk[..];
    let mut dictionary = take_sized(&mut input)?;
    let mut texts = Vec::new();
    while !dictionary.is_empty() && texts.len() < MAX_ITEMS {
        texts.push(Text::from(str::from_utf8(take_sized(&mut dictionary)?).ok()?));
    }
    let mut context = Context { texts: &texts, chunk, base: 0, shift: how.shift };
    let (mut contents, mut items) = (Contents::default(), 0);
    while !input.is_empty() {
        let kind = take_varint(&mut input)?;
        context.base = add_difference(context.base, take_varint(&mut input)?);
        let body = take_sized(&mut input)?;
        match kind {
            kind::HEADER => contents.header = Some(schema::message(body, &context)?),
            kind::TRAILER => contents.trailer = Some(schema::message(body, &context)?),
            kind::BEGIN | kind::FRAGMENT if how.skip_requests => {}
            _ => contents.records.extend(
                schema::decode(kind, body, &context, how.source)?.inspect(|r| items += r.items()),
            ),
        }
        if items > max_items {
            return None;
        }
    }
    Some(contents)
}
