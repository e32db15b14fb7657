//! The incremental decoder: bytes in any pieces go in, and tokens come out.

use super::parse::{self, Parsed};
use super::row::{Columns, Skipper, whole_rows};
use super::{Token, id};
use crate::cursor::Cursor;
use crate::table::Context;
use crate::{Dialect, Error, feature};

/// The most that is held of one token. Rows and large values are never held, whatever their size.
pub const MAX_TOKEN_LEN: usize = 2 << 20;
/// A token with no length of its own is parsed again as it grows. This bounds that work for a
/// token that arrives a byte at a time.
const MAX_REPARSED: usize = 256 << 20;
/// COMPUTE clauses described for one result set.
const MAX_ALT_COLUMN_SETS: usize = 256;
/// Enough that most tokens are whole after one copy, and little of what follows is copied.
const MIN_TOP_UP: usize = 32;

#[derive(Clone, Copy, Default)]
enum Skipping {
    #[default]
    Nothing,
    Row,
    AltRow(usize),
    /// A return value, whose type is in the scratch.
    Value(u16),
    Token(u8),
}

/// Decodes one stream's messages, one after another.
#[derive(Default)]
pub struct Decoder {
    dialect: Dialect,
    bulk: bool,
    columns: Columns,
    alt_columns: Vec<(u16, Columns)>,
    scratch: Columns,
    keep: bool,
    skipping: Skipping,
    skipper: Skipper,
    /// The start of a token that the input ended in, and the least that it can be.
    pending: Vec<u8>,
    needed: usize,
    reparsed: usize,
    /// Bytes of this message before the current input.
    offset: u64,
    call_ended: bool,
    failed: Option<Error>,
}

impl Decoder {
    /// For responses. A LOGINACK or FEATUREEXTACK in them updates the dialect.
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, ..Self::default() }
    }

    /// For the bodies of bulk loads.
    pub fn bulk(dialect: Dialect) -> Self {
        Self { bulk: true, ..Self::new(dialect) }
    }

    /// As the latest LOGINACK and FEATUREEXTACK left it.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// For a stream whose login this decoder did not see.
    pub fn set_dialect(&mut self, dialect: Dialect) {
        self.dialect = dialect;
    }

    /// The columns of the latest result set.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Gives the columns to assume if the next result set comes undescribed.
    pub fn set_columns(&mut self, columns: &Columns) {
        self.columns.copy_from(columns);
    }

    /// Whether to give [`Token::Value`] for the short values in a row's first few columns, and for
    /// return values other than integers. It costs speed.
    pub fn keep_values(&mut self, keep: bool) {
        self.keep = keep;
    }

    /// Decodes the next piece of a message's payload. After an error, it does nothing but give
    /// that error until [`Self::end_message`].
    pub fn feed(&mut self, mut input: &[u8], mut each: impl FnMut(Token<'_>)) -> Result<(), Error> {
        while self.feed_call(&mut input, &mut each)? {}
        Ok(())
    }

    /// As [`Self::feed`], but it stops after a DONEPROC and says so, leaving the rest in `input`.
    /// The columns can then be kept for that call, and set for the next.
    pub fn feed_call(
        &mut self,
        input: &mut &[u8],
        mut each: impl FnMut(Token<'_>),
    ) -> Result<bool, Error> {
        if self.failed.is_none() {
            let len = input.len();
            self.failed = self.decode(input, &mut each).err();
            self.offset += (len - input.len()) as u64;
        }
        self.failed.map_or(Ok(std::mem::take(&mut self.call_ended)), Err)
    }

    /// Gives up on this message, because some of its bytes are missing.
    pub fn abandon_message(&mut self) {
        self.failed.get_or_insert(Error::Short { needed: self.offset as usize });
    }

    /// Says whether the message decoded to its end, and makes ready for the next.
    pub fn end_message(&mut self) -> Result<(), Error> {
        let whole = self.pending.is_empty() && matches!(self.skipping, Skipping::Nothing);
        let short = Error::Short { needed: (self.offset as usize).saturating_add(1) };
        let error = self.failed.take().or((!whole).then_some(short));
        (self.pending, self.skipping, self.offset) = (Vec::new(), Skipping::Nothing, 0);
        error.map_or(Ok(()), Err)
    }

    fn decode(&mut self, input: &mut &[u8], each: &mut impl FnMut(Token<'_>)) -> Result<(), Error> {
        let end = self.offset + input.len() as u64;
        while !self.call_ended
            && self.skip(input, each)
            && let Some(&first) = input.first()
        {
            let offset = end - input.len() as u64;
            if !self.pending.is_empty() {
                self.resume(input, offset, each)?;
            } else if matches!(first, id::ROW | id::NBCROW) {
                self.rows(input, offset, each)?;
            } else {
                match self.token(input, offset, each) {
                    Ok(len) => *input = &input[len..],
                    Err(Error::Short { needed }) => {
                        self.reparsed = 0;
                        self.wait_for(needed)?;
                        self.pending.extend(std::mem::take(input));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn rows(
        &mut self,
        input: &mut &[u8],
        offset: u64,
        each: &mut impl FnMut(Token<'_>),
    ) -> Result<(), Error> {
        let columns = self.columns.framings.as_slice();
        if columns.is_empty() {
            return Err(Error::Invalid { what: "a row without columns", offset: offset as usize });
        }
        if !self.keep {
            (0..whole_rows(input, columns)).for_each(|_| each(Token::Row));
        }
        if let [first @ (id::ROW | id::NBCROW), rest @ ..] = *input {
            let nulls = if *first == id::ROW { 0 } else { columns.len().div_ceil(8) };
            self.skipper.start(nulls, 0, self.keep);
            (self.skipping, *input) = (Skipping::Row, rest);
        }
        Ok(())
    }

    /// Goes on with what is being skipped. False if the input ran out first.
    fn skip(&mut self, input: &mut &[u8], each: &mut impl FnMut(Token<'_>)) -> bool {
        let (columns, token) = match self.skipping {
            Skipping::Nothing => return true,
            Skipping::Row => (Some(&self.columns), Token::Row),
            Skipping::AltRow(set) => (Some(&self.alt_columns[set].1), Token::Row),
            Skipping::Value(ordinal) => {
                (Some(&self.scratch), Token::ReturnValue { ordinal, integer: None })
            }
            Skipping::Token(token) => (None, Token::Other(token)),
        };
        let ended = self.skipper.advance(input, columns.map_or(&[], |columns| &columns.framings));
        if ended {
            let cells = columns.into_iter().flat_map(|columns| self.skipper.cells(columns));
            cells.for_each(|cell| each(Token::Value(cell)));
            self.skipping = Skipping::Nothing;
            each(token);
        }
        ended
    }

    /// Adds to the pending token, and tries it again.
    fn resume(
        &mut self,
        input: &mut &[u8],
        offset: u64,
        each: &mut impl FnMut(Token<'_>),
    ) -> Result<(), Error> {
        let held = self.pending.len();
        let top_up = self.needed.saturating_sub(held).max(held).max(MIN_TOP_UP).min(input.len());
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend(&input[..top_up]);
        if pending.len() >= self.needed {
            self.reparsed += pending.len();
            match self.token(&pending, offset - held as u64, each) {
                Ok(len) => {
                    *input = &input[len - held..];
                    return Ok(());
                }
                Err(Error::Short { needed }) => self.wait_for(needed)?,
                Err(error) => return Err(error),
            }
        }
        *input = &input[top_up..];
        self.pending = pending;
        Ok(())
    }

    fn wait_for(&mut self, needed: usize) -> Result<(), Error> {
        if needed > MAX_TOKEN_LEN || self.reparsed > MAX_REPARSED {
            return Err(Error::TooLarge { what: "a token", limit: MAX_TOKEN_LEN });
        }
        self.needed = needed;
        Ok(())
    }

    /// Acts on the token that `bytes` starts with, only if it is whole, and gives its length.
    fn token(
        &mut self,
        bytes: &[u8],
        offset: u64,
        each: &mut impl FnMut(Token<'_>),
    ) -> Result<usize, Error> {
        let mut c = Cursor::new(bytes);
        let context = if self.bulk { Context::Bulk } else { Context::Result };
        let columns = self.columns.framings.len();
        match parse::token(&mut c, self.dialect, context, offset, columns, &mut self.scratch)? {
            Parsed::Token(token) => {
                match &token {
                    Token::LoginAck(ack) => self.dialect.version = ack.version,
                    Token::Done(done) => self.call_ended = done.token == id::DONEPROC,
                    _ => {}
                }
                each(token);
            }
            Parsed::Columns => {
                std::mem::swap(&mut self.columns, &mut self.scratch);
                self.alt_columns.clear();
                each(Token::Columns { described: true });
            }
            Parsed::AltColumns { .. } if self.alt_columns.len() == MAX_ALT_COLUMN_SETS => {
                return Err(Error::TooLarge {
                    what: "COMPUTE clauses",
                    limit: MAX_ALT_COLUMN_SETS,
                });
            }
            Parsed::AltColumns { id } => {
                self.alt_columns.push((id, self.scratch.clone()));
                each(Token::Other(id::ALTMETADATA));
            }
            Parsed::AltRow { id } => {
                let set = self.alt_columns.iter().position(|set| set.0 == id);
                self.start_skipping(Skipping::AltRow(set.ok_or(c.invalid("ALTROW's id"))?), 0);
            }
            Parsed::Features(features) => {
                for (id, data) in features {
                    let version = data.first().copied().unwrap_or(0);
                    match id {
                        feature::COLUMN_ENCRYPTION => self.dialect.column_encryption = version,
                        feature::DATA_CLASSIFICATION => self.dialect.data_classification = version,
                        _ => {}
                    }
                    each(Token::FeatureAck(id));
                }
            }
            Parsed::LargeValue { ordinal, info } => {
                self.scratch.framings.clear();
                self.scratch.push(&info);
                self.start_skipping(Skipping::Value(ordinal), 0);
            }
            Parsed::Skip { token, len } => self.start_skipping(Skipping::Token(token), len.into()),
        }
        Ok(c.at())
    }

    fn start_skipping(&mut self, what: Skipping, bytes: u64) {
        self.skipping = what;
        self.skipper.start(0, bytes, self.keep);
    }
}
