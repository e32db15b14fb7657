//! How much the handling of one request varied in the recording.
//!
//! A machine that has waited for a long hop wakes more slowly, and threads that mostly wait get in
//! each other's way less. A capture shows neither, but it does show how quick and how slow this
//! client and this server can be, and the range allows for that.

use foldhash::HashMap;

use crate::chance::{SEVERAL, quantile};
use crate::executor::Lead;
use crate::server::Met;
use crate::table::{Step, StepKind};

/// The requests that it is measured on, taken evenly.
const SAMPLE: u32 = 4096;

/// Nanoseconds for each request, of the client's and the server's time together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scatter {
    /// The median request.
    pub usual: f64,
    /// How much quicker than their mean the quickest quarter of a statement's runs were.
    pub quicker: f64,
    /// How much slower than their median the slowest twentieth were.
    pub slower: f64,
}

pub(crate) struct Gatherer {
    stride: u64,
    runs: Vec<Run>,
}

/// One request of the sample.
struct Run {
    symbol: u32,
    /// As [`Step::number`].
    number: u64,
    /// Its time at the server, with any queueing there, and its other time.
    server: f64,
    other: f64,
}

impl Gatherer {
    pub fn new(steps: u32) -> Self {
        // An odd stride does not keep meeting one step of a short loop.
        Self { stride: u64::from(steps / SAMPLE) | 1, runs: Vec::new() }
    }

    pub fn add(&mut self, step: &Step, symbol: u32) {
        if step.kind == StepKind::Request && step.place.id.is_multiple_of(self.stride) {
            let wait = step.wait();
            let pause = if wait.lead == Lead::Work { wait.pause as f64 } else { 0.0 };
            let other = pause + step.cost.client + step.cost.overhead;
            self.runs.push(Run { symbol, number: step.number, server: step.cost.server, other });
        }
    }

    /// `met` is what the application's steps met at the server, by number.
    pub fn finish(mut self, met: impl Iterator<Item = (u64, Met)>) -> Scatter {
        self.runs.sort_unstable_by_key(|run| run.number);
        for (number, met) in met {
            if let Ok(at) = self.runs.binary_search_by_key(&number, |run| run.number) {
                self.runs[at].server = met.unqueued(self.runs[at].server);
            }
        }
        let mut by_symbol: HashMap<u32, Vec<f64>> = HashMap::default();
        for run in self.runs {
            let time = run.server + run.other;
            by_symbol.entry(run.symbol).or_default().push(time.max(0.0));
        }
        let mut all: Vec<f64> = by_symbol.values().flatten().copied().collect();
        let mut offsets: Vec<f64> = Vec::new();
        for mut times in by_symbol.into_values().filter(|times| times.len() >= SEVERAL) {
            let median = quantile(&mut times, 0.5);
            offsets.extend(times.iter().map(|time| time - median));
        }
        offsets.sort_by(f64::total_cmp);
        let mean = offsets.iter().sum::<f64>() / offsets.len().max(1) as f64;
        Scatter {
            usual: quantile(&mut all, 0.5),
            quicker: (mean - quantile(&mut offsets, 0.25)).max(0.0),
            slower: quantile(&mut offsets, 0.95).max(0.0),
        }
    }
}
