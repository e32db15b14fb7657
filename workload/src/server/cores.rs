//! The server's cores, known from response times that grow with the requests in flight.
//!
//! With `n` requests on `c` cores, each gets `c / n` of a core. The number of cores is the one
//! under which each statement needs the most nearly constant amount of work.

use std::collections::BTreeMap;

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::findings::Notes;
use super::journal::Journal;
use crate::chance::is_sampled;

/// The sizes of server that are tried.
const SIZES: [u32; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];
/// About how many requests are compared, evenly spread over the recording.
const SAMPLE: usize = 1 << 16;
/// Standard errors by which a number of cores must explain the response times better than no
/// limit does. Chance gives as many once in a thousand.
const SIGNIFICANT: f64 = 3.1;
/// The share of their scatter that it must explain. Among very many requests, a machine's stalls
/// are significant too.
const BUSY_SERVER: f64 = 0.04;

/// A request, and what it would have waited on servers of `N` sizes.
struct Run<const N: usize> {
    step: u64,
    peer: u32,
    pattern: u32,
    duration: Nanos,
    waits: [f64; N],
}

/// The start or the end of a request's work.
#[derive(Clone, Copy)]
struct Event {
    at: Nanos,
    ends: bool,
    is_followed: bool,
    step: u64,
    peer: u32,
    pattern: u32,
}

type Tried = Run<{ SIZES.len() }>;

/// By how much a number of cores lessens each request's scatter: summed, and its squares summed.
#[derive(Clone, Copy, Default)]
struct Gain {
    sum: f64,
    squares: f64,
}

/// Notes the cores in `notes`, and what each request waited for one. Lock waits must be there.
pub(super) fn find(journal: &Journal, given: Option<u32>, notes: &mut Notes<'_>) {
    notes.findings.cores = given.or_else(|| fit(journal, notes));
    let Some(cores) = notes.findings.cores else { return };
    sweep(journal, notes, [cores], 1.0, |run, notes| {
        notes.note_cpu_wait(run.step, run.peer, (run.waits[0] as Nanos).min(run.duration));
    });
}

fn fit(journal: &Journal, notes: &mut Notes<'_>) -> Option<u32> {
    let share = SAMPLE as f64 / journal.len().max(SAMPLE) as f64;
    let mut statements: BTreeMap<(u32, u32), Vec<Tried>> = BTreeMap::new();
    sweep(journal, notes, SIZES, share, |run, notes| {
        let statement = (notes.application_of(run.peer), run.pattern);
        statements.entry(statement).or_default().push(run);
    });
    let mut unexplained = 0.0;
    let mut gains = [Gain::default(); SIZES.len()];
    for runs in statements.values() {
        let unlimited = scatter(runs, |_| 0.0);
        // A request that ran alone says nothing of the cores, so an idle application changes nothing.
        let crowded = runs.iter().filter(|run| run.waits[0] > 0.0).count();
        unexplained += unlimited.iter().sum::<f64>() * crowded as f64 / runs.len() as f64;
        for (size, gain) in gains.iter_mut().enumerate() {
            if runs.iter().all(|run| run.waits[size] == 0.0) {
                break;
            }
            for (before, after) in unlimited.iter().zip(scatter(runs, |run| run.waits[size])) {
                gain.sum += before - after;
                gain.squares += (before - after).powi(2);
            }
        }
    }
    let (best, cores) = gains.into_iter().zip(SIZES).max_by(|a, b| a.0.sum.total_cmp(&b.0.sum))?;
    let needed = (SIGNIFICANT * best.squares.sqrt()).max(BUSY_SERVER * unexplained);
    (best.sum > needed).then_some(cores)
}

/// How far the logarithm of each request's work lies from their median.
fn scatter(runs: &[Tried], wait: impl Fn(&Tried) -> f64) -> Vec<f64> {
    let work = |run: &Tried| (run.duration as f64 - wait(run)).max(1.0).ln();
    let logs: Vec<f64> = runs.iter().map(work).collect();
    let median = *logs.clone().select_nth_unstable_by(logs.len() / 2, f64::total_cmp).1;
    logs.iter().map(|log| (log - median).abs()).collect()
}

/// Shares servers of some `sizes` among the recorded requests, and follows that `share` of them. It
/// goes backwards in time, because the journal is in the order of their ends.
fn sweep<const N: usize>(
    journal: &Journal,
    notes: &mut Notes<'_>,
    sizes: [u32; N],
    share: f64,
    mut each: impl FnMut(Run<N>, &mut Notes<'_>),
) {
    let (mut events, mut answers) = (Vec::new(), Vec::new());
    let mut followed: HashMap<u64, Run<N>> = HashMap::default();
    let mut running = 0.0;
    // What a request that ran throughout would have waited by now.
    let mut waited = [0.0; N];
    let mut clock: Nanos = 0;
    for (requests, earlier_end) in journal.backwards() {
        for request in requests {
            let at = request.asked + notes.lock_wait(request.step);
            if let Some(pattern) = request.pattern.filter(|_| at < request.answered()) {
                let (step, peer) = (request.step, request.peer);
                let is_followed = is_sampled((step / 2) as u32, share);
                let start = Event { at, ends: false, is_followed, step, peer, pattern };
                events.push(start);
                answers.push(Event { at: request.answered(), ends: true, ..start });
            }
        }
        // The starts are nearly in order, and so are the ends, so sorting mostly merges the two.
        events.append(&mut answers);
        events.sort_by_key(|event| event.at);
        let settled = events.partition_point(|event| event.at < earlier_end);
        for Event { at, ends, is_followed, step, peer, pattern } in events.drain(settled..).rev() {
            if running > 1.0 {
                let (passed, each_gets) = (clock.saturating_sub(at) as f64, 1.0 / running);
                for (sum, size) in waited.iter_mut().zip(sizes) {
                    *sum += passed * (running - f64::from(size)).max(0.0) * each_gets;
                }
            }
            clock = at;
            running += if ends { 1.0 } else { -1.0 };
            if is_followed && ends {
                followed.insert(step, Run { step, peer, pattern, duration: at, waits: waited });
            } else if is_followed && let Some(run) = followed.remove(&step) {
                let waits = std::array::from_fn(|size| waited[size] - run.waits[size]);
                each(Run { duration: run.duration - at, waits, ..run }, notes);
            }
        }
    }
}
