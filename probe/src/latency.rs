//! Round trips and commits, from samples in seconds.

/// The stretches of a run whose medians show how the latency moved.
const PERIODS: usize = 10;
const BUCKETS: usize = 8;
/// The link's round trip is the sum of two uniform draws. Its quartiles lie this many times its
/// jitter apart: 2 − √2.
const QUARTILES_PER_JITTER: f64 = 2.0 - std::f64::consts::SQRT_2;

/// The spread of some samples, in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latency {
    pub samples: usize,
    pub min: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
    /// The `--jitter` that gives the same spread between quartiles.
    pub jitter: f64,
    /// Upper bounds and counts. The steps are equal up to p95, then p99 and the maximum follow.
    pub histogram: Vec<(f64, usize)>,
    /// The median of each tenth of the samples, in the order that they were taken.
    pub periods: Vec<f64>,
}

impl Latency {
    pub(super) fn of(samples: &[f64]) -> Self {
        let sorted = sorted(samples);
        let [min, p50, p95, p99, max] = [0.0, 0.5, 0.95, 0.99, 1.0].map(|q| quantile(&sorted, q));
        let steps = (1..BUCKETS).map(|n| min + (p95 - min) * n as f64 / BUCKETS as f64);
        let mut bounds: Vec<f64> = steps.chain([p95, p99, max]).collect();
        bounds.dedup();
        let mut below = 0;
        let bucket = |bound: f64| {
            let upto = sorted.partition_point(|&sample| sample <= bound);
            (bound, upto - std::mem::replace(&mut below, upto))
        };
        Self {
            samples: samples.len(),
            min,
            p50,
            p95,
            p99,
            max,
            jitter: (quartile_range(&sorted) / QUARTILES_PER_JITTER).min(p50),
            histogram: bounds.into_iter().map(bucket).collect(),
            periods: samples.chunks(samples.len().div_ceil(PERIODS).max(1)).map(median).collect(),
        }
    }
}

/// What a commit adds to an insert.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Commit {
    pub samples: usize,
    pub latency: f64,
    /// Half the width of its 95% confidence interval.
    pub margin: f64,
    /// The 95th percentile of a committed insert, less the median of an uncommitted one.
    pub p95: f64,
}

impl Commit {
    /// From the same insert on its own, and inside an open transaction. The round trip and the
    /// insert's work are in both, so only the log flush is left.
    pub(super) fn of(committed: &[f64], uncommitted: &[f64]) -> Self {
        let (with, without) = (sorted(committed), sorted(uncommitted));
        let base = quantile(&without, 0.5);
        // The notch of a box plot (McGill, Tukey and Larsen, 1978).
        let notch = |s: &[f64]| 1.58 * quartile_range(s) / (s.len().max(1) as f64).sqrt();
        Self {
            samples: with.len(),
            latency: (quantile(&with, 0.5) - base).max(0.0),
            margin: notch(&with).hypot(notch(&without)),
            p95: (quantile(&with, 0.95) - base).max(0.0),
        }
    }
}

pub(super) fn median(samples: &[f64]) -> f64 {
    quantile(&sorted(samples), 0.5)
}

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// By nearest rank, so that it is always a value that was measured.
fn quantile(sorted: &[f64], q: f64) -> f64 {
    let rank = (q * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(0.0)
}

fn quartile_range(sorted: &[f64]) -> f64 {
    quantile(sorted, 0.75) - quantile(sorted, 0.25)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Round trips as the link makes them, with a stall of 200 ms in every fiftieth.
    fn trips(seed: u64, base: f64, jitter: f64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let stall = |n| if n % 50 == 0 { 0.2 } else { 0.0 };
        (0..1000).map(|n| base + jitter * (random.f64() + random.f64() - 1.0) + stall(n)).collect()
    }

    #[test]
    fn stalls_show_in_the_tail_and_leave_the_rtt_and_jitter_alone() {
        let latency = Latency::of(&trips(1, 0.010, 0.002));
        assert!((latency.p50 / 0.010 - 1.0).abs() < 0.02, "{latency:?}");
        assert!((latency.jitter / 0.002 - 1.0).abs() < 0.1, "{latency:?}");
        assert!(latency.p95 < 0.012 && latency.p99 > 0.2);
        assert_eq!(latency.histogram.iter().map(|bucket| bucket.1).sum::<usize>(), 1000);
    }

    #[test]
    fn a_latency_that_moves_shows_in_the_periods() {
        let samples = [[0.005; 70].as_slice(), &[0.009; 30]].concat();
        assert_eq!(Latency::of(&samples).periods, [[0.005; 7].as_slice(), &[0.009; 3]].concat());
    }

    #[test]
    fn a_commit_is_told_from_the_round_trip_that_carries_it() {
        let commit = Commit::of(&trips(1, 0.043, 0.002), &trips(2, 0.040, 0.002));
        assert!((commit.latency - 0.003).abs() < commit.margin, "{commit:?}");
        assert!(commit.margin < 0.0003);
        assert_eq!(Commit::of(&[0.039], &[0.040]).latency, 0.0);
    }
}
