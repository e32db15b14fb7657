//! Gives a file's chunks in order, while other threads decode those that come next.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use super::chunk::{Contents, Decoding, MAX_ITEMS, Stored, TARGET_LEN};
use super::scan::Scan;

/// Chunks in hand for each thread: one to work on, and one to go on with.
const DEPTH: usize = 2;
/// The file's start is decoded in place, so that a small one starts no thread.
const SMALL_FILE: u64 = 64 << 10;
/// A chunk that is far larger than most waits for its turn, so that one at a time is in memory.
const ORDINARY_LEN: usize = 4 * TARGET_LEN;
const ORDINARY_ITEMS: usize = MAX_ITEMS / 8;

/// What lies between the end of one whole chunk and the end of the next.
pub(super) struct Stretch {
    /// `None` if the chunk is malformed.
    pub contents: Option<Contents>,
    /// Its size in the file, and how much of that was of no use.
    pub len: u64,
    pub skipped: u64,
}

pub(super) struct Ahead {
    scan: Scan,
    how: Decoding,
    /// Threads that may yet be started.
    unstarted: usize,
    /// They take turns.
    decoders: VecDeque<Sender<Job>>,
    /// Each with the bytes that were skipped before it.
    pending: VecDeque<(Stored, u64, Option<Receiver<Contents>>)>,
    end: Option<io::Result<()>>,
}

type Job = (Stored, Sender<Contents>);

impl Ahead {
    pub fn new(scan: Scan, how: Decoding, threads: usize) -> Self {
        let (decoders, pending) = Default::default();
        Self { scan, how, unstarted: threads, decoders, pending, end: None }
    }

    pub fn next(&mut self) -> io::Result<Option<Stretch>> {
        while self.end.is_none() && self.has_room() {
            match self.scan.next() {
                Ok(Some(chunk)) => {
                    let decoded = self.hand_over(&chunk);
                    let skipped = std::mem::take(&mut self.scan.skipped);
                    self.pending.push_back((chunk, skipped, decoded));
                }
                end => self.end = Some(end.map(drop)),
            }
        }
        let Some((chunk, skipped, decoded)) = self.pending.pop_front() else {
            return self.end.take().transpose().map(|_| None);
        };
        let decoded = decoded.and_then(|decoded| decoded.recv().ok());
        let contents = decoded.or_else(|| chunk.decode(self.how, MAX_ITEMS));
        let len = skipped + chunk.len();
        Ok(Some(Stretch { skipped: if contents.is_some() { skipped } else { len }, len, contents }))
    }

    /// The bytes after the last whole chunk, once that has been given.
    pub fn stray_bytes(&self) -> u64 {
        self.scan.skipped
    }

    fn has_room(&self) -> bool {
        self.pending.len() <= DEPTH * self.decoders.len()
            && self.pending.back().is_none_or(|(.., decoded)| decoded.is_some())
    }

    fn hand_over(&mut self, chunk: &Stored) -> Option<Receiver<Contents>> {
        if self.scan.offset < SMALL_FILE || chunk.plain_len.max(chunk.len() as usize) > ORDINARY_LEN
        {
            return None;
        }
        let (how, threads) = (self.how, std::mem::take(&mut self.unstarted));
        self.decoders.extend((0..threads).filter_map(|_| start(how).ok()));
        let (reply, decoded) = mpsc::channel();
        self.decoders.front()?.send((chunk.clone(), reply)).ok()?;
        self.decoders.rotate_left(1);
        Some(decoded)
    }
}

/// The thread ends when its sender is dropped.
fn start(how: Decoding) -> io::Result<Sender<Job>> {
    let (sender, jobs) = mpsc::channel::<Job>();
    thread::Builder::new().name("decode".into()).spawn(move || {
        for (chunk, reply) in jobs {
            chunk.decode(how, ORDINARY_ITEMS).map(|contents| reply.send(contents));
        }
    })?;
    Ok(sender)
}
