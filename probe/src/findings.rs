//! What a probe found, and the hop that it amounts to.

use std::collections::BTreeMap;

use sqlhop_link::{AskedLink, Delay, Hop, Limit};

use super::{Commit, Latency, Machine, Throughput};

/// The keys of a hop file's `[measured]` table.
const RTT: &str = "rtt_ms";
const COMMIT: &str = "commit_latency_ms";
const ITERATION: &str = "loop_iteration_ns";
const JOIN_ROW: &str = "join_row_ns";

/// A clock read from a virtual timer takes microseconds; from the processor's, tens of nanoseconds.
const SLOW_CLOCK: f64 = 1e-6;
/// Two ratios, or two periods' medians, that differ by more than this disagree.
const DISAGREEMENT: f64 = 1.25;

/// Times are in seconds.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub version: String,
    pub database: String,
    pub redirected: bool,
    pub login: Latency,
    pub rtt: Latency,
    /// How long the latency was watched, if it was.
    pub watched: Option<f64>,
    pub throughput: Option<Throughput>,
    pub speed: ServerSpeed,
    pub commit: Option<Commit>,
    pub machine: Machine,
    pub warnings: Vec<Warning>,
}

/// Seconds, on one of the server's threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerSpeed {
    /// One turn of a `WHILE` loop of two assignments.
    pub iteration: Option<f64>,
    /// What `SYSDATETIME()` adds to it.
    pub clock_read: Option<f64>,
    pub join_row: Option<f64>,
}

/// A reason not to take a figure at its word.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Warning {
    #[error("{part} could not be measured: {cause}")]
    Unmeasured { part: &'static str, cause: String },
    #[error(
        "this machine could not read the rows any faster, so the bandwidth is higher than was \
         measured and is not saved"
    )]
    BusyClient,
    #[error("the run ended early: {0}")]
    EndedEarly(String),
    #[error(
        "tempdb does not wait for its log, so this commit latency is too low and is not saved; \
         set Database= to a user database"
    )]
    Tempdb,
    #[error(
        "delayed durability is forced, so commits do not wait for the log and this figure is not \
         saved; probe a database without it"
    )]
    DelayedDurability,
    #[error(
        "delayed durability is allowed here; the probe's commits waited for the log, and an \
         application's that ask for it will not"
    )]
    DelayedDurabilityAllowed,
    #[error("the server did not say whether delayed durability is on; it would hide the log flush")]
    DurabilityUnknown,
    #[error(
        "the commit latency is small beside the network's noise; use --duration for more samples"
    )]
    NoisyCommit,
    #[error("the round trip moved during the run; probe again at other times of day")]
    Drift,
    #[error(
        "reading the clock costs the server more than the rest of the loop; on a virtual machine, \
         check its clock source"
    )]
    SlowServerClock,
    #[error(
        "this machine's clock is slow to read, which inflates the times that sqlhop records here"
    )]
    SlowOwnClock,
    #[error(
        "against today's server this one runs the loop at {0:.2}x and the join at {1:.2}x; the hop \
         holds their geometric mean, so try --server-speed at each"
    )]
    UnevenSpeed(f64, f64),
    #[error(
        "only one of the two probes has a commit latency, so the hop holds no difference for it; \
         give both --allow-writes"
    )]
    OneCommit,
}

impl Findings {
    pub(super) fn add_warnings(&mut self) {
        let periods = || self.rtt.periods.iter().copied();
        let (low, high) = (periods().fold(f64::INFINITY, f64::min), periods().fold(0.0, f64::max));
        let clock = self.speed.clock_read.zip(self.speed.iteration);
        let checks = [
            (self.watched.is_some() && high > low * DISAGREEMENT, Warning::Drift),
            (
                self.commit.is_some_and(|c| c.margin > (0.1 * c.latency).max(1e-4)),
                Warning::NoisyCommit,
            ),
            (
                clock.is_some_and(|(read, turn)| read > SLOW_CLOCK.max(turn)),
                Warning::SlowServerClock,
            ),
            (self.machine.clock_read > SLOW_CLOCK / 2.0, Warning::SlowOwnClock),
        ];
        self.warnings
            .extend(checks.into_iter().filter_map(|(holds, warning)| holds.then_some(warning)));
    }

    /// Whether `hop` was saved by a probe, and so can be today's side of [`Self::hop`].
    pub fn can_compare_with(hop: &Hop) -> bool {
        hop.measured.contains_key(RTT)
    }

    /// The hop to this server: totals, or with `today` the differences from that probe.
    ///
    /// A link cannot add less than nothing. Where this server is nearer or commits sooner than
    /// today's, the hop holds the total and today's figure as its baseline, which says the same.
    pub fn hop(&self, today: Option<&Hop>) -> (Hop, Vec<Warning>) {
        let flushes = !self
            .warnings
            .iter()
            .any(|d| matches!(d, Warning::Tempdb | Warning::DelayedDurability));
        let commit = self.commit.filter(|_| flushes).map(|commit| commit.latency);
        let figures = [
            (RTT, Some(self.rtt.p50 * 1e3)),
            (COMMIT, commit.map(|s| s * 1e3)),
            (ITERATION, self.speed.iteration.map(|s| s * 1e9)),
            (JOIN_ROW, self.speed.join_row.map(|s| s * 1e9)),
        ];
        let measured: BTreeMap<String, f64> = figures
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), rounded(value?))))
            .collect();
        let both = |key: &str| {
            let before = today.and_then(|hop| hop.measured.get(key)).filter(|&&v| v >= 0.0);
            (measured.get(key).copied(), before.copied())
        };
        let nanos = |ms: f64| (ms * 1e3).round() as u64 * 1000;
        let delay = |key| match both(key) {
            (Some(now), Some(before)) if now >= before => {
                (Some(Delay::Added(nanos(now - before))), None)
            }
            (Some(now), before) => (Some(Delay::Total(nanos(now))), before.map(nanos)),
            (None, _) => (None, None),
        };
        let ratio = |key| {
            let (now, before) = both(key);
            Some(before? / now?).filter(|ratio| ratio.is_normal())
        };

        let mut warnings = Vec::new();
        if today.is_some() && both(COMMIT).0.is_some() != both(COMMIT).1.is_some() {
            warnings.push(Warning::OneCommit);
        }
        let ratios = ratio(ITERATION).zip(ratio(JOIN_ROW));
        if let Some((a, b)) = ratios.filter(|(a, b)| (a / b).max(b / a) > DISAGREEMENT) {
            warnings.push(Warning::UnevenSpeed(a, b));
        }
        let ((rtt, baseline_rtt), (commit_latency, baseline_commit_latency)) =
            (delay(RTT), delay(COMMIT));
        let capacity = self.throughput.as_ref().map(|t| t.capacity).unwrap_or_default();
        let limit = |value: Option<u64>| value.map(|n| Limit(Some(rounded(n as f64) as u64)));
        // Jitter can only be added to delay that the link itself adds.
        let room = rtt.map_or(0, |rtt| rtt.total(0));
        let link = AskedLink {
            rtt,
            baseline_rtt,
            jitter: Some(nanos(self.rtt.jitter * 1e3).min(room)).filter(|&j| j > room / 20),
            bandwidth: limit(capacity.bandwidth),
            window: limit(capacity.window),
            commit_latency,
            baseline_commit_latency,
            server_speed: ratios.map(|(a, b)| rounded((a * b).sqrt())),
            ..AskedLink::default()
        };
        (Hop { link, measured, ..Hop::default() }, warnings)
    }
}

/// To three significant figures, which is more than a probe knows.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(rtt: f64, commit: f64, iteration: f64, join_row: f64) -> Findings {
        Findings {
            rtt: Latency { p50: rtt, ..Latency::default() },
            commit: Some(Commit { latency: commit, ..Commit::default() }),
            speed: ServerSpeed {
                iteration: Some(iteration),
                join_row: Some(join_row),
                clock_read: None,
            },
            ..Findings::default()
        }
    }

    #[test]
    fn a_second_probe_saves_the_difference() {
        let (today, _) = findings(0.0004, 0.0005, 1e-6, 1e-7).hop(None);
        assert_eq!(today.link.rtt, Some(Delay::Total(400_000)));
        assert_eq!(today.link.server_speed, None);

        let (target, warnings) = findings(0.012, 0.006, 2e-6, 2e-7).hop(Some(&today));
        assert_eq!(target.link.rtt, Some(Delay::Added(11_600_000)));
        assert_eq!(target.link.commit_latency, Some(Delay::Added(5_500_000)));
        assert_eq!((target.link.server_speed, warnings), (Some(0.5), vec![]));
    }

    #[test]
    fn a_better_target_keeps_its_gain() {
        let (today, _) = findings(0.005, 0.004, 1e-6, 4e-7).hop(None);
        let (target, warnings) = findings(0.001, 0.002, 1e-6, 1e-7).hop(Some(&today));
        assert_eq!(target.link.rtt, Some(Delay::Total(1_000_000)));
        assert_eq!(target.link.baseline_rtt, Some(5_000_000));
        assert_eq!(target.link.baseline_commit_latency, Some(4_000_000));
        assert_eq!(warnings, [Warning::UnevenSpeed(1.0, 4.0)]);
    }

    #[test]
    fn a_commit_that_skipped_the_log_is_not_saved() {
        for warning in [Warning::Tempdb, Warning::DelayedDurability] {
            let found = Findings { warnings: vec![warning], ..findings(0.005, 0.0001, 1e-6, 1e-7) };
            let (hop, _) = found.hop(None);
            assert!(hop.link.commit_latency.is_none() && !hop.measured.contains_key(COMMIT));
        }
    }
}
