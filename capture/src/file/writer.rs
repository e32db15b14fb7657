//! Writes records to a file or its parts, and accounts for any that the disk refuses.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::replace::Replacement;
use super::schema::{self, Trailer, kind};
use super::standing::Standing;
use super::wire::Encoder;
use super::{WriteError, chunk, parts};
use crate::keys::Linker;
use crate::record::{Gap, GapCause, Header, LoginOutcome, Nanos, Origin, Record};
use crate::redact::Redactor;

const RETRY_ROTATION: Nanos = 1_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub path: PathBuf,
    /// Replace a file that is there, and its later parts, once there is something to put there.
    pub force: bool,
    pub redact: bool,
    pub origin: Origin,
    /// When the capture starts, on the clock of the records that it is given. Times are stored as
    /// counted from then, and an earlier one as 0.
    pub zero: Nanos,
    /// The wall-clock time of `zero`, in nanoseconds since the Unix epoch.
    pub start_unix: u64,
    pub rotation: Rotation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rotation {
    /// Begin a new part once one has this many bytes.
    pub size: Option<u64>,
    pub every: Option<Duration>,
    /// Remove the oldest parts to keep all of them within this many bytes.
    pub keep: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The name that reads the whole capture, even once rotation has removed that part.
    pub path: PathBuf,
    /// Parts on disk, and their size.
    pub parts: u32,
    pub bytes: u64,
    pub removed_parts: u32,
    /// What it was given to write, lost or not.
    pub connections: u64,
    pub requests: u64,
    pub lost_exchanges: u64,
    pub gaps: u64,
    /// The file that it was to replace is still there, as it was.
    pub kept_old: bool,
}

/// The span and the exchanges of some records.
#[derive(Clone, Copy, Default)]
struct Extent {
    times: Option<(Nanos, Nanos)>,
    exchanges: u64,
}

impl Extent {
    fn add(&mut self, other: Self) {
        self.exchanges += other.exchanges;
        self.times = match (self.times, other.times) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
    }

    fn of(record: &Record) -> Self {
        match record {
            Record::Gap(gap) => Self { times: Some((gap.from, gap.to)), exchanges: gap.exchanges },
            _ => Self {
                times: Some((record.at(), record.at())),
                exchanges: matches!(record, Record::End(_)).into(),
            },
        }
    }

    fn gap(self) -> Option<Record> {
        let (from, to) = self.times?;
        Some(Record::Gap(Gap {
            source: 0,
            from,
            to,
            cause: GapCause::WriteFailed,
            exchanges: self.exchanges,
        }))
    }
}

pub struct Writer {
    options: Options,
    header: Header,
    file: File,
    /// Until the old capture has been replaced.
    replacement: Option<Replacement>,
    /// It was given an exchange, or a login that succeeded.
    has_traffic: bool,
    redactor: Option<Redactor>,
    /// Of the current part, up to its last whole chunk.
    len: u64,
    part_began: Option<Nanos>,
    retry_rotation_at: Nanos,
    closed_parts: VecDeque<(PathBuf, u64)>,
    encoder: Encoder,
    /// What the chunk in hand holds.
    held: Extent,
    /// The last chunk written: it gives way if the disk has no room left to say what was lost.
    last_chunk: Option<(u64, Extent)>,
    /// Lost since the last chunk that was written.
    lost: Extent,
    first_error: Option<io::Error>,
    pub(super) standing: Standing,
    linker: Linker,
    summary: Summary,
}

impl Writer {
    pub fn create(options: &Options) -> Result<Self, WriteError> {
        let path = &options.path;
        let header = Header {
            id: fastrand::u128(..),
            part: 0,
            start_unix: options.start_unix,
            origin: options.origin,
            redacted: options.redact,
            writer: env!("CARGO_PKG_VERSION").into(),
            tagged: true,
            scoped_locks: true,
        };
        let ((file, len), replacement) =
            Replacement::begin(path, options.force, |path| create_part(path, &header))?;
        Ok(Self {
            options: options.clone(),
            header,
            file,
            summary: Summary {
                path: path.clone(),
                kept_old: replacement.is_some(),
                ..Summary::default()
            },
            replacement,
            has_traffic: false,
            redactor: options.redact.then(Redactor::default),
            len,
            part_began: None,
            retry_rotation_at: 0,
            closed_parts: VecDeque::new(),
            encoder: Encoder::counting_from(options.zero),
            held: Extent::default(),
            last_chunk: None,
            lost: Extent::default(),
            first_error: None,
            standing: Standing::default(),
            linker: Linker::default(),
        })
    }

    /// Writes on a second thread while this one makes the next records.
    pub fn write_all(&mut self, records: impl Iterator<Item = Record>) {
        sqlhop_base::pipe(records, Record::weight, |mut piped| {
            while let Some(record) = piped.lend() {
                self.write_in_place(record);
            }
        });
    }

    /// A failure to write is counted as a gap, and reported by [`Self::finish`].
    pub fn write(&mut self, mut record: Record) {
        self.write_in_place(&mut record);
    }

    pub(super) fn write_in_place(&mut self, record: &mut Record) {
        if !self.redact(record) {
            return;
        }
        let began = if let Record::End(exchange) = &*record {
            exchange.client.request_start
        } else {
            record.at()
        };
        if self.part_is_full(record.at()) {
            self.rotate(record.at());
        }
        if self.encoder.out.is_empty() {
            schema::put(&mut self.encoder, kind::HEADER, 0, &self.header);
            self.lost.gap().inspect(|gap| schema::encode(&mut self.encoder, gap));
            if self.part_began.is_none() || self.lost.times.is_some() {
                self.restate(began);
            }
        }
        self.part_began.get_or_insert(record.at());
        self.count(record);
        match &mut *record {
            Record::End(exchange) => {
                let (conn, seq) = (exchange.conn, exchange.seq);
                self.linker.link(exchange, || self.standing.request(conn, seq));
                // It is stored as a plain number, so the encoder does not take it for a time.
                exchange.attention_at = self.encoder.stored_time(exchange.attention_at);
            }
            Record::Closed(closed) => self.linker.close(closed.conn),
            _ => {}
        }
        self.standing.note(record);
        self.held.add(Extent::of(record));
        schema::encode(&mut self.encoder, record);
        if self.encoder.len() >= chunk::TARGET_LEN {
            self.flush();
        }
    }

    /// False if nothing of the record is left.
    fn redact(&mut self, record: &mut Record) -> bool {
        self.redactor.as_mut().is_none_or(|redactor| redactor.redact(record))
    }

    /// Takes the place of the old capture, if all of this one is on disk and it is worth having.
    pub(super) fn replace_old(&mut self) {
        let ready = self.has_traffic && self.encoder.out.is_empty() && self.lost.times.is_none();
        match self.replacement.take_if(|_| ready).map(Replacement::finish) {
            Some(Ok(())) => self.summary.kept_old = false,
            Some(Err(error)) => self.first_error = Some(error),
            None => {}
        }
    }

    fn restate(&mut self, at: Nanos) {
        for mut record in self.standing.restate(at) {
            self.redact(&mut record);
            if self.encoder.len() >= chunk::TARGET_LEN {
                self.flush();
                schema::put(&mut self.encoder, kind::HEADER, 0, &self.header);
            }
            schema::encode(&mut self.encoder, &record);
        }
    }

    fn count(&mut self, record: &Record) {
        self.has_traffic |= match record {
            Record::Login(login) => login.outcome == LoginOutcome::Accepted,
            record => matches!(record, Record::End(_)),
        };
        match record {
            Record::Opened(_) => self.summary.connections += 1,
            Record::End(exchange) => self.summary.requests += u64::from(exchange.kind.is_request()),
            Record::Gap(gap) if gap.cause != GapCause::JobFailed => {
                self.summary.gaps += 1;
                self.summary.lost_exchanges =
                    self.summary.lost_exchanges.saturating_add(gap.exchanges);
            }
            _ => {}
        }
    }

    /// Ends the chunk in hand and writes it.
    pub fn flush(&mut self) {
        if self.encoder.out.is_empty() {
            return;
        }
        let (start, mut held) = (self.len, std::mem::take(&mut self.held));
        match self.append() {
            Ok(()) => {
                held.add(std::mem::take(&mut self.lost));
                self.last_chunk = Some((start, held));
                self.remove_old_parts();
            }
            Err(error) => self.lose(held, error),
        }
    }

    fn append(&mut self) -> io::Result<()> {
        let sealed = chunk::seal(&self.encoder);
        self.encoder.clear();
        let sealed = sealed?;
        if let Err(error) = self.file.write_all(&sealed) {
            self.rewind(self.len);
            return Err(error);
        }
        self.len += sealed.len() as u64;
        Ok(())
    }

    /// If this fails too, the reader skips the stray bytes as damage.
    fn rewind(&mut self, len: u64) {
        self.len = len;
        let _ = self.file.set_len(len).and_then(|()| self.file.seek(SeekFrom::Start(len)));
    }

    fn lose(&mut self, extent: Extent, error: io::Error) {
        self.summary.gaps += u64::from(self.lost.times.is_none());
        self.summary.lost_exchanges += extent.exchanges;
        self.lost.add(extent);
        self.complain(error);
    }

    fn complain(&mut self, error: io::Error) {
        if self.first_error.is_none() {
            let path = parts::name(&self.options.path, self.header.part);
            tracing::warn!(
                "cannot write {}: {error}; the capture has a gap until there is room again",
                path.display()
            );
            self.first_error = Some(error);
        }
    }

    fn part_is_full(&self, now: Nanos) -> bool {
        let Rotation { size, every, keep } = self.options.rotation;
        let Some(began) = self.part_began.filter(|_| now >= self.retry_rotation_at) else {
            return false;
        };
        // A cap is kept by removing whole parts, so no part may be most of it.
        let size = size.into_iter().chain(keep.map(|keep| keep / 4)).min();
        size.is_some_and(|size| self.len >= size)
            || every.is_some_and(|every| u128::from(now.saturating_sub(began)) >= every.as_nanos())
    }

    fn rotate(&mut self, now: Nanos) {
        self.flush();
        self.replace_old();
        if self.summary.kept_old {
            return self.retry_rotation_at = now.saturating_add(RETRY_ROTATION);
        }
        let header = Header { part: self.header.part.saturating_add(1), ..self.header.clone() };
        match create_part(&parts::name(&self.options.path, header.part), &header) {
            Ok((file, len)) => {
                self.end_part(true);
                self.closed_parts
                    .push_back((parts::name(&self.options.path, self.header.part), self.len));
                (self.file, self.len, self.header) = (file, len, header);
                (self.part_began, self.last_chunk) = (None, None);
                self.remove_old_parts();
            }
            Err(error) => {
                // This part carries on, and nothing is lost.
                if self.retry_rotation_at == 0 {
                    tracing::warn!(
                        "cannot begin the capture's next part: {error}; this one grows until it can"
                    );
                }
                self.retry_rotation_at = now.saturating_add(RETRY_ROTATION);
            }
        }
    }

    fn remove_old_parts(&mut self) {
        while self.options.rotation.keep.is_some_and(|keep| self.summary().bytes > keep)
            && let Some((path, _)) = self.closed_parts.pop_front()
        {
            if let Err(error) = fs::remove_file(&path) {
                tracing::warn!("cannot remove {}: {error}; remove it by hand", path.display());
            }
            self.summary.removed_parts += 1;
        }
    }

    fn end_part(&mut self, continued: bool) {
        loop {
            schema::put(&mut self.encoder, kind::HEADER, 0, &self.header);
            self.lost.gap().inspect(|gap| schema::encode(&mut self.encoder, gap));
            schema::put(&mut self.encoder, kind::TRAILER, 0, &Trailer { continued });
            match (self.append(), self.last_chunk.take()) {
                (Ok(()), _) => return self.lost = Extent::default(),
                (Err(error), Some((start, extent))) if self.lost.times.is_some() => {
                    self.rewind(start);
                    self.lose(extent, error);
                }
                (Err(error), _) => return self.complain(error),
            }
        }
    }

    pub fn summary(&self) -> Summary {
        let closed: u64 = self.closed_parts.iter().map(|part| part.1).sum();
        Summary {
            parts: self.closed_parts.len() as u32 + 1,
            bytes: closed + self.len,
            ..self.summary.clone()
        }
    }

    /// Closes the capture. It is an error if anything could not be written.
    pub fn finish(self) -> Result<Summary, WriteError> {
        match self.close() {
            (summary, None) => Ok(summary),
            (summary, Some(error)) => Err(WriteError::Io { path: summary.path, error }),
        }
    }

    pub(super) fn close(mut self) -> (Summary, Option<io::Error>) {
        self.flush();
        self.end_part(false);
        self.first_error = self.first_error.take().or(self.file.sync_all().err());
        if self.first_error.is_none() {
            self.replace_old();
        }
        if self.summary.kept_old && !self.has_traffic {
            let path = self.options.path.display();
            tracing::warn!(
                "nothing was recorded, so {path} was not replaced: it is the old capture"
            );
        }
        (self.summary(), self.first_error)
    }
}

/// Makes a file that only its owner can read, with a first chunk, so that it opens from the start.
fn create_part(path: &Path, header: &Header) -> io::Result<(File, u64)> {
    let mut file = sqlhop_base::create_private(path)?;
    let mut encoder = Encoder::default();
    schema::put(&mut encoder, kind::HEADER, 0, header);
    let start = [chunk::preamble(), chunk::seal(&encoder)?].concat();
    file.write_all(&start).inspect_err(|_| drop(fs::remove_file(path)))?;
    Ok((file, start.len() as u64))
}
