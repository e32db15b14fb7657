//! The container: a preamble, then checksummed zstd chunks behind sync markers.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

use super::schema::{self, Trailer, kind};
use super::wire::{Context, Encoder, add_difference, put_varint, take_sized, take_varint};
use super::{ReadError, VERSION};
use crate::record::{Header, Nanos, Record, Text};

pub const MAGIC: [u8; 8] = *b"\x89SQLHOP\n";
const SYNC: [u8; 8] = *b"\xF7hop\x00\xC4\x9B\x5E";
/// The sync marker, the stored and plain lengths, and the checksum.
const HEAD_LEN: usize = 20;
/// A chunk is closed once it holds this much.
pub(super) const TARGET_LEN: usize = 256 << 10;
/// The most that a chunk may be, stored or plain.
pub(super) const MAX_LEN: usize = 32 << 20;
/// Records, calls and texts in one chunk: what a writer can fit, so a small file cannot claim more.
const MAX_ITEMS: usize = 4 * TARGET_LEN / 4;
const READ_LEN: u64 = 256 << 10;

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

/// Reads a file's whole chunks, and passes over the rest.
pub(super) struct Chunks {
    file: File,
    buffer: Vec<u8>,
    start: usize,
    /// Bytes checksummed in vain since the last whole chunk.
    wasted: usize,
    /// Bytes passed over since this was last taken.
    pub skipped: u64,
}

impl Chunks {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => ReadError::Missing(path.into()),
            _ => ReadError::Io { path: path.into(), error },
        };
        let file = File::open(path).map_err(failed)?;
        let mut chunks = Self { file, buffer: Vec::new(), start: 0, wasted: 0, skipped: 0 };
        let len = preamble().len();
        chunks.fill(len).map_err(failed)?;
        match chunks.buffer.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk) {
            Some(version) => match u32::from_le_bytes(*version) {
                version if version > VERSION => {
                    return Err(ReadError::Newer { path: path.into(), version });
                }
                _ => chunks.start = len,
            },
            None if preamble().starts_with(&chunks.buffer) => {
                return Err(ReadError::Empty(path.into()));
            }
            None if is_packet_capture(&chunks.buffer) => {
                return Err(ReadError::Packets(path.into()));
            }
            None => return Err(ReadError::NotACapture(path.into())),
        }
        Ok(chunks)
    }

    /// Whether `len` bytes are there to be had.
    fn fill(&mut self, len: usize) -> io::Result<bool> {
        while self.buffer.len() - self.start < len {
            self.buffer.drain(..std::mem::take(&mut self.start));
            if (&mut self.file).take(READ_LEN).read_to_end(&mut self.buffer)? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn skip(&mut self, len: usize) {
        self.start += len;
        self.skipped += len as u64;
    }

    /// The next whole chunk's plain contents, and its size in the file.
    pub fn next(&mut self) -> io::Result<Option<(Bytes, u64)>> {
        while self.fill(HEAD_LEN)? {
            let rest = &self.buffer[self.start..];
            if !rest.starts_with(&SYNC) {
                self.skip(memchr::memmem::find(rest, &SYNC).unwrap_or(rest.len() + 1 - SYNC.len()));
                continue;
            }
            let words = rest[SYNC.len()..HEAD_LEN].as_chunks::<4>().0;
            let [stored, plain, sum] = [0, 1, 2].map(|i| u32::from_le_bytes(words[i]) as usize);
            // A file of nothing but false markers must not cost a large checksum each.
            let worth_trying = self.wasted < 16 * MAX_LEN + 64 * self.skipped as usize;
            if stored <= MAX_LEN
                && plain <= MAX_LEN
                && worth_trying
                && self.fill(HEAD_LEN + stored)?
            {
                let chunk = &self.buffer[self.start..][..HEAD_LEN + stored];
                if checksum(&chunk[SYNC.len()..HEAD_LEN - 4], &chunk[HEAD_LEN..]) as usize == sum
                    && let Ok(contents) = zstd::bulk::decompress(&chunk[HEAD_LEN..], plain)
                {
                    (self.start, self.wasted) = (self.start + chunk.len(), 0);
                    return Ok(Some((contents.into(), chunk.len() as u64)));
                }
                self.wasted += stored;
            }
            self.skip(1);
        }
        self.skip(self.buffer.len() - self.start);
        Ok(None)
    }
}

fn is_packet_capture(start: &[u8]) -> bool {
    matches!(
        start,
        [0xD4 | 0x4D, 0xC3 | 0x3C, 0xB2, 0xA1, ..]
            | [0xA1, 0xB2, ..]
            | [0x0A, 0x0D, 0x0D, 0x0A, ..]
            | [0x1F, 0x8B, ..]
    )
}

#[derive(Default)]
pub(super) struct Contents {
    pub header: Option<Header>,
    pub trailer: Option<Trailer>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Decoding {
    pub source: u16,
    pub shift: Nanos,
    pub skip_requests: bool,
}

/// Appends a chunk's records. `None` if it is malformed.
pub(super) fn decode(chunk: &Bytes, how: Decoding, records: &mut Vec<Record>) -> Option<Contents> {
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
            _ => records.extend(
                schema::decode(kind, body, &context, how.source)?.inspect(|r| items += r.items()),
            ),
        }
        if items > MAX_ITEMS {
            return None;
        }
    }
    Some(contents)
}
