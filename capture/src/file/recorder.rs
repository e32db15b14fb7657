//! Takes records from the relay without ever making it wait, and writes them on its own thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::in_order::InOrder;
use super::standing::Standing;
use super::{Options, Summary, WriteError, Writer};
use crate::record::{Gap, GapCause, Record};

/// Memory for records that wait for the disk. Past it, exchanges are dropped and counted; past
/// twice as much, so are the records of connections.
const MAX_QUEUED: usize = 64 << 20;
/// The thread looks this often, so that submitting never has to wake it.
const TICK: Duration = Duration::from_millis(20);
/// What `kill -9` can cost.
const FLUSH_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    sink: Mutex<Sink>,
    /// A copy, so that asking never waits for the disk.
    status: Mutex<Option<Summary>>,
}

#[derive(Default)]
struct Queue {
    records: Vec<Record>,
    bytes: usize,
    dropped: Option<Gap>,
}

#[derive(Default)]
struct Sink {
    writer: Option<Writer>,
    /// Kept here while there is no writer.
    standing: Standing,
    in_order: InOrder,
    spare: Vec<Record>,
    warned: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Recorder {
    pub fn new() -> Self {
        let shared = Arc::new(Shared::default());
        let weak = Arc::downgrade(&shared);
        if let Err(error) = std::thread::Builder::new().name("recorder".into()).spawn(|| run(weak))
        {
            tracing::warn!("cannot start the capture's writer: {error}; captures will have gaps");
        }
        Self(shared)
    }

    /// Drains `records`. Call it whether or not a capture is running: one that starts later must
    /// be told of the open connections and the link.
    pub fn submit(&self, records: &mut Vec<Record>) {
        if !records.is_empty() {
            let mut queue = lock(&self.0.queue);
            records.drain(..).for_each(|record| queue.push(record));
        }
    }

    pub fn start(&self, options: &Options) -> Result<(), WriteError> {
        let mut sink = self.0.drain(true);
        if let Some(writer) = &sink.writer {
            return Err(WriteError::Busy(writer.summary().path));
        }
        let mut writer = Writer::create(options)?;
        writer.standing = std::mem::take(&mut sink.standing);
        *lock(&self.0.status) = Some(writer.summary());
        (sink.writer, sink.warned) = (Some(writer), false);
        Ok(())
    }

    /// Writes all that was submitted and closes the capture. `None` if none was running. What the
    /// disk refused is counted in the summary; it is an error only if that could not be counted.
    pub fn stop(&self) -> Option<Result<Summary, WriteError>> {
        let mut sink = self.0.drain(true);
        let mut writer = sink.writer.take()?;
        sink.standing = std::mem::take(&mut writer.standing);
        *lock(&self.0.status) = None;
        Some(match writer.close() {
            (summary, Some(error)) if summary.gaps == 0 || summary.kept_old => {
                Err(WriteError::Io { path: summary.path, error })
            }
            (summary, _) => Ok(summary),
        })
    }

    /// The running capture, as of a moment ago.
    pub fn status(&self) -> Option<Summary> {
        lock(&self.0.status).clone()
    }
}

impl Queue {
    fn push(&mut self, record: Record) {
        let of_exchange = matches!(record, Record::Begin(_) | Record::Fragment(_) | Record::End(_));
        if self.bytes < if of_exchange { MAX_QUEUED } else { 2 * MAX_QUEUED } {
            self.bytes += record.weight();
            return self.records.push(record);
        }
        let at = record.at();
        let gap = self.dropped.get_or_insert(Gap {
            from: at,
            cause: GapCause::WriterBehind,
            ..Gap::default()
        });
        (gap.from, gap.to) = (gap.from.min(at), gap.to.max(at));
        gap.exchanges += u64::from(matches!(record, Record::End(_)));
    }
}

impl Shared {
    /// Without `all`, the latest records wait for the next time.
    fn drain(&self, all: bool) -> MutexGuard<'_, Sink> {
        let mut guard = lock(&self.sink);
        let sink = &mut *guard;
        let fresh = Queue { records: std::mem::take(&mut sink.spare), ..Queue::default() };
        let Queue { mut records, dropped, .. } = std::mem::replace(&mut *lock(&self.queue), fresh);
        match &mut sink.writer {
            Some(writer) => {
                if dropped.is_some() && !std::mem::replace(&mut sink.warned, true) {
                    tracing::warn!(
                        "the disk cannot keep up, so the capture has a gap; record to a faster one, or with --redact"
                    );
                }
                let all = all || dropped.is_some();
                sink.in_order.turn(&mut records, all, |record| writer.write_in_place(record));
                if let Some(gap) = dropped {
                    writer.write(Record::Gap(gap));
                }
            }
            // What stands depends only on each connection's own order, which is kept already.
            None => {
                for record in records.drain(..) {
                    sink.standing.note(&record);
                }
            }
        }
        sink.spare = records;
        guard
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.drain(true).writer.take().map(Writer::close);
    }
}

fn run(shared: Weak<Shared>) {
    let mut flushed = Instant::now();
    while let Some(shared) = shared.upgrade() {
        let began = Instant::now();
        if let Some(writer) = &mut shared.drain(false).writer {
            if flushed.elapsed() >= FLUSH_EVERY {
                writer.flush();
                writer.replace_old();
                flushed = began;
            }
            *lock(&shared.status) = Some(writer.summary());
        }
        drop(shared);
        // Always a moment's rest, so that `start` and `stop` get their turn.
        std::thread::sleep(TICK.saturating_sub(began.elapsed()).max(TICK / 20));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::{Loss, Reader};
    use crate::record::{Edge, Exchange, Fidelity, Fragment, RequestKind};

    #[test]
    fn a_writer_that_falls_behind_costs_a_counted_gap_and_no_wait() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.hop");
        let recorder = Recorder::new();
        recorder.start(&Options { path: path.clone(), ..Options::default() }).unwrap();

        let stalled_disk = lock(&recorder.0.sink);
        let data = bytes::Bytes::from(vec![0; 1 << 20]);
        for seq in 0..100 {
            let client = Edge { response_end: seq, ..Edge::default() };
            let end = Exchange {
                seq,
                client,
                kind: RequestKind::Batch,
                stored_bytes: 1 << 20,
                ..Exchange::default()
            };
            let fragment = Fragment { seq, at: seq, data: data.clone(), ..Fragment::default() };
            recorder.submit(&mut vec![Record::Fragment(fragment), Record::End(Box::new(end))]);
        }
        drop(stalled_disk);
        let summary = recorder.stop().unwrap().unwrap();

        let mut reader = Reader::open(&[path]).unwrap();
        let whole =
            |r: &Record| matches!(r, Record::End(e) if !e.fidelity.has(Fidelity::TRUNCATED));
        assert_eq!((reader.by_ref().filter(whole).count(), summary.lost_exchanges), (63, 37));
        assert!(matches!(
            reader.losses(),
            [Loss::Gaps { cause: GapCause::WriterBehind, exchanges: 37, .. }]
        ));
    }
}
