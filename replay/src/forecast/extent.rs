//! How long a set of steps lasts under one scenario.

use crate::plan::Step;
use crate::simulate::Timing;

#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    first: f64,
    last: f64,
    /// The span less the time in which no step ran and no client worked towards one.
    pub active: f64,
    /// Summed over steps: their own time, and that with the work before them.
    pub wait: f64,
    pub busy: f64,
    /// `busy`, with each step's time shared among the threads that there were.
    shared: f64,
    /// The part of `busy` that any of the threads might have done.
    common: f64,
}

/// How a step's time is shared among threads.
#[derive(Clone, Copy)]
pub(super) struct Share {
    weight: f64,
    common: f64,
}

impl Share {
    pub fn of(step: &Step) -> Self {
        Self { weight: 1.0 / f64::from(step.parallel.max(1)), common: u8::from(step.common).into() }
    }
}

impl Default for Extent {
    fn default() -> Self {
        Self {
            first: f64::INFINITY,
            last: f64::NEG_INFINITY,
            active: 0.0,
            wait: 0.0,
            busy: 0.0,
            shared: 0.0,
            common: 0.0,
        }
    }
}

impl Extent {
    #[inline]
    pub fn add(&mut self, timing: &Timing, share: Share) {
        let Timing { pause, start, end } = *timing;
        // Comparisons, because `f64::max` also has to think of NaN, and this is the hottest loop.
        let from = if start - pause > self.last { start - pause } else { self.last };
        if end > self.last {
            self.active += end - from;
            self.last = end;
        }
        if start < self.first {
            self.first = start;
        }
        self.wait += end - start;
        self.busy += end - start + pause;
        self.shared += (end - start + pause) * share.weight;
        self.common += (end - start + pause) * share.common;
    }

    pub fn span(&self) -> f64 {
        (self.last - self.first).max(0.0)
    }

    /// The span if threads that did the same work, or nearly equal shares, took it from one queue
    /// and so would finish together over any link, less a `margin` of the active time.
    pub fn balanced_span(&self, margin: f64) -> f64 {
        match self.common > self.busy * 0.8 || self.shared > self.active() * 0.75 {
            true => self.span() - (self.active() - self.shared * (1.0 - margin)).max(0.0),
            false => self.span(),
        }
    }

    /// How long after this `other` ends.
    pub fn outlasted_by(&self, other: &Self) -> f64 {
        other.last - self.last
    }

    /// Adds a poller's steps. With a `tail`, it stops that long after these do, wherever that is.
    pub fn add_polls(&mut self, polls: &Self, tail: Option<f64>) {
        let last = tail.map_or(self.last.max(polls.last), |tail| self.last + tail);
        (self.first, self.last) = (self.first.min(polls.first), last);
        self.active += polls.active * (1.0 - self.active / self.span().max(1.0)).max(0.0);
        self.wait += polls.wait;
        self.busy += polls.busy;
    }

    pub fn active(&self) -> f64 {
        self.active.clamp(0.0, self.span())
    }
}

/// `after` over `before`, or 1 where there was nothing before.
pub(super) fn ratio(after: f64, before: f64) -> f64 {
    if before > 0.0 { after / before } else { 1.0 }
}
