//! Finds where a row ends without copying or holding its values.

use std::ops::Range;

use super::{Cell, id};
use crate::types::{Framing, LONG_NULL, PLP_NULL, SHORT_NULL, TypeInfo};

/// The longest value that is kept on request, in bytes, and how many of a row's columns may be.
const MAX_KEPT_LEN: u64 = 128;
const MAX_KEPT_COLUMNS: usize = 8;
/// After this many rows of one length, more are looked for a block at a time, if they are short.
const RUN_AFTER: usize = 8;
const RUN_BLOCK: usize = 32;
const MAX_RUN_ROW_LEN: usize = 64;

/// What is needed to read a result set's rows. A server may describe them only once for a cursor
/// or a prepared statement, so whoever knows of handles keeps these for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub(super) framings: Vec<Framing>,
    /// The type and the scale of the first few.
    types: [(u8, u8); MAX_KEPT_COLUMNS],
}

impl Columns {
    pub(super) fn push(&mut self, info: &TypeInfo) {
        if let Some(slot) = self.types.get_mut(self.framings.len()) {
            *slot = (info.id, info.scale);
        }
        self.framings.push(info.framing);
    }

    pub(super) fn copy_from(&mut self, other: &Self) {
        self.framings.clone_from(&other.framings);
        self.types = other.types;
    }
}

/// Passes over the whole rows that `bytes` starts with, and counts them. Nearly every row takes this
/// path; [`Skipper`] takes those that straddle a packet or a read.
pub(super) fn whole_rows(bytes: &mut &[u8], columns: &[Framing]) -> usize {
    let (mut rest, mut rows, mut last_len, mut alike) = (*bytes, 0, 0, 0);
    while let Some(len) = whole_row(rest, columns, |_| {}) {
        alike = if len == last_len { alike + 1 } else { 0 };
        let run = if alike == RUN_AFTER { run_of_rows(rest, len, columns) } else { 1 };
        (rest, rows, last_len) = (&rest[run * len..], rows + run, len);
    }
    *bytes = rest;
    rows
}

/// How many rows have the layout of the first, which is `len` long. Finding a row's end must wait
/// for each of its lengths in turn; comparing those with another row's need not.
#[inline(never)]
fn run_of_rows(bytes: &[u8], len: usize, columns: &[Framing]) -> usize {
    if len > MAX_RUN_ROW_LEN {
        return 1;
    }
    let mut mask = [0; MAX_RUN_ROW_LEN * RUN_BLOCK];
    whole_row(bytes, columns, |layout| mask[layout].fill(0xFF));
    for rows in (0..RUN_BLOCK.ilog2()).map(|doubling| 1 << doubling) {
        mask.copy_within(..rows * len, rows * len);
    }
    // Each row of a block is compared with the row before it.
    let blocks = bytes[len..].chunks_exact(len * RUN_BLOCK);
    let alike = |(block, before): &(&[u8], &[u8])| {
        let pairs = block.iter().zip(*before).zip(&mask);
        pairs.fold(0, |differences, ((a, b), mask)| differences | (a ^ b) & mask) == 0
    };
    1 + RUN_BLOCK * blocks.zip(bytes.chunks_exact(len * RUN_BLOCK)).take_while(alike).count()
}

/// The length of the ROW or NBCROW that `bytes` starts with, if all of it is there. `layout` is
/// told which bytes decide it.
#[inline]
fn whole_row(
    bytes: &[u8],
    columns: &[Framing],
    mut layout: impl FnMut(Range<usize>),
) -> Option<usize> {
    let nulls = match *bytes.first()? {
        id::ROW => &[],
        id::NBCROW => bytes.get(1..1 + columns.len().div_ceil(8))?,
        _ => return None,
    };
    let mut at = 1 + nulls.len();
    layout(0..at);
    for (index, &framing) in columns.iter().enumerate() {
        if !is_null(nulls, index) {
            let (prefix, len) = value(bytes.get(at..)?, framing)?;
            layout(at..at + prefix);
            at += prefix + len;
        }
    }
    (at <= bytes.len()).then_some(at)
}

/// The lengths of the prefix that `bytes` starts with, and of its value.
#[inline]
fn value(bytes: &[u8], framing: Framing) -> Option<(usize, usize)> {
    match framing {
        Framing::Fixed(len) => Some((0, len.into())),
        Framing::Byte => Some((1, usize::from(*bytes.first()?))),
        Framing::Short => match u16::from_le_bytes(*bytes.first_chunk()?) {
            SHORT_NULL => Some((2, 0)),
            len => Some((2, len.into())),
        },
        Framing::Long | Framing::Pointer | Framing::Chunked => None,
    }
}

#[inline]
fn is_null(nulls: &[u8], index: usize) -> bool {
    nulls.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 != 0)
}

/// The length prefix that is read next.
#[derive(Clone, Copy, Default, PartialEq)]
enum Prefix {
    /// None: the next column starts.
    #[default]
    NextColumn,
    Byte,
    Short,
    Long,
    Pointer,
    Total,
    Chunk,
}

/// Skips a row's values across any number of reads.
#[derive(Default)]
pub(super) struct Skipper {
    column: usize,
    nulls: Vec<u8>,
    nulls_len: usize,
    skip: u64,
    prefix: Prefix,
    /// The part of the prefix read so far.
    value: u64,
    have: u32,
    /// Whether short values are kept, and whether the bytes being skipped are of one.
    keep: bool,
    keeping: bool,
    /// Each kept value's column, and its place in `bytes`.
    kept: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Skipper {
    /// Starts a row with `nulls_len` bytes of null bitmap, then `skip` bytes, before its values.
    pub fn start(&mut self, nulls_len: usize, skip: u64, keep: bool) {
        let Self { mut nulls, mut kept, mut bytes, .. } = std::mem::take(self);
        nulls.clear();
        kept.clear();
        bytes.clear();
        *self = Self { nulls, nulls_len, skip, keep, kept, bytes, ..Self::default() };
    }

    /// The values that were kept of the row that has just ended.
    pub fn cells<'a>(&'a self, columns: &'a Columns) -> impl Iterator<Item = Cell<'a>> {
        self.kept.iter().filter_map(|(column, range)| {
            let &(type_id, scale) = columns.types.get(*column)?;
            Some(Cell { column: *column, type_id, scale, bytes: self.bytes.get(range.clone())? })
        })
    }

    /// Decides whether the bytes that are to be skipped next are a value to keep.
    fn consider(&mut self, column: usize) {
        self.keeping = self.keep
            && self.prefix == Prefix::NextColumn
            && column < MAX_KEPT_COLUMNS
            && (1..=MAX_KEPT_LEN).contains(&self.skip);
        if self.keeping {
            self.kept.push((column, self.bytes.len()..self.bytes.len() + self.skip as usize));
        }
    }

    /// Takes what belongs to the row from `input`, and says whether the row has ended.
    pub fn advance(&mut self, input: &mut &[u8], columns: &[Framing]) -> bool {
        let (nulls, rest) = input.split_at((self.nulls_len - self.nulls.len()).min(input.len()));
        self.nulls.extend(nulls);
        *input = rest;
        if self.nulls.len() < self.nulls_len {
            return false;
        }
        loop {
            let skipped = self.skip.min(input.len() as u64);
            if self.keeping {
                self.bytes.extend(&input[..skipped as usize]);
            }
            *input = &input[skipped as usize..];
            self.skip -= skipped;
            if self.skip > 0 {
                return false;
            }
            if self.prefix != Prefix::NextColumn {
                if !self.read_prefix(input) {
                    return false;
                }
                self.consider(self.column - 1);
                continue;
            }
            let Some(&framing) = columns.get(self.column) else { return true };
            if !is_null(&self.nulls, self.column) {
                (self.prefix, self.skip) = match framing {
                    Framing::Fixed(len) => (Prefix::NextColumn, len.into()),
                    Framing::Byte => (Prefix::Byte, 0),
                    Framing::Short => (Prefix::Short, 0),
                    Framing::Long => (Prefix::Long, 0),
                    Framing::Pointer => (Prefix::Pointer, 0),
                    Framing::Chunked => (Prefix::Total, 0),
                };
            }
            self.consider(self.column);
            self.column += 1;
        }
    }

    fn read_prefix(&mut self, input: &mut &[u8]) -> bool {
        const TIMESTAMP_LEN: u64 = 8;
        let width = match self.prefix {
            Prefix::NextColumn | Prefix::Byte | Prefix::Pointer => 1,
            Prefix::Short => 2,
            Prefix::Long | Prefix::Chunk => 4,
            Prefix::Total => 8,
        };
        while self.have < width {
            let Some(&byte) = input.split_off_first() else { return false };
            self.value |= u64::from(byte) << (8 * self.have);
            self.have += 1;
        }
        let len = std::mem::take(&mut self.value);
        self.have = 0;
        (self.prefix, self.skip) = match self.prefix {
            Prefix::Short if len == SHORT_NULL.into() => (Prefix::NextColumn, 0),
            Prefix::Long if len == LONG_NULL.into() => (Prefix::NextColumn, 0),
            Prefix::Total if len == PLP_NULL => (Prefix::NextColumn, 0),
            Prefix::Total => (Prefix::Chunk, 0),
            Prefix::Chunk if len > 0 => (Prefix::Chunk, len),
            Prefix::Pointer if len > 0 => (Prefix::Long, len + TIMESTAMP_LEN),
            _ => (Prefix::NextColumn, len),
        };
        true
    }
}
