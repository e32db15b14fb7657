//! How much the handling of one request varied in the recording.
//!
//! A machine that has waited for a long hop wakes more slowly, and threads that mostly wait get in
//! each other's way less. A capture shows neither, but it does show how quick and how slow this
//! client and this server can be, and the range allows for that.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use crate::chance::{SEVERAL, quantile};
use crate::executor::{Lead, Wait};
use crate::server::Met;
use crate::table::{Cost, Statement, Step, StepKind};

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
    stride: u32,
    runs: Vec<Run>,
    /// How many of them have had their places.
    placed: usize,
}

/// One request of the sample.
struct Run {
    node: u32,
    symbol: u64,
    /// As [`Step::number`].
    number: u64,
    cost: Cost,
    wait: Wait,
}

impl Gatherer {
    pub fn new(steps: u32) -> Self {
        // An odd stride does not keep meeting one step of a short loop.
        Self { stride: (steps / SAMPLE) | 1, runs: Vec::new(), placed: 0 }
    }

    pub fn read(&mut self, node: u32, step: &Step, statement: &Statement) {
        if step.kind == StepKind::Request && node.is_multiple_of(self.stride) {
            let (symbol, number) = (statement.symbol(), step.number);
            self.runs.push(Run { node, symbol, number, cost: step.cost, wait: Wait::default() });
        }
    }

    /// Is then told what each node waits for.
    pub fn place(&mut self, node: u32, wait: &Wait) {
        if let Some(run) = self.runs.get_mut(self.placed).filter(|run| run.node == node) {
            run.wait = wait.clone();
            self.placed += 1;
        }
    }

    /// `met` is what the application's steps met at the server, by number.
    pub fn finish(mut self, met: impl Iterator<Item = (u64, Met)>, tick: Nanos) -> Scatter {
        self.runs.sort_unstable_by_key(|run| run.number);
        for (number, met) in met {
            if let Ok(at) = self.runs.binary_search_by_key(&number, |run| run.number) {
                self.runs[at].cost.server = met.unqueued(self.runs[at].cost.server);
            }
        }
        let mut by_symbol: HashMap<u64, Vec<f64>> = HashMap::default();
        for Run { symbol, mut cost, wait, .. } in self.runs {
            cost.fit_into(wait.pause.saturating_add(tick));
            let pause = if wait.lead == Lead::Work { wait.pause as f64 } else { 0.0 };
            let time = cost.server + (pause + cost.client + cost.overhead);
            by_symbol.entry(symbol).or_default().push(time.max(0.0));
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
