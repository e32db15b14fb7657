//! How evidence is weighed. All of it is in nats: the natural logarithm of how much likelier one
//! explanation makes the recording than another.

use sqlhop_capture::record::Nanos;

/// Evidence that chance gives one time in a thousand. Nothing is stated on less, and a candidate
/// that the best one beats by less stays in the range.
pub const CONVINCING: f64 = 6.9;

/// Half of that. Less does not overturn what is usual.
pub const DOUBTFUL: f64 = CONVINCING / 2.0;

/// Fewer events than this show no habit.
pub const SEVERAL: usize = 5;

/// The evidence that `seen` events are more than a Poisson count with a mean of `expected`.
pub fn excess(seen: f64, expected: f64) -> f64 {
    if seen > expected { surprise(seen, expected) } else { 0.0 }
}

/// The evidence that they are fewer.
pub fn shortfall(seen: f64, expected: f64) -> f64 {
    if seen < expected { surprise(seen, expected) } else { 0.0 }
}

/// How many of some rising `pauses` are shorter than chance explains, if it gives `expected` of them
/// up to each length. They are one of so many lists that are `tried`, of which one will be lucky.
pub fn beyond_chance(
    pauses: &[Nanos],
    expected: impl Fn(f64) -> f64,
    tried: usize,
) -> Option<usize> {
    // Any of a few dozen may be the longest.
    let longest = pauses.iter().rev().step_by(pauses.len().div_ceil(64).max(1));
    let evidence = longest.map(|&longest| {
        let count = pauses.partition_point(|&pause| pause <= longest);
        (excess(count as f64, expected(longest as f64)), count)
    });
    let (evidence, count) = evidence.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (evidence >= CONVINCING.max((tried as f64).ln() + 2.0)).then_some(count)
}

fn surprise(seen: f64, expected: f64) -> f64 {
    (if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 }) - seen + expected
}

/// The log-likelihood that just these `some` of `all` were chosen.
pub fn choosing(some: f64, all: f64) -> f64 {
    let part = |count: f64| if count > 0.0 { count * (count / all.max(count)).ln() } else { 0.0 };
    part(some) + part(all - some)
}

/// Whether the item of that number is in an even sample that has `share` of all. The multiples of
/// the golden ratio keep in step with no cycle, and a smaller sample lies within a larger.
pub fn is_sampled(number: u32, share: f64) -> bool {
    f64::from(number.wrapping_mul(0x9E37_79B9)) <= share * f64::from(u32::MAX)
}

/// The value below which `share` of them lie, or 0 if there are none. It reorders them.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f64 * share).round() as usize, f64::total_cmp).1
}

/// How far apart the middle half of them lie. It reorders them.
pub fn spread(values: &mut [f64]) -> f64 {
    quantile(values, 0.75) - quantile(values, 0.25)
}

/// The usual time from one of some rising `starts` to the next. It is that of the median stretch of
/// them, so that a long idle time does not make all else look close.
pub fn pace(starts: &[Nanos]) -> f64 {
    const STRETCHES: usize = 8;
    let Some((first, last)) = starts.first().zip(starts.last()) else { return 0.0 };
    let overall = (last - first) as f64 / starts.len() as f64;
    let stride = starts.len() / STRETCHES;
    if stride == 0 {
        return overall;
    }
    let stretches = starts.windows(stride + 1).step_by(stride.div_ceil(STRETCHES));
    let mut lengths: Vec<f64> = stretches.map(|run| (run[stride] - run[0]) as f64).collect();
    overall.min(quantile(&mut lengths, 0.5) / stride as f64)
}
