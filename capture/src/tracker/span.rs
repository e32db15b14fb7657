//! When a stretch of one direction's bytes arrived, and when it was passed on.

use std::ops::Range;

use crate::record::Nanos;

#[derive(Clone, Default)]
pub(super) struct Span {
    bytes: Range<u64>,
    pub arrived: Option<(Nanos, Nanos)>,
    pub sent: Option<(Nanos, Nanos)>,
}

impl Span {
    pub fn extend(&mut self, from: u64, to: u64, at: Nanos) {
        if self.arrived.is_none() {
            self.bytes.start = from;
        }
        self.bytes.end = to;
        stretch(&mut self.arrived, at);
    }

    pub fn pass(&mut self, bytes: &Range<u64>, at: Nanos) {
        if bytes.start < self.bytes.end && bytes.end > self.bytes.start {
            stretch(&mut self.sent, at);
        }
    }

    pub fn is_passed(&self, sent: u64) -> bool {
        sent >= self.bytes.end
    }

    /// When it left: as it arrived, if it was never seen to leave.
    pub fn left(&self) -> Option<(Nanos, Nanos)> {
        let (start, end) = self.arrived?;
        Some(self.sent.map_or((start, end), |sent| (sent.0.max(start), sent.1.max(end))))
    }
}

fn stretch(times: &mut Option<(Nanos, Nanos)>, at: Nanos) {
    *times = Some(times.map_or((at, at), |(start, end)| (start, end.max(at))));
}
