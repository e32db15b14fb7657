//! Finds a file's whole chunks, and passes over the rest in time that is linear in its size.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;

use super::chunk::{HEAD_LEN, Head, MAGIC, MAX_LEN, SYNC, Stored, preamble};
use super::{ReadError, VERSION};

const READ_LEN: u64 = 256 << 10;
/// Bytes that may be checksummed in vain: this many for each that has been passed, and for each of
/// one largest chunk.
const WASTE_FACTOR: u64 = 4;

pub(super) struct Scan<R = File> {
    file: R,
    ended: bool,
    buffer: Vec<u8>,
    start: usize,
    /// Of `start`, in the file.
    pub offset: u64,
    wasted: u64,
    /// Bytes passed over since this was last taken.
    pub skipped: u64,
}

impl Scan {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => ReadError::Missing(path.into()),
            _ => ReadError::Io { path: path.into(), error },
        };
        let mut scan = Self::new(File::open(path).map_err(failed)?);
        let len = preamble().len();
        scan.fill(len).map_err(failed)?;
        match scan.buffer.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk) {
            Some(version) => match u32::from_le_bytes(*version) {
                version if version > VERSION => {
                    return Err(ReadError::Newer { path: path.into(), version });
                }
                _ => scan.pass(len),
            },
            None if preamble().starts_with(&scan.buffer) => {
                return Err(ReadError::Empty(path.into()));
            }
            None if is_packet_capture(&scan.buffer) => {
                return Err(ReadError::Packets(path.into()));
            }
            None => return Err(ReadError::NotACapture(path.into())),
        }
        Ok(scan)
    }
}

impl<R: Read> Scan<R> {
    fn new(file: R) -> Self {
        Self { file, ended: false, buffer: Vec::new(), start: 0, offset: 0, wasted: 0, skipped: 0 }
    }

    /// Whether `len` bytes are there to be had.
    fn fill(&mut self, len: usize) -> io::Result<bool> {
        while self.buffer.len() - self.start < len && !self.ended {
            // No more is moved than has been passed.
            if self.start >= self.buffer.len() / 2 {
                self.buffer.drain(..std::mem::take(&mut self.start));
            }
            self.ended = (&mut self.file).take(READ_LEN).read_to_end(&mut self.buffer)? == 0;
        }
        Ok(self.buffer.len() - self.start >= len)
    }

    fn pass(&mut self, len: usize) {
        self.start += len;
        self.offset += len as u64;
    }

    fn skip(&mut self, len: usize) {
        self.pass(len);
        self.skipped += len as u64;
    }

    /// The next chunk whose checksum holds.
    pub fn next(&mut self) -> io::Result<Option<Stored>> {
        let markers = memmem::Finder::new(&SYNC);
        while self.fill(HEAD_LEN)? {
            let rest = &self.buffer[self.start..];
            if !rest.starts_with(&SYNC) {
                self.skip(markers.find(rest).unwrap_or(rest.len() + 1 - SYNC.len()));
                continue;
            }
            if let Some(head) = Head::parse(rest)
                && self.fill(head.len())?
            {
                let chunk = &self.buffer[self.start..][..head.len()];
                // Only false chunks that overlap can cost more than the file's size, so one that
                // holds no other marker is always tried.
                let affordable = self.wasted < WASTE_FACTOR * (self.offset + MAX_LEN as u64);
                if affordable || markers.find(&chunk[SYNC.len()..]).is_none() {
                    if let Some(stored) = head.check(chunk) {
                        self.pass(head.len());
                        return Ok(Some(stored));
                    }
                    self.wasted += head.len() as u64;
                }
            }
            self.skip(SYNC.len());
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::chunk::frame;

    #[test]
    fn false_markers_cost_a_bounded_effort_and_no_true_chunk() {
        const ROUNDS: usize = 30_000;
        let claiming = |len: u32| [&SYNC[..], &len.to_le_bytes(), &[0; 8]].concat();
        let round = [claiming(1 << 20), claiming(MAX_LEN as u32), frame(b"true").unwrap()].concat();
        let file = round.repeat(ROUNDS);
        let mut scan = Scan::new(&file[..]);
        let found = std::iter::from_fn(|| scan.next().unwrap());
        assert_eq!(found.filter(|chunk| chunk.unpack().unwrap() == b"true"[..]).count(), ROUNDS);
        assert_eq!(scan.skipped, (2 * HEAD_LEN * ROUNDS) as u64);
        assert!(scan.wasted < (WASTE_FACTOR + 1) * (file.len() + MAX_LEN) as u64);
    }
}
