//! The clock that some starts keep, though they may miss its ticks or share them.

use crate::chance::quantile;

/// A start is compared with one about so many ticks before it. A thread's delays add up over those,
/// and a clock's do not. Only over the larger number do they add up to more than a trace's tick.
pub const SHORT_RUN: usize = 8;
pub const LONG_RUN: usize = 64;
/// Where a gap of one period lies among the gaps: at the short end if some ticks are missed, and in
/// the middle or at the long end if a tick brings several starts.
const ONE_TICK: [f64; 3] = [0.05, 0.5, 0.9];

/// The periods that it may have, given the `gaps` from each start to the next. A first guess counts
/// the ticks in longer gaps, and those give the period more closely.
pub fn periods(gaps: Vec<f64>) -> impl Iterator<Item = f64> {
    let periods = ONE_TICK.into_iter().map(move |share| {
        let mut period = quantile(&mut gaps.clone(), share);
        for longest in [1.5, SHORT_RUN as f64, f64::INFINITY] {
            let gaps = || gaps.iter().filter(|&gap| gap / period < longest);
            period = gaps().sum::<f64>() / gaps().map(|gap| (gap / period).round()).sum::<f64>();
        }
        period
    });
    periods.filter(|period| period.is_normal())
}

/// From each start to the next.
pub fn gaps(starts: &[f64]) -> impl Iterator<Item = f64> {
    starts.windows(2).map(|pair| pair[1] - pair[0])
}

/// How much later after its tick each start is than the first. `ticks` counts those in a gap.
pub fn lateness(starts: &[f64], period: f64, ticks: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut late = vec![0.0];
    for (at, gap) in gaps(starts).enumerate() {
        late.push(late[at] + gap - ticks(gap) * period);
    }
    late
}
