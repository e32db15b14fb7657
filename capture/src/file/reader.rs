//! Reads captures as one stream of records.

use std::path::{Path, PathBuf};

use super::chunk::Decoding;
use super::source::{Part, Source};
use super::{Loss, ReadError, parts};
use crate::record::{Header, Record};

/// Each has a file open and a few megabytes in hand.
const MAX_CAPTURES: usize = 256;

/// An iterator of records in the order of [`Record::at`], in flat memory. A record that was
/// written very late, such as the last exchange of a long-idle encrypted connection, comes late.
///
/// Every connection starts with one `Opened`, even where the original was lost.
pub struct Reader {
    sources: Vec<Source>,
    headers: Vec<Header>,
    paths: Vec<PathBuf>,
    start_unix: u64,
    losses: Vec<Loss>,
    /// Bytes that were sent and are in none of the packets that were imported.
    missing_bytes: u64,
}

impl Reader {
    /// The name of a rotated capture's first part stands for all of its parts. A file that is
    /// given twice is read once.
    pub fn open(paths: &[PathBuf]) -> Result<Self, ReadError> {
        let mut losses = Vec::new();
        let mut captures: Vec<Vec<Part>> = Vec::new();
        for path in paths {
            for part in with_later_parts(path, &mut losses)? {
                match captures.iter_mut().find(|parts| parts[0].header.id == part.header.id) {
                    Some(parts) => parts.push(part),
                    None => captures.push(vec![part]),
                }
            }
        }
        if captures.len() > MAX_CAPTURES {
            return Err(ReadError::TooMany(MAX_CAPTURES));
        }
        let headers: Vec<Header> = captures.iter().map(|parts| parts[0].header.clone()).collect();
        let paths = captures.iter().flatten().map(|part| part.path.clone()).collect();
        let start_unix = headers.iter().map(|header| header.start_unix).min().unwrap_or(0);
        let source = |(mut parts, source): (Vec<Part>, u16)| {
            parts.sort_by_key(|part| part.header.part);
            parts.dedup_by_key(|part| part.header.part);
            let shift = parts[0].header.start_unix.saturating_sub(start_unix);
            Source::new(parts, Decoding { source, shift, skip_requests: false })
        };
        Ok(Self {
            sources: captures.into_iter().zip(0..).map(source).collect(),
            headers,
            paths,
            start_unix,
            losses,
            missing_bytes: 0,
        })
    }

    /// Leaves out `Begin` and `Fragment`, which is faster.
    pub fn without_requests(mut self) -> Self {
        self.sources.iter_mut().for_each(|source| source.how.skip_requests = true);
        self
    }

    /// By [`crate::record::ConnId::source`].
    pub fn headers(&self) -> &[Header] {
        &self.headers
    }

    /// Every file that is read, later parts included.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The wall-clock time of the records' zero, in nanoseconds since the Unix epoch.
    pub fn start_unix(&self) -> u64 {
        self.start_unix
    }

    /// Complete once the last record has been read.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// Why there may have been traffic that the records do not show, if there is a reason. It is
    /// known once the last has been read.
    pub fn blind_spot(&self) -> Option<String> {
        let missing = self.missing_bytes;
        (self.losses.first().map(Loss::to_string))
            .or((missing > 0).then(|| format!("the imported packets lacked {missing} bytes")))
    }
}

impl Iterator for Reader {
    type Item = Record;

    #[inline]
    fn next(&mut self) -> Option<Record> {
        let ready = self
            .sources
            .iter_mut()
            .filter_map(|source| Some((source.peek(&mut self.losses)?, source)));
        let record = ready.min_by_key(|(at, _)| *at)?.1.pop();
        if let Some(Record::Closed(closed)) = &record {
            self.missing_bytes = self.missing_bytes.saturating_add(closed.missing_bytes);
        }
        record
    }
}

fn with_later_parts(path: &Path, losses: &mut Vec<Loss>) -> Result<Vec<Part>, ReadError> {
    let later = parts::later(path);
    let mut found = match Part::open(path.into()) {
        Ok(part) => vec![part],
        // Rotation removes the first part first.
        Err(ReadError::Missing(_)) if !later.is_empty() => Vec::new(),
        Err(error) => return Err(error),
    };
    for file in later {
        match Part::open(file.clone()) {
            Ok(part)
                if part.header.part > 0
                    && found.first().is_none_or(|first| first.header.id == part.header.id) =>
            {
                found.push(part);
            }
            Ok(_) | Err(ReadError::NotACapture(_) | ReadError::Packets(_)) => {}
            Err(error) => losses.push(Loss::Unreadable { path: file, error: error.to_string() }),
        }
    }
    if found.is_empty() { Err(ReadError::Missing(path.into())) } else { Ok(found) }
}
