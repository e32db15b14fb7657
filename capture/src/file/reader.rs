//! Reads captures as one stream of records.

use std::path::{Path, PathBuf};

use super::chunk::Decoding;
use super::source::{Part, Source};
use super::{Loss, ReadError, parts};
use crate::record::{Header, Record, Stalls, seconds};

/// Each has a file open and a few megabytes in hand.
const MAX_CAPTURES: usize = 256;
/// This many decode chunks faster than one thread can take their records.
const MAX_THREADS: usize = 3;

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
    /// What an imported trace leaves out, besides its gaps.
    untraced: Option<&'static str>,
    stalls: Stalls,
    /// Who is told of progress, and what it was last told.
    watcher: Option<(Watcher, u64)>,
}

type Watcher = Box<dyn FnMut(u64) + Send>;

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
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = (cores - 1).min(MAX_THREADS) / captures.len().max(1);
        let source = |(mut parts, source): (Vec<Part>, u16)| {
            parts.sort_by_key(|part| part.header.part);
            parts.dedup_by_key(|part| part.header.part);
            let shift = parts[0].header.start_unix.saturating_sub(start_unix);
            Source::new(parts, Decoding { source, shift, skip_requests: false }, threads)
        };
        Ok(Self {
            sources: captures.into_iter().zip(0..).map(source).collect(),
            headers,
            paths,
            start_unix,
            losses,
            missing_bytes: 0,
            untraced: None,
            stalls: Stalls::default(),
            watcher: None,
        })
    }

    /// Leaves out `Begin` and `Fragment`, which is faster.
    pub fn without_requests(mut self) -> Self {
        self.sources.iter_mut().for_each(|source| source.how.skip_requests = true);
        self
    }

    /// Tells `watcher` of each further stretch of the files that has been read, by its size. It is
    /// dropped after the last record.
    pub fn watched(mut self, watcher: impl FnMut(u64) + Send + 'static) -> Self {
        self.watcher = Some((Box::new(watcher), 0));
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

    /// The losses, and whatever else makes the records less than they seem, in words. They are
    /// complete once the last record has been read.
    pub fn warnings(&self) -> Vec<String> {
        let Stalls { count, time, longest, longest_from } = self.stalls;
        let [time, longest, from] = [time, longest, longest_from].map(seconds);
        let when = match count {
            1 => format!("for {time:.2} s, from {from:.1} s into the capture"),
            _ => format!(
                "{count} times for {time:.2} s in all, the longest for {longest:.2} s from \
                 {from:.1} s into the capture"
            ),
        };
        let stalled = (count > 0).then(|| {
            format!(
                "the recording proxy was itself stalled (suspended, swapped out or starved) {when}. \
                 The times include that wait; record again, with a free core for the proxy"
            )
        });
        self.losses.iter().map(Loss::to_string).chain(stalled).collect()
    }

    /// Why there may have been traffic that the records do not show, if there is a reason. It is
    /// known once the last has been read.
    pub fn blind_spot(&self) -> Option<String> {
        let missing = self.missing_bytes;
        (self.losses.first().map(Loss::to_string))
            .or((missing > 0).then(|| format!("the imported packets lacked {missing} bytes")))
            .or(self.untraced.map(String::from))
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
        let record = ready.min_by_key(|(at, _)| *at).and_then(|(_, source)| source.pop());
        if let Some((watcher, told)) = &mut self.watcher {
            let read = self.sources.iter().map(|source| source.bytes_read).sum();
            if read > *told {
                watcher(read - std::mem::replace(told, read));
            }
        }
        match &record {
            Some(Record::Closed(closed)) => {
                self.missing_bytes = self.missing_bytes.saturating_add(closed.missing_bytes);
            }
            Some(Record::Trace(trace)) if trace.duration_floor.is_some() => {
                self.untraced = Some("the trace seems to hold only the slower requests");
            }
            Some(Record::Trace(trace)) if trace.cut_short || trace.lost_events > 0 => {
                self.untraced = Some("events are missing from the trace");
            }
            Some(Record::Timekeeping(kept)) => kept.stalls.iter().for_each(|s| self.stalls.add(s)),
            None => self.watcher = None,
            _ => {}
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
